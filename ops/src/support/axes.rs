//! Reading axes and other small integer operands.

use super::prelude::*;

/// The position of `axis` among `rank` dimensions. A negative axis counts from the end.
pub(crate) fn axis_index(axis: i64, rank: usize) -> Result<usize> {
    let index = if axis < 0 { axis.saturating_add(rank as i64) } else { axis };
    let index = usize::try_from(index).ok().filter(|&index| index < rank);
    index.ok_or_else(|| error!(InvalidArgument, "axis {axis} is out of range for rank {rank}"))
}

/// The value of an integer tensor with one element. `what` names it in the error.
pub(crate) fn int_of(tensor: &Tensor, what: &str) -> Result<i64> {
    ensure!(tensor.len() == 1, InvalidArgument, "{what} must be a single integer, but has shape {}", tensor.shape());
    match tensor.dtype() {
        DType::I32 => tensor.scalar::<i32>().map(i64::from),
        DType::I64 => tensor.scalar(),
        _ => Ok(tensor.to_i64s()?[0]),
    }
}
