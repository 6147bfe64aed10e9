//! Ops that give the shape of a tensor, or compute with shapes.

use super::ints::{ANY_T, index_tensor, index_type, vector};
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&SHAPE, &SHAPE_N, &SIZE, &RANK, &BROADCAST_ARGS, &CONCAT_OFFSET];

static SHAPE: Op = Op::new("Shape")
    .inputs(&["input: T"])
    .outputs(&["output: out_type"])
    .attrs(&[ANY_T, index_type("out_type")])
    .shape(|cx| Ok((0..cx.input_count()).map(|index| PartialShape::new([cx.input(index).rank()])).collect()))
    .known(|cx, index| cx.input(index).dims().map_or(Known::Nothing, known_sizes))
    .kernel(|setup| {
        let dtype = setup.attr("out_type")?;
        Ok(Kernel::new(move |cx| {
            for index in 0..cx.input_count() {
                let shape = cx.input(index).shape();
                cx.output(index, index_tensor(dtype, [shape.rank()], shape)?);
            }
            Ok(())
        }))
    })
    .lowering_all(|cx| {
        let sizes = |index| index_tensor(cx.output_dtype(index), [cx.shape(index).rank()], &cx.shape(index));
        (0..cx.input_count()).map(|index| sizes(index).map(Item::from)).collect()
    })
    .no_gradient();

fn known_sizes(dims: &[Dim]) -> Known {
    Known::Ints(dims.iter().map(|dim| dim.get().map(|size| size as i64)).collect())
}

static SHAPE_N: Op = SHAPE.renamed("ShapeN").inputs(&["input: N * T"]).outputs(&["output: N * out_type"]).attrs(&[
    Attr::int("N").at_least(1),
    ANY_T,
    index_type("out_type"),
]);

static SIZE: Op = SHAPE
    .renamed("Size")
    .shape(shapes::scalars)
    .known(|cx, _| known_sizes(&[cx.input(0).element_count()]))
    .kernel(|setup| {
        let dtype = setup.attr("out_type")?;
        Ok(Kernel::single(move |cx| index_tensor(dtype, [], &[cx.input(0).len()])))
    })
    .lowering_all(|cx| Ok(vec![index_tensor(cx.output_dtype(0), [], &[cx.shape(0).element_count()?])?.into()]));

static RANK: Op = SIZE
    .renamed("Rank")
    .outputs(&["output: int32"])
    .attrs(&[ANY_T])
    .known(|cx, _| known_sizes(&[cx.input(0).rank().into()]))
    .kernel(|_| Ok(Kernel::single(|cx| index_tensor(DType::I32, [], &[cx.input(0).rank()]))))
    .lowering_all(|cx| Ok(vec![index_tensor(DType::I32, [], &[cx.shape(0).rank()])?.into()]));

static BROADCAST_ARGS: Op = Op::new("BroadcastArgs")
    .inputs(&["s0: T", "s1: T"])
    .outputs(&["r0: T"])
    .attrs(&[index_type("T")])
    .shape(|cx| {
        let ([a], [b]) = (cx.input(0).with_rank()?, cx.input(1).with_rank()?);
        Ok(vec![PartialShape::new([a.get().zip(b.get()).map(|(a, b)| a.max(b))])])
    })
    .known(|cx, _| {
        let shape = cx.as_shape(0).and_then(|first| first.broadcast(&cx.as_shape(1)?));
        shape.ok().and_then(|shape| shape.dims().map(known_sizes)).unwrap_or(Known::Nothing)
    })
    .kernel(|_| {
        Ok(Kernel::single(|cx| {
            let shape = |index, name| Shape::from_signed(&vector(cx.input(index), name)?);
            let shape = shape(0, "s0")?.broadcast(&shape(1, "s1")?)?;
            index_tensor(cx.input(0).dtype(), [shape.rank()], &shape)
        }))
    })
    .lowering_all(on_constants)
    .no_gradient();

static CONCAT_OFFSET: Op = Op::new("ConcatOffset")
    .inputs(&["concat_dim: int32", "shape: N * shape_type"])
    .outputs(&["offset: N * shape_type"])
    .attrs(&[Attr::int("N").at_least(2), index_type("shape_type")])
    .shape(|cx| Ok((1..cx.input_count()).map(|index| cx.input(index).clone()).collect()))
    .kernel(|_| Ok(Kernel::new(concat_offsets)))
    .lowering_all(on_constants)
    .no_gradient();

fn concat_offsets(cx: &mut KernelContext<'_>) -> Result<()> {
    let first = Shape::from_signed(&vector(cx.input(1), "shape")?)?;
    let axis = axis_index(int_of(cx.input(0), "concat_dim")?, first.rank())?;
    let mut offset: Shape = first.iter().map(|_| 0).collect();
    for index in 0..cx.output_count() {
        let shape = Shape::from_signed(&vector(cx.input(index + 1), "shape")?)?;
        super::join::check_joinable(&first, &shape, axis)?;
        cx.output(index, index_tensor(cx.input(1).dtype(), [first.rank()], &offset)?);
        offset[axis] = offset[axis].saturating_add(shape[axis]);
    }
    Ok(())
}

/// The shape of `x` when the graph runs, as an `int32` vector. [`Output::shape`] gives what is known before.
#[track_caller]
pub fn shape(x: Output<'_>) -> Output<'_> {
    x.apply(&SHAPE).output()
}

/// The number of elements of `x`, as an `int32` scalar.
#[track_caller]
pub fn size(x: Output<'_>) -> Output<'_> {
    x.apply(&SIZE).output()
}

/// The number of dimensions of `x`, as an `int32` scalar.
#[track_caller]
pub fn rank(x: Output<'_>) -> Output<'_> {
    x.apply(&RANK).output()
}

/// The shape that the shapes `a` and `b` broadcast to.
#[track_caller]
pub fn broadcast_dynamic_shape<'g>(a: Output<'g>, b: impl Operand<'g>) -> Output<'g> {
    a.apply(&BROADCAST_ARGS).input(b).output()
}

/// The shape of `x` for a gradient: a constant where it can be, so that the gradient does not depend on `x`.
#[track_caller]
pub(crate) fn shape_as(x: Output<'_>, dtype: DType) -> Output<'_> {
    match x.shape().to_shape().and_then(|shape| index_tensor(dtype, [shape.rank()], &shape).ok()) {
        Some(sizes) => x.graph().constant(sizes),
        None => x.apply(&SHAPE).attr("out_type", dtype).output(),
    }
}
