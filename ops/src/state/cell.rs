//! A variable's value in a session.

use std::any::Any;

use parking_lot::{MappedRwLockReadGuard, MappedRwLockWriteGuard, RwLock, RwLockReadGuard, RwLockWriteGuard};
use tensorweir_core::Error;
use tensorweir_core::hlo::Type;
use tensorweir_core::runtime::ResourceHandle;

use crate::support::prelude::*;
use crate::support::thread_copies::ThreadCopies;

/// A read shares the value's buffer, and a write copies it only while such a read is still in use.
pub struct VariableCell {
    name: String,
    declared_shape: PartialShape,
    value: RwLock<Contents>,
    steady_reads: ThreadCopies<Tensor>,
}

/// Where a variable's value is. If it is in both places, it is the same in both.
#[derive(Default)]
pub struct Contents {
    /// The value in the host's memory.
    pub host: Option<Tensor>,
    /// The value on an accelerator.
    pub resident: Option<Box<dyn Resident>>,
}

/// A variable's value on an accelerator.
pub trait Resident: Any + Send + Sync {
    /// Its element type and shape.
    fn kind(&self) -> &Type;

    /// A copy in the host's memory.
    fn download(&self) -> Result<Tensor>;
}

impl Contents {
    /// The type and shape of the value, if there is one.
    pub fn kind(&self) -> Option<Type> {
        self.host.as_ref().map(Type::of).or_else(|| Some(self.resident.as_ref()?.kind().clone()))
    }

    /// Brings the value to the host, unless it is there already.
    #[inline]
    pub fn fetch(&mut self) -> Result<Option<&Tensor>> {
        if let (None, Some(resident)) = (&self.host, &self.resident) {
            self.host = Some(resident.download()?);
        }
        Ok(self.host.as_ref())
    }
}

impl VariableCell {
    pub(crate) fn new(name: &str, declared_shape: PartialShape) -> VariableCell {
        VariableCell {
            name: name.to_owned(),
            declared_shape,
            value: RwLock::default(),
            steady_reads: ThreadCopies::default(),
        }
    }

    pub(crate) fn with_value(name: &str, value: Tensor) -> VariableCell {
        let cell = VariableCell::new(name, value.shape().into());
        cell.lock().host = Some(value);
        cell
    }

    /// Locks the value, wherever it is.
    pub fn lock(&self) -> RwLockWriteGuard<'_, Contents> {
        let contents = self.value.write();
        self.steady_reads.clear();
        contents
    }

    /// The variable behind a resource or reference input.
    #[inline]
    pub fn of(handle: &Tensor) -> Result<&VariableCell> {
        match handle.as_slice::<ResourceHandle>()? {
            [handle] => handle.get(),
            _ => bail!(InvalidArgument, "a variable's handle must be a scalar, but has shape {}", handle.shape()),
        }
    }

    /// The name that errors use.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The shape that its node gives it.
    pub fn declared_shape(&self) -> &PartialShape {
        &self.declared_shape
    }

    pub(crate) fn is_initialized(&self) -> bool {
        let contents = self.value.read();
        contents.host.is_some() || contents.resident.is_some()
    }

    /// Locks the value for reading. It must be of type `dtype`, if one is given.
    #[inline]
    pub(crate) fn read(&self, dtype: Option<DType>) -> Result<MappedRwLockReadGuard<'_, Tensor>> {
        let on_host = RwLockReadGuard::try_map(self.value.read(), |contents| contents.host.as_ref()).ok();
        let value = on_host.map_or_else(|| self.read_from_device(), Ok)?;
        dtype.map_or(Ok(()), |dtype| self.check_dtype(value.dtype(), dtype))?;
        Ok(value)
    }

    /// The value, for a reader that expects it to stay the same over many runs.
    #[inline]
    pub(crate) fn read_steady(&self, dtype: DType) -> Result<Tensor> {
        if let Some(own) = self.steady_reads.get().filter(|own| own.dtype() == dtype) {
            return Ok(own);
        }
        let value = self.read(Some(dtype))?;
        let own = value.counted_apart();
        self.steady_reads.set(own.clone());
        Ok(own)
    }

    #[cold]
    fn read_from_device(&self) -> Result<MappedRwLockReadGuard<'_, Tensor>> {
        let mut contents = self.lock();
        contents.fetch()?;
        RwLockReadGuard::try_map(RwLockWriteGuard::downgrade(contents), |contents| contents.host.as_ref())
            .map_err(|_| VariableCell::uninitialized(&self.name))
    }

    /// Locks the value, which must be of type `dtype`, for changing in place.
    #[inline]
    pub(crate) fn write(&self, dtype: DType) -> Result<MappedRwLockWriteGuard<'_, Tensor>> {
        let mut contents = self.lock();
        contents.fetch()?;
        contents.resident = None;
        let value = RwLockWriteGuard::try_map(contents, |contents| contents.host.as_mut())
            .map_err(|_| VariableCell::uninitialized(&self.name))?;
        self.check_dtype(value.dtype(), dtype)?;
        Ok(value)
    }

    /// Replaces the value. With `keep_shape`, the new one must have the shape of the old one, or the declared shape.
    pub(crate) fn assign(&self, new: Tensor, keep_shape: bool) -> Result<()> {
        let mut contents = self.lock();
        let old = contents.kind();
        old.as_ref().map_or(Ok(()), |old| self.check_dtype(old.dtype, new.dtype()))?;
        if keep_shape {
            let shape = old.map_or_else(|| self.declared_shape.clone(), |old| old.shape.into());
            let (name, given) = (&self.name, new.shape());
            ensure!(shape.admits(given), InvalidArgument, "variable {name:?} has shape {shape}, not {given}");
        }
        *contents = Contents { host: Some(new), resident: None };
        Ok(())
    }

    /// Frees the value, and returns whether there was one.
    pub(crate) fn clear(&self) -> bool {
        std::mem::take(&mut *self.lock()).kind().is_some()
    }

    #[inline]
    fn check_dtype(&self, held: DType, wanted: DType) -> Result<()> {
        ensure!(held == wanted, InvalidArgument, "variable {:?} holds {held}, not {wanted}", self.name);
        Ok(())
    }

    /// The error for using a variable that has no value.
    #[cold]
    pub fn uninitialized(name: &str) -> Error {
        let remedy = "run its initializer or restore a checkpoint first";
        error!(FailedPrecondition, "variable {name:?} is uninitialized: {remedy}")
    }
}

/// Ends the kernel of an update: the reference form of the op outputs its first input, and the resource form nothing.
pub(crate) fn pass_on_reference(cx: &mut KernelContext<'_>) -> Result<()> {
    if cx.output_count() > 0 {
        let handle = cx.take_input(0);
        cx.output(0, handle);
    }
    Ok(())
}
