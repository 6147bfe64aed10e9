//! Kernels with several results.

use super::prelude::*;

/// Sets all outputs, in order. It returns `Ok` so that a kernel can end with it.
pub(crate) fn set_outputs(cx: &mut KernelContext<'_>, outputs: impl IntoIterator<Item = Tensor>) -> Result<()> {
    outputs.into_iter().enumerate().for_each(|(index, tensor)| cx.output(index, tensor));
    Ok(())
}
