//! A variable's value in a session.

use parking_lot::{MappedRwLockReadGuard, MappedRwLockWriteGuard, RwLock, RwLockReadGuard, RwLockWriteGuard};
use tensorweir_core::Error;
use tensorweir_core::runtime::ResourceHandle;

use crate::support::prelude::*;

/// A read shares the value's buffer, and a write copies it only while such a read is still in use.
pub(crate) struct VariableCell {
    name: String,
    declared_shape: PartialShape,
    value: RwLock<Option<Tensor>>,
}

impl VariableCell {
    pub fn new(name: &str, declared_shape: PartialShape) -> VariableCell {
        VariableCell { name: name.to_owned(), declared_shape, value: RwLock::new(None) }
    }

    pub fn with_value(name: &str, value: Tensor) -> VariableCell {
        VariableCell { name: name.to_owned(), declared_shape: value.shape().into(), value: RwLock::new(Some(value)) }
    }

    /// The variable behind a resource or reference input.
    #[inline]
    pub fn of(handle: &Tensor) -> Result<&VariableCell> {
        match handle.as_slice::<ResourceHandle>()? {
            [handle] => handle.get(),
            _ => bail!(InvalidArgument, "a variable's handle must be a scalar, but has shape {}", handle.shape()),
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn is_initialized(&self) -> bool {
        self.value.read().is_some()
    }

    /// Locks the value for reading. It must be of type `dtype`, if one is given.
    #[inline]
    pub fn read(&self, dtype: Option<DType>) -> Result<MappedRwLockReadGuard<'_, Tensor>> {
        let value = RwLockReadGuard::try_map(self.value.read(), Option::as_ref).map_err(|_| self.uninitialized())?;
        dtype.map_or(Ok(()), |dtype| self.check_dtype(&value, dtype))?;
        Ok(value)
    }

    /// Locks the value, which must be of type `dtype`, for changing in place.
    #[inline]
    pub fn write(&self, dtype: DType) -> Result<MappedRwLockWriteGuard<'_, Tensor>> {
        let value = RwLockWriteGuard::try_map(self.value.write(), Option::as_mut).map_err(|_| self.uninitialized())?;
        self.check_dtype(&value, dtype)?;
        Ok(value)
    }

    /// Replaces the value. With `keep_shape`, the new one must have the shape of the old one, or the declared shape.
    pub fn assign(&self, new: Tensor, keep_shape: bool) -> Result<()> {
        let mut value = self.value.write();
        value.as_ref().map_or(Ok(()), |old| self.check_dtype(old, new.dtype()))?;
        if keep_shape {
            let shape = value.as_ref().map_or_else(|| self.declared_shape.clone(), |old| old.shape().into());
            let (name, given) = (&self.name, new.shape());
            ensure!(shape.admits(given), InvalidArgument, "variable {name:?} has shape {shape}, not {given}");
        }
        *value = Some(new);
        Ok(())
    }

    /// Frees the value, and returns whether there was one.
    pub fn clear(&self) -> bool {
        self.value.write().take().is_some()
    }

    #[inline]
    fn check_dtype(&self, value: &Tensor, dtype: DType) -> Result<()> {
        ensure!(
            value.dtype() == dtype,
            InvalidArgument,
            "variable {:?} holds {}, not {dtype}",
            self.name,
            value.dtype()
        );
        Ok(())
    }

    #[cold]
    fn uninitialized(&self) -> Error {
        let remedy = "run its initializer or restore a checkpoint first";
        error!(FailedPrecondition, "variable {:?} is uninitialized: {remedy}", self.name)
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
