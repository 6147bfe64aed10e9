//! Arithmetic between the stored cells and a dense tensor, which broadcasts to the sparse one.

use super::entries::{Entries, NUMERIC_VALUES};
use super::{SparseTensor, lower};
use crate::array::{concat, gather_nd, ones_like, reshape, scatter_nd, shape, shape_as, size, slice, stack};
use crate::math::{Working, equal, kernel_for, select};
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&ADD, &MUL, &DIV];

static ADD: Op = Op::new("SparseDenseCwiseAdd")
    .inputs(&["sp_indices: int64", "sp_values: T", "sp_shape: int64", "dense: T"])
    .outputs(&["output: T"])
    .attrs(&[NUMERIC_VALUES])
    .shape(|cx| Ok(vec![PartialShape::new([cx.input(0).with_rank::<2>()?[0]])]))
    .kernel(|setup| kernel_for!(setup, T: number => cell_kernel::<T>(|x, y| Some(x.plus(y)))))
    .lowering(|cx| lower::met(cx).map(|[x, y]| x + y))
    .gradient(|cx| cell_gradient(cx, |grad, _| [grad, grad]));

static MUL: Op = ADD
    .renamed("SparseDenseCwiseMul")
    .kernel(|setup| kernel_for!(setup, T: number => cell_kernel::<T>(|x, y| Some(x.times(y)))))
    .lowering(|cx| lower::met(cx).map(|[x, y]| x * y))
    .gradient(|cx| cell_gradient(cx, |grad, y| [grad * y, grad * cx.input(1)]));

static DIV: Op = ADD
    .renamed("SparseDenseCwiseDiv")
    .kernel(|setup| {
        kernel_for!(setup, T:
            float => cell_kernel::<T>(|x, y| Some(x / y)),
            integer => cell_kernel::<T>(|x, y| (y != 0).then(|| x.wrapping_div(y))))
    })
    .lowering(lower::divide)
    .gradient(|cx| cell_gradient(cx, |grad, y| [grad / y, grad * (cx.output(0) / -y)]));

fn cell_kernel<T: Working>(f: fn(T, T) -> Option<T>) -> Kernel {
    Kernel::single(move |cx| {
        let ((entries, shape), dense) = (Entries::input(cx, 0)?, cx.input(3));
        let fits = shape.broadcast(dense.shape())? == shape;
        ensure!(fits, InvalidArgument, "cannot broadcast {} to {shape}", dense.shape());
        entries.check_bounds(&shape)?;
        let (mut result, others) = (cx.input(1).clone(), dense.as_slice::<T>()?);
        for (x, at) in result.as_mut_slice::<T>()?.iter_mut().zip(entries.offsets(dense.shape())) {
            *x = f(*x, others[at]).ok_or_else(|| error!(InvalidArgument, "integer division by zero"))?;
        }
        Ok(result)
    })
}

/// The rule maps the gradient, and the dense elements that the cells met, to the gradients of both.
fn cell_gradient<'g>(
    cx: &GradientContext<'g>,
    rule: impl FnOnce(Output<'g>, Output<'g>) -> [Output<'g>; 2],
) -> Result<Vec<Grad<'g>>> {
    let (x, dense) = (SparseTensor::input_of(cx), cx.input(3));
    let own = shape_as(dense, DType::I64);
    let leading = slice(ones_like(x.dense_shape), stack(&[size(own)], 0), [-1]);
    let sizes = concat(&[leading, own], 0);
    let met = select(equal(sizes, 1), 0, x.indices);
    let [of_values, of_met] = rule(cx.upstream(0), gather_nd(reshape(dense, sizes), met));
    let of_dense = || reshape(scatter_nd(met, of_met, sizes), shape(dense));
    Ok(vec![Grad::Absent, of_values.into(), Grad::Absent, cx.if_wanted(3, of_dense)])
}

/// The stored cells times the elements of a dense tensor, which broadcasts to the shape of `x`.
#[track_caller]
pub fn multiply<'g>(x: SparseTensor<'g>, dense: impl Operand<'g>) -> SparseTensor<'g> {
    x.with_values(x.apply(&MUL).input(dense).output())
}

/// The stored cells over the elements of a dense tensor, which broadcasts to the shape of `x`.
#[track_caller]
pub fn divide<'g>(x: SparseTensor<'g>, dense: impl Operand<'g>) -> SparseTensor<'g> {
    x.with_values(x.apply(&DIV).input(dense).output())
}
