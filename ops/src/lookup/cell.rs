//! A table's state in a session.

use parking_lot::RwLock;
use tensorweir_core::runtime::ResourceHandle;
use tensorweir_cpu::Workers;

use super::entries::Entries;
use crate::array::view::View;
use crate::support::prelude::*;

pub(super) struct TableCell {
    name: String,
    pub key_dtype: DType,
    pub value_dtype: DType,
    value_shape: Shape,
    is_mutable: bool,
    /// Absent until a static table is initialized.
    entries: RwLock<Option<Entries>>,
}

impl TableCell {
    pub fn new(setup: &KernelSetup<'_>, is_mutable: bool) -> Result<TableCell> {
        let declared = setup.attr("value_shape").unwrap_or(PartialShape::SCALAR);
        let Some(value_shape) = declared.to_shape() else {
            bail!(InvalidArgument, "value_shape {declared} is not known")
        };
        let (name, key_dtype, value_dtype) =
            (setup.name().into(), setup.attr("key_dtype")?, setup.attr("value_dtype")?);
        let entries = RwLock::new(is_mutable.then(|| Entries::new(value_dtype, &value_shape)).transpose()?);
        Ok(TableCell { name, key_dtype, value_dtype, value_shape, is_mutable, entries })
    }

    /// The table behind a resource or reference input.
    pub fn of(handle: &Tensor) -> Result<&TableCell> {
        match handle.as_slice::<ResourceHandle>()? {
            [handle] => handle.get(),
            _ => bail!(InvalidArgument, "a table's handle must be a scalar, but has shape {}", handle.shape()),
        }
    }

    pub fn check_dtypes(&self, key: DType, value: DType) -> Result<()> {
        let TableCell { name, key_dtype, value_dtype, .. } = self;
        let fits = (key, value) == (*key_dtype, *value_dtype);
        ensure!(fits, InvalidArgument, "table {name:?} maps {key_dtype} to {value_dtype}, not {key} to {value}");
        Ok(())
    }

    fn values_shape(&self, keys: &Tensor) -> Shape {
        keys.shape().iter().chain(self.value_shape.iter()).copied().collect()
    }

    fn check_entries(&self, keys: &Tensor, values: &Tensor) -> Result<()> {
        let (expected, given) = (self.values_shape(keys), values.shape());
        ensure!(expected == *given, InvalidArgument, "the values must have shape {expected}, not {given}");
        self.check_dtypes(keys.dtype(), values.dtype())
    }

    pub fn is_initialized(&self) -> bool {
        self.entries.read().is_some()
    }

    pub fn len(&self) -> usize {
        self.entries.read().as_ref().map_or(0, Entries::len)
    }

    /// `default` is one value for all missing keys, or one for each key.
    pub fn find(&self, workers: &dyn Workers, keys: &Tensor, default: &Tensor) -> Result<Tensor> {
        self.check_dtypes(keys.dtype(), default.dtype())?;
        let entries = self.entries.read();
        let Some(entries) = &*entries else {
            bail!(FailedPrecondition, "table {:?} is not initialized: run its initializer first", self.name);
        };
        let shape = self.values_shape(keys);
        let mut result = View::broadcast(default.shape(), &shape)?.read(workers, default, shape)?;
        entries.find(keys, &mut result)?;
        Ok(result)
    }

    pub fn insert(&self, keys: &Tensor, values: &Tensor) -> Result<()> {
        self.check_entries(keys, values)?;
        self.change(|entries| entries.insert(keys, values))
    }

    pub fn remove(&self, keys: &Tensor) -> Result<()> {
        self.check_dtypes(keys.dtype(), self.value_dtype)?;
        self.change(|entries| entries.remove(keys))
    }

    fn change(&self, change: impl FnOnce(&mut Entries) -> Result<()>) -> Result<()> {
        match self.entries.write().as_mut().filter(|_| self.is_mutable) {
            Some(entries) => change(entries),
            None => bail!(Unimplemented, "table {:?} is static, so it cannot be changed", self.name),
        }
    }

    /// Replaces all entries of a mutable table. A static one keeps its first, and accepts the same number again.
    pub fn fill(&self, keys: &Tensor, values: &Tensor) -> Result<()> {
        self.check_entries(keys, values)?;
        let mut new = Entries::new(self.value_dtype, &self.value_shape)?;
        new.insert(keys, values)?;
        if !self.is_mutable {
            ensure!(!keys.is_empty(), InvalidArgument, "a static table cannot be empty");
            if new.len() < keys.len() {
                check_agreement(&new, keys, values)?;
            }
        }
        match &mut *self.entries.write() {
            Some(old) if !self.is_mutable => {
                let is_repeat = old.len() == new.len();
                ensure!(is_repeat, FailedPrecondition, "table {:?} already has other entries", self.name);
            }
            entries => *entries = Some(new),
        }
        Ok(())
    }

    pub fn export(&self) -> Result<[Tensor; 2]> {
        match &*self.entries.read() {
            Some(entries) => entries.export(self.key_dtype),
            None => bail!(Aborted, "table {:?} is not initialized", self.name),
        }
    }
}

/// Checks that keys which were given several times had one value.
fn check_agreement(entries: &Entries, keys: &Tensor, values: &Tensor) -> Result<()> {
    let mut kept = values.clone();
    entries.find(keys, &mut kept)?;
    let differing = dispatch_cells!(values.dtype(), T => {
        kept.cells::<T>()?.iter().zip(values.cells::<T>()?).position(|(kept, given)| kept != given)
    });
    let Some(at) = differing else { return Ok(()) };
    let key = keys.clone().reshape([keys.len()])?.rows(at..at + 1)?.reshape([])?;
    bail!(FailedPrecondition, "key {} is given different values", key.summary(1))
}
