//! Reading and replacing the part of a tensor that NumPy-style subscripts select.

use tensorweir_core::NodeBuilder;
use tensorweir_cpu::{Serial, Workers};

use super::fill::zeroed;
use super::ints::{ANY_T, Ints, known_picks, shape_from};
use super::slice_spec::Masks;
use super::subscript::subscripted;
use super::view::View;
use super::{Subscripts, broadcast_dynamic_shape, math, reshape, shape_as};
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&STRIDED_SLICE, &STRIDED_SLICE_GRAD, &TENSOR_STRIDED_SLICE_UPDATE];

/// The attributes of every op that takes subscripts.
pub(crate) const SLICING_ATTRS: &[Attr] = &[
    ANY_T,
    Attr::dtype("Index", DTypes::INDEX.with(DType::I16)),
    Attr::int_or("begin_mask", 0),
    Attr::int_or("end_mask", 0),
    Attr::int_or("ellipsis_mask", 0),
    Attr::int_or("new_axis_mask", 0),
    Attr::int_or("shrink_axis_mask", 0),
];

static STRIDED_SLICE: Op = Op::new("StridedSlice")
    .inputs(&["input: T", "begin: Index", "end: Index", "strides: Index"])
    .outputs(&["output: T"])
    .attrs(SLICING_ATTRS)
    .shape(|cx| Ok(vec![Masks::of(cx.attrs())?.static_shape(cx.input(0), cx)?]))
    .known(|cx, _| known_picks(cx, |values| picked(cx, values)))
    .kernel(|setup| {
        let masks = Masks::of(setup.attrs())?;
        Ok(Kernel::single(move |cx| {
            let view = masks.view(cx.input(0).shape(), cx)?;
            view.read(&workers(cx), cx.input(0), view.shape())
        }))
    })
    .lowering(|cx| Ok(Masks::of(cx.attrs())?.part(&cx.shape(0), None, cx)?.read(cx.input(0))))
    .gradient(|cx| {
        let dtype = if cx.input(1).dtype() == DType::I64 { DType::I64 } else { DType::I32 };
        let [begin, end, strides] = [1, 2, 3].map(|index| math::cast(cx.input(index), dtype));
        let node = shape_as(cx.input(0), dtype).apply(&STRIDED_SLICE_GRAD).attrs_like(cx.node());
        let node = node.input(begin).input(end).input(strides);
        Ok(vec![node.input(cx.upstream(0)).output().into()])
    });

/// Slices the positions of a partly known vector, to see which of its elements the result has.
fn picked(cx: &ShapeContext<'_>, values: &[Option<i64>]) -> Option<Vec<Option<i64>>> {
    let positions = Tensor::from((0..values.len()).collect::<Vec<_>>());
    let bounds = [cx.ints(1)?, cx.ints(2)?, cx.ints(3)?].map(Ints::from);
    let view = Masks::of(cx.attrs()).ok()?.view_within(positions.shape(), &bounds).ok()?;
    let positions = view.read(&Serial, &positions, view.shape()).ok()?.to_i64s().ok()?;
    Some(positions.into_iter().map(|position| values[position as usize]).collect())
}

/// Starts a node with the subscripts of the one being differentiated.
fn same_part<'g>(cx: &GradientContext<'g>, op: &'static Op, first: Output<'g>) -> NodeBuilder<'g> {
    first.apply(op).input(cx.input(1)).input(cx.input(2)).input(cx.input(3)).attrs_like(cx.node())
}

