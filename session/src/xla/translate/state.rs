//! The variables and the checks of a cluster that is being translated.

use std::cell::{Cell, RefCell};

use foldhash::HashMap;
use tensorweir_core::hlo::{Builder, Reducer, Type, Value};
use tensorweir_core::op::Item;
use tensorweir_core::op::lowering::Surroundings;
use tensorweir_core::runtime::ResourceHandle;
use tensorweir_core::{Error, PartialShape, Result, Tensor};
use tensorweir_ops::state::VariableCell;

use crate::xla::VariableFacts;

/// The status, and then the value of each variable. One that has none is unset.
pub(super) type Slots<'b> = Vec<Item<'b>>;

pub(super) struct State<'b> {
    builder: &'b Builder,
    initial: RefCell<Slots<'b>>,
    current: RefCell<Slots<'b>>,
    facts: RefCell<Vec<VariableFacts>>,
    /// The id of the last status that all replicas have.
    agreed: Cell<Option<usize>>,
    pub own_variables: RefCell<Vec<ResourceHandle>>,
    pub failures: RefCell<Vec<Error>>,
    /// The feeds that would let the node that has failed be lowered.
    pub wanted_feeds: RefCell<Vec<usize>>,
}

impl<'b> State<'b> {
    pub fn new(builder: &'b Builder, types: &[Option<Type>], facts: &[VariableFacts]) -> State<'b> {
        let value = |kind: &Option<Type>| kind.clone().map_or(Item::Unset, |kind| builder.parameter(kind).into());
        let initial: Slots<'b> = std::iter::once(Tensor::from(0).into()).chain(types.iter().map(value)).collect();
        State {
            builder,
            current: initial.clone().into(),
            initial: initial.into(),
            facts: facts.to_vec().into(),
            agreed: Cell::new(None),
            own_variables: RefCell::default(),
            failures: RefCell::default(),
            wanted_feeds: RefCell::default(),
        }
    }

    pub fn snapshot(&self) -> Slots<'b> {
        self.current.borrow().clone()
    }

    /// The slots with those of the variables that have been adopted since.
    pub fn completed(&self, slots: &[Item<'b>]) -> Slots<'b> {
        [slots, &self.initial.borrow()[slots.len()..]].concat()
    }

    pub fn restore(&self, slots: &[Item<'b>]) {
        self.current.replace(self.completed(slots));
    }

    /// Absent if nothing has been checked.
    pub fn status(&self) -> Option<Value<'b>> {
        if let Item::Array(status) = self.current.borrow()[0] { Some(status) } else { None }
    }

    /// The variables that have changed, with the old and the new value.
    pub fn changes(&self) -> Vec<(usize, Option<Value<'b>>, Value<'b>)> {
        let (initial, current) = (self.initial.borrow(), self.current.borrow());
        let change = |(number, pair)| match pair {
            (&Item::Array(old), &Item::Array(new)) => (old.id() != new.id()).then_some((number, Some(old), new)),
            (_, &Item::Array(new)) => Some((number, None, new)),
            _ => None,
        };
        initial.iter().zip(current.iter()).skip(1).enumerate().filter_map(change).collect()
    }

    /// The number of each variable, by the id of its parameter.
    pub fn parameters(&self) -> HashMap<usize, usize> {
        let id = |(number, item): (usize, &Item<'b>)| {
            if let Item::Array(value) = item { Some((value.id(), number)) } else { None }
        };
        self.initial.borrow().iter().skip(1).enumerate().filter_map(id).collect()
    }
}

impl<'b> Surroundings<'b> for State<'b> {
    fn read(&self, variable: usize) -> Result<Value<'b>> {
        match self.current.borrow()[variable + 1] {
            Item::Array(value) => Ok(value),
            _ => Err(VariableCell::uninitialized(&self.facts.borrow()[variable].name)),
        }
    }

    fn declared_shape(&self, variable: usize) -> PartialShape {
        self.facts.borrow()[variable].declared_shape.clone()
    }

    fn write(&self, variable: usize, value: Value<'b>) {
        self.current.borrow_mut()[variable + 1] = value.into();
    }

    fn adopt(&self, handle: &ResourceHandle) -> Result<usize> {
        let (mut own, mut facts) = (self.own_variables.borrow_mut(), self.facts.borrow_mut());
        let first = facts.len() - own.len();
        if let Some(position) = own.iter().position(|other| other == handle) {
            return Ok(first + position);
        }
        let cell: &VariableCell = handle.get()?;
        let kind = cell.lock().kind().ok_or_else(|| VariableCell::uninitialized(cell.name()))?;
        facts.push(VariableFacts { name: cell.name().to_owned(), declared_shape: cell.declared_shape().clone() });
        own.push(handle.clone());
        let value = self.builder.parameter(kind);
        [&self.initial, &self.current].into_iter().for_each(|slots| slots.borrow_mut().push(value.into()));
        Ok(facts.len() - 1)
    }

    fn require(&self, holds: Value<'b>, cause: Error) {
        self.failures.borrow_mut().push(cause);
        let own = holds.select(self.builder.constant(0), self.failures.borrow().len());
        let status = self.status().map_or(own, |earlier| earlier.eq(0).select(own, earlier));
        self.current.borrow_mut()[0] = status.into();
    }

    fn is_sound(&self) -> Option<Value<'b>> {
        self.status().map(|status| status.eq(0))
    }

    fn agree(&self) {
        if let Some(status) = self.status().filter(|status| self.agreed.get() != Some(status.id())) {
            let status = status.all_reduce(&[(0..self.builder.replicas()).collect()], Reducer::Max);
            self.agreed.set(Some(status.id()));
            self.current.borrow_mut()[0] = status.into();
        }
    }
}
