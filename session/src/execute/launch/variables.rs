//! Holding a cluster's variables while it runs.

use foldhash::HashMap;
use parking_lot::RwLockWriteGuard;
use tensorweir_core::hlo::Type;
use tensorweir_core::runtime::ResourceHandle;
use tensorweir_core::{DType, PartialShape, Result, Tensor, ensure, error};
use tensorweir_ops::state::{Contents, VariableCell};

use crate::plan::clusters::Cluster;
use crate::xla::VariableFacts;

pub(super) struct Variables<'a> {
    /// For each feed that is a resource, its number.
    numbers: Vec<usize>,
    /// By number, the cell of each replica. A resource that is not a variable has none.
    cells: Vec<Vec<Option<&'a VariableCell>>>,
    locks: HashMap<*const VariableCell, RwLockWriteGuard<'a, Contents>>,
}

impl<'a> Variables<'a> {
    pub fn lock(cluster: &Cluster, inputs: &'a [Tensor]) -> Result<Variables<'a>> {
        let (feeds, replicas) = (cluster.step.feeds.len(), cluster.cores.len());
        let mut variables = Variables { numbers: vec![0; feeds], cells: Vec::new(), locks: HashMap::default() };
        let mut known = HashMap::default();
        for feed in (0..feeds).filter(|&feed| inputs[cluster.input_for(0, feed)].dtype() == DType::Resource) {
            let cells: Vec<_> =
                (0..replicas).map(|replica| VariableCell::of(&inputs[cluster.input_for(replica, feed)]).ok()).collect();
            let next = variables.cells.len();
            let mut numbers =
                cells.iter().flatten().map(|&cell| *known.entry(std::ptr::from_ref(cell)).or_insert(next));
            let number = numbers.next().unwrap_or(next);
            let is_alike = numbers.all(|other| other == number);
            if number == next {
                variables.cells.push(cells.clone());
            }
            let addresses =
                |cells: &[Option<&VariableCell>]| Vec::from_iter(cells.iter().map(|cell| cell.map(std::ptr::from_ref)));
            let is_alike = is_alike && (replicas == 1 || addresses(&cells) == addresses(&variables.cells[number]));
            ensure!(
                is_alike,
                InvalidArgument,
                "argument {feed} is a variable that another replica gets in another place"
            );
            variables.numbers[feed] = number;
        }
        variables.lock_from(0);
        Ok(variables)
    }

    /// Adds those that nodes keep for themselves. Nothing locks another variable while it holds one of these.
    pub fn adopt(&mut self, handles: &'a [ResourceHandle], replicas: usize) {
        let first = self.cells.len();
        self.cells.extend(handles.iter().map(|handle| vec![handle.get().ok(); replicas]));
        self.lock_from(first);
    }

    /// In the order of addresses, as the kernels of updates do.
    fn lock_from(&mut self, first: usize) {
        let mut cells: Vec<_> = self.cells[first..].iter().flatten().flatten().copied().collect();
        cells.sort_unstable_by_key(|&cell| std::ptr::from_ref(cell));
        cells.into_iter().for_each(|cell| _ = self.locks.entry(cell).or_insert_with(|| cell.lock()));
    }

    /// Lets other runs at the variables that this one only reads.
    pub fn release_all_but(&mut self, numbers: impl Iterator<Item = usize>) {
        let kept = numbers.flat_map(|number| &self.cells[number]).flatten();
        self.locks = kept.filter_map(|&cell| self.locks.remove_entry(&std::ptr::from_ref(cell))).collect();
    }

    pub fn number_of(&self, feed: usize) -> usize {
        self.numbers[feed]
    }

    pub fn types(&self, replica: usize) -> Vec<Option<Type>> {
        self.cells.iter().map(|cells| self.locks[&std::ptr::from_ref(cells[replica]?)].kind()).collect()
    }

    pub fn facts(&self) -> Vec<VariableFacts> {
        let facts = |cell: Option<&VariableCell>| VariableFacts {
            name: cell.map_or("", VariableCell::name).to_owned(),
            declared_shape: cell.map_or(PartialShape::UNKNOWN, |cell| cell.declared_shape().clone()),
        };
        self.cells.iter().map(|cells| facts(cells[0])).collect()
    }

    /// The first replica that has the same variable under this number.
    pub fn first_sharer(&self, number: usize, replica: usize) -> usize {
        let address = |cell: &Option<&VariableCell>| cell.map(std::ptr::from_ref);
        let cells = &self.cells[number];
        cells.iter().position(|cell| address(cell) == address(&cells[replica])).unwrap_or(replica)
    }

    pub fn contents(&mut self, number: usize, replica: usize) -> Result<&mut Contents> {
        let locked = self.cells[number][replica].and_then(|cell| self.locks.get_mut(&std::ptr::from_ref(cell)));
        locked.map(|guard| &mut **guard).ok_or_else(|| error!(InvalidArgument, "a resource is not a variable"))
    }
}