pub(super) static STRIDED_SLICE_GRAD: Op = Op::new("StridedSliceGrad")
    .inputs(&["shape: Index", "begin: Index", "end: Index", "strides: Index", "dy: T"])
    .outputs(&["output: T"])
    .attrs(SLICING_ATTRS)
    .shape(|cx| Ok(vec![cx.as_shape(0)?]))
    .kernel(|setup| {
        let masks = Masks::of(setup.attrs())?;
        Ok(Kernel::single(move |cx| {
            let (shape, part) = (shape_from(cx.input(0))?, cx.input(4));
            let view = masks.view(&shape, cx)?;
            let (expected, given) = (view.shape(), part.shape());
            ensure!(expected == *given, InvalidArgument, "the slice has shape {expected}, but dy has {given}");
            let mut result = zeroed(&workers(cx), part.dtype(), shape)?;
            view.write(&workers(cx), &mut result, part)?;
            Ok(result)
        }))
    })
    .lowering(|cx| {
        let (whole, given) = (shape_from(cx.constant(0)?)?, cx.shape(4));
        let part = Masks::of(cx.attrs())?.part(&whole, Some(&given), cx)?;
        ensure!(part.shape == given, InvalidArgument, "the slice has shape {}, but dy has {given}", part.shape);
        Ok(part.among_zeros(&whole, cx.input(4)))
    })
    .gradient(|cx| {
        let mut grads = vec![Grad::Absent; 4];
        grads.push(same_part(cx, &STRIDED_SLICE, cx.upstream(0)).output().into());
        Ok(grads)
    });

static TENSOR_STRIDED_SLICE_UPDATE: Op = Op::new("TensorStridedSliceUpdate")
    .inputs(&["input: T", "begin: Index", "end: Index", "strides: Index", "value: T"])
    .outputs(&["output: T"])
    .attrs(SLICING_ATTRS)
    .shape(shapes::unchanged)
    .kernel(|setup| {
        let masks = Masks::of(setup.attrs())?;
        Ok(Kernel::single(move |cx| {
            let mut result = cx.take_input(0);
            assign_part(&workers(cx), &masks.view(result.shape(), cx)?, &mut result, cx.input(4))?;
            Ok(result)
        }))
    })
    .lowering(|cx| Ok(Masks::of(cx.attrs())?.part(&cx.shape(0), None, cx)?.replace(cx.input(0), cx.input(4))))
    .gradient(|cx| {
        let grad = cx.upstream(0);
        let mut grads = vec![Grad::Absent; 5];
        grads[0] = cx.if_wanted(0, || same_part(cx, &TENSOR_STRIDED_SLICE_UPDATE, grad).input(0).output());
        grads[4] = cx.if_wanted(4, || {
            let part = same_part(cx, &STRIDED_SLICE, grad).output();
            let [own, value] = [part, cx.input(4)].map(|tensor| shape_as(tensor, DType::I64));
            let part = reshape(part, broadcast_dynamic_shape(own, value));
            math::unbroadcast(part, cx.input(4), &part.shape())
        });
        Ok(grads)
    });

/// Overwrites a part of `target` with `value`, broadcast to it. The value may have extra leading dimensions of one.
pub(crate) fn assign_part(workers: &dyn Workers, part: &View, target: &mut Tensor, value: &Tensor) -> Result<()> {
    let shape = part.shape();
    let extra = value.rank().saturating_sub(shape.rank());
    let skipped = value.shape()[..extra].iter().take_while(|&&size| size == 1).count();
    part.copy(workers, target, value, &View::broadcast(&value.shape()[skipped..].into(), &shape)?)
}

/// The part of `x` that NumPy-style subscripts select, given singly or as a tuple.
///
/// | NumPy | here |
/// |---|---|
/// | `x[0]` | `strided_slice(x, 0)` |
/// | `x[1:, :, -1]` | `strided_slice(x, (1.., .., -1))` |
/// | `x[..., ::-1]` | `strided_slice(x, (Subscript::ELLIPSIS, Subscript::ALL.step(-1)))` |
/// | `x[None, i:j]` | `strided_slice(x, (Subscript::NEW_AXIS, i..j))` |
///
/// Indices and bounds are integers or scalar tensors. See [`Subscript`](super::Subscript).
#[track_caller]
pub fn strided_slice<'g>(x: Output<'g>, subscripts: impl Subscripts<'g>) -> Output<'g> {
    subscripted(x.graph(), x.apply(&STRIDED_SLICE), &subscripts.into_subscripts()).output()
}

/// `x` with the part that [`strided_slice`] would give replaced by `value`, which is broadcast to it.
#[track_caller]
pub fn strided_slice_update<'g>(x: Output<'g>, subscripts: impl Subscripts<'g>, value: impl Operand<'g>) -> Output<'g> {
    subscripted(x.graph(), x.apply(&TENSOR_STRIDED_SLICE_UPDATE), &subscripts.into_subscripts()).input(value).output()
}
