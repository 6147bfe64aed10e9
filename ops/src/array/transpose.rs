//! Permuting dimensions.

use tensorweir_cpu::Workers;

use super::ints::{ANY_T, index_tensor, index_type, known_per_axis, per_axis, vector};
use super::view::View;
use super::{math, size};
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&TRANSPOSE, &CONJUGATE_TRANSPOSE, &INVERT_PERMUTATION];

static TRANSPOSE: Op = Op::new("Transpose")
    .inputs(&["x: T", "perm: Tperm"])
    .outputs(&["y: T"])
    .attrs(&[ANY_T, index_type("Tperm")])
    .shape(|cx| {
        let Some(axes) = known_per_axis(cx, 1)? else { return Ok(Vec::new()) };
        let size = |axis: Option<i64>| axis.map_or(Ok(Dim::UNKNOWN), |axis| Ok(axes[axis_index(axis, axes.len())?].0));
        Ok(vec![axes.iter().map(|&(_, axis)| size(axis)).collect::<Result<_>>()?])
    })
    .kernel(|_| {
        Ok(Kernel::single(|cx| {
            let x = cx.input(0);
            permuted(&workers(cx), x, &permutation(&per_axis(cx.input(1), x.rank(), "perm")?)?)
        }))
    })
    .lowering(|cx| Ok(cx.input(0).transpose(&permutation(&cx.ints(1)?)?)))
    .gradient(|cx| {
        let (order, grad) = (cx.input(1), cx.upstream(0));
        let inverse = match order.static_value() {
            Some(order) => cx.graph().constant(&inverse(&permutation(&order.to_i64s()?)?)?[..]),
            None => {
                let rank = math::cast(size(order), order.dtype());
                invert_permutation((order + rank) % rank)
            }
        };
        Ok(vec![transpose(grad, inverse).into()])
    });

/// Real numbers are their own conjugates.
static CONJUGATE_TRANSPOSE: Op = TRANSPOSE.renamed("ConjugateTranspose");

fn permutation(axes: &[i64]) -> Result<Shape> {
    let order = axes.iter().map(|&axis| axis_index(axis, axes.len())).collect::<Result<Shape>>()?;
    inverse(&order).map(|_| order)
}

fn inverse(order: &[usize]) -> Result<Shape> {
    let mut inverse: Shape = order.iter().map(|_| usize::MAX).collect();
    for (position, &value) in order.iter().enumerate() {
        match inverse.get_mut(value) {
            Some(slot @ &mut usize::MAX) => *slot = position,
            Some(_) => bail!(InvalidArgument, "{value} occurs twice in a permutation"),
            None => bail!(InvalidArgument, "{} is not in [0, {})", value as i64, order.len()),
        }
    }
    Ok(inverse)
}

pub(crate) fn permuted(workers: &dyn Workers, x: &Tensor, order: &[usize]) -> Result<Tensor> {
    let shape: Shape = order.iter().map(|&axis| x.shape()[axis]).collect();
    if order.iter().filter(|&&axis| x.shape()[axis] != 1).is_sorted() || x.is_empty() {
        return x.clone().reshape(shape);
    }
    if x.dtype().width().is_none_or(|width| width > 8) {
        let dense = View::dense(x.shape());
        return View::new(0, order.iter().map(|&axis| dense.axes()[axis])).read(workers, x, shape);
    }
    let mut result = Tensor::for_overwrite(x.dtype(), shape)?;
    dispatch!([u32, u64, u8, u16], tensorweir_core::tensor::cell_dtype(x.dtype()), T => {
        tensorweir_cpu::transpose::<T>(workers, x.cells()?, x.shape(), order, result.cells_mut()?);
    });
    Ok(result)
}

static INVERT_PERMUTATION: Op = Op::new("InvertPermutation")
    .inputs(&["x: T"])
    .outputs(&["y: T"])
    .attrs(&[index_type("T")])
    .shape(|cx| Ok(vec![PartialShape::new(cx.input(0).with_rank::<1>()?)]))
    .kernel(|_| {
        Ok(Kernel::single(|cx| {
            let order: Shape = vector(cx.input(0), "x")?.iter().map(|&value| value as usize).collect();
            index_tensor(cx.input(0).dtype(), [order.len()], &inverse(&order)?)
        }))
    })
    .lowering(|cx| {
        let positions = cx.builder().iota(cx.output_dtype(0), cx.shape(0), 0);
        let sorted = cx.builder().sort(&[cx.input(0), positions], 0, |a, b| a[0].lt(b[0]));
        cx.require(sorted[0].eq(positions), "x is not a permutation");
        Ok(sorted[1])
    })
    .no_gradient();

/// `x` with its dimensions reordered: dimension `i` of the result is dimension `permutation[i]` of `x`.
#[track_caller]
pub fn transpose<'g>(x: Output<'g>, permutation: impl Operand<'g>) -> Output<'g> {
    x.apply(&TRANSPOSE).input(permutation).output()
}

/// The permutation that undoes `permutation`.
#[track_caller]
pub fn invert_permutation(permutation: Output<'_>) -> Output<'_> {
    permutation.apply(&INVERT_PERMUTATION).output()
}
