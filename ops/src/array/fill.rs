//! Ops that repeat a value or a tensor.

use tensorweir_cpu::{Serial, Workers};

use super::ints::{ANY_T, SizeAndValue, index_type, known_per_axis, per_axis, settled, shape_from};
use super::view::View;
use super::{math, reshape, shape_as, size, stack};
use crate::lists;
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&FILL, &ZEROS_LIKE, &ONES_LIKE, &EMPTY, &BROADCAST_TO, &TILE];

static FILL: Op = Op::new("Fill")
    .inputs(&["dims: index_type", "value: T"])
    .outputs(&["output: T"])
    .attrs(&[ANY_T, index_type("index_type")])
    .shape(|cx| Ok(vec![cx.as_shape(0)?]))
    .kernel(|_| Ok(Kernel::single(|cx| filled(&workers(cx), shape_from(cx.input(0))?, cx.input(1)))))
    .lowering(|cx| Ok(filler(cx.input(1))?.broadcast_to(shape_from(cx.constant(0)?)?)))
    .gradient(|cx| {
        let total = math::reduce_sum(reshape(cx.upstream(0), [-1]), 0);
        let is_scalar = cx.input(1).shape() == PartialShape::SCALAR;
        let total = if is_scalar { total } else { reshape(total, shape_as(cx.input(1), DType::I32)) };
        Ok(vec![Grad::Absent, total.into()])
    });

/// A tensor with the only element of `value` in every cell.
pub(super) fn filled(workers: &dyn Workers, shape: Shape, value: &Tensor) -> Result<Tensor> {
    check_filler(value.shape())?;
    View::new(0, [(shape.element_count()?, 0)]).read(workers, value, shape)
}

pub(super) fn check_filler(shape: &Shape) -> Result<()> {
    ensure!(
        matches!(shape[..], [] | [1]),
        InvalidArgument,
        "the value to fill with must be a scalar, but has shape {shape}"
    );
    Ok(())
}

/// The only element of `value`, as a scalar.
pub(super) fn filler(value: hlo::Value<'_>) -> Result<hlo::Value<'_>> {
    check_filler(&value.shape()).map(|()| value.reshape(Shape::SCALAR))
}

/// Zeros or ones. A few integers stay known, since shapes may be made of them.
fn lower_like<'b>(cx: &Lowering<'_, 'b>, number: i32) -> Result<Vec<Item<'b>>> {
    let (dtype, shape) = (cx.output_dtype(0), cx.shape(0));
    Ok(vec![if DTypes::INDEX.contains(dtype) && shape.element_count()? <= 16 {
        filled(&Serial, shape, &Tensor::from(number).convert(dtype)?)?.into()
    } else {
        cx.input(0).full_like(number).into()
    }])
}

/// A tensor of zeros, written by all threads if it is large.
pub(super) fn zeroed(workers: &dyn Workers, dtype: DType, shape: Shape) -> Result<Tensor> {
    if shape.element_count()? < 1 << 16 {
        return Tensor::try_zeros(dtype, shape);
    }
    filled(workers, shape, &Tensor::try_zeros(dtype, [])?)
}

fn one(dtype: DType) -> Result<Tensor> {
    if dtype == DType::Bool { Ok(true.into()) } else { Tensor::from(1).convert(dtype) }
}

static ZEROS_LIKE: Op = Op::new("ZerosLike")
    .inputs(&["x: T"])
    .outputs(&["y: T"])
    .attrs(&[ANY_T])
    .shape(shapes::unchanged)
    .known(lists::same_contents)
    .kernel(|_| {
        Ok(Kernel::single(|cx| match cx.input(0).dtype() {
            DType::Variant => lists::zeros_like(cx.input(0)),
            dtype => zeroed(&workers(cx), dtype, cx.input(0).shape().clone()),
        }))
    })
    .lowering_all(|cx| match cx.output_dtype(0) {
        DType::Variant => Ok(vec![lists::lower_zeros_like(&cx.items()[0])?]),
        _ => lower_like(cx, 0),
    })
    .no_gradient();

static ONES_LIKE: Op = ZEROS_LIKE
    .renamed("OnesLike")
    .attrs(&[Attr::dtype("T", DTypes::NUMBER.with(DType::Bool))])
    .kernel(|setup| {
        let one = one(setup.attr("T")?)?;
        Ok(Kernel::single(move |cx| filled(&workers(cx), cx.input(0).shape().clone(), &one)))
    })
    .lowering_all(|cx| lower_like(cx, 1));

/// Always zeros, whatever `init` says, so that no run sees what another left in memory.
static EMPTY: Op = Op::new("Empty")
    .inputs(&["shape: int32"])
    .outputs(&["output: dtype"])
    .attrs(&[Attr::dtype("dtype", DTypes::ANY), Attr::flag("init", false)])
    .shape(|cx| Ok(vec![cx.as_shape(0)?]))
    .kernel(|setup| {
        let dtype = setup.attr("dtype")?;
        Ok(Kernel::single(move |cx| zeroed(&workers(cx), dtype, shape_from(cx.input(0))?)))
    })
    .lowering(|cx| Ok(cx.builder().zeros(cx.output_dtype(0), shape_from(cx.constant(0)?)?)))
    .no_gradient();

static BROADCAST_TO: Op = Op::new("BroadcastTo")
    .inputs(&["input: T", "shape: Tidx"])
    .outputs(&["output: T"])
    .attrs(&[ANY_T, index_type("Tidx")])
    .shape(|cx| {
        let (from, to) = (cx.input(0), cx.as_shape(1)?);
        let (Some(own), Some(rank)) = (from.dims(), to.rank()) else { return Ok(vec![to]) };
        let fixed = own.iter().map(|&dim| if dim.get() == Some(1) { Dim::UNKNOWN } else { dim });
        let least = PartialShape::of_rank(rank.saturating_sub(own.len())).concat(&fixed.collect());
        Ok(vec![to.merge(&least).map_err(|_| error!(InvalidArgument, "cannot broadcast {from} to {to}"))?])
    })
    .kernel(|_| {
        Ok(Kernel::single(|cx| {
            let shape = shape_from(cx.input(1))?;
            View::broadcast(cx.input(0).shape(), &shape)?.read(&workers(cx), cx.input(0), shape)
        }))
    })
    .lowering(|cx| Ok(cx.input(0).broadcast_to(shape_from(cx.constant(1)?)?)))
    .gradient(|cx| Ok(vec![math::unbroadcast(cx.upstream(0), cx.input(0), &cx.output(0).shape()).into()]));

static TILE: Op = Op::new("Tile")
    .inputs(&["input: T", "multiples: Tmultiples"])
    .outputs(&["output: T"])
    .attrs(&[ANY_T, index_type("Tmultiples")])
    .shape(|cx| known_per_axis(cx, 1)?.map_or(Ok(Vec::new()), |axes| Ok(vec![tiled(axes)?])))
    .kernel(|_| {
        Ok(Kernel::single(|cx| {
            let x = cx.input(0);
            let multiples = per_axis(cx.input(1), x.rank(), "multiples")?;
            let shape = tiled(x.shape().iter().zip(&multiples).map(|(&size, &times)| (size.into(), Some(times))))?;
            let dense = View::dense(x.shape());
            let axes = dense.axes().iter().zip(multiples).flat_map(|(&axis, times)| [(times as usize, 0), axis]);
            View::new(0, axes).read(&workers(cx), x, settled(&shape)?)
        }))
    })
    .lowering(|cx| {
        let (multiples, own) = (cx.ints(1)?, cx.shape(0));
        let copies: Shape =
            multiples.iter().zip(own.iter()).flat_map(|(&times, &size)| [times as usize, size]).collect();
        let axes = Vec::from_iter((1..copies.rank()).step_by(2));
        Ok(cx.input(0).broadcast_along(copies, &axes).reshape(cx.output_shape(0)?))
    })
    .gradient(|cx| {
        let own = shape_as(cx.input(0), cx.input(1).dtype());
        let interleaved = reshape(stack(&[cx.input(1), own], 1), [-1]);
        let copies = math::range(cx.graph(), 0, size(interleaved), 2);
        Ok(vec![reshape(math::reduce_sum(reshape(cx.upstream(0), interleaved), copies), own).into()])
    });

fn tiled(axes: impl IntoIterator<Item = SizeAndValue>) -> Result<PartialShape> {
    let repeat = |(size, times): SizeAndValue| match times {
        Some(times @ ..0) => bail!(InvalidArgument, "cannot repeat a dimension {times} times"),
        _ => Ok(size * times.map_or(Dim::UNKNOWN, Dim::from_signed)),
    };
    axes.into_iter().map(repeat).collect()
}

/// A tensor of the given shape with the scalar `value` in every cell. A literal keeps its own type.
#[track_caller]
pub fn fill<'g>(graph: &'g Graph, shape: impl Operand<'g>, value: impl Operand<'g>) -> Output<'g> {
    graph.node(&FILL).input(shape).input(value).output()
}

/// A tensor of zeros, `false` or empty strings.
#[track_caller]
pub fn zeros<'g, T: Element>(graph: &'g Graph, shape: impl Operand<'g>) -> Output<'g> {
    fill(graph, shape, Tensor::zeros::<T>([]))
}

/// A tensor of ones or `true`.
#[track_caller]
pub fn ones<'g, T: Element>(graph: &'g Graph, shape: impl Operand<'g>) -> Output<'g> {
    match one(T::DTYPE) {
        Ok(one) => fill(graph, shape, one),
        Err(error) => graph.mistake(error),
    }
}

/// Zeros, `false` or empty strings with the type and shape of `x`.
#[track_caller]
pub fn zeros_like(x: Output<'_>) -> Output<'_> {
    x.apply(&ZEROS_LIKE).output()
}

/// Ones or `true` with the type and shape of `x`.
#[track_caller]
pub fn ones_like(x: Output<'_>) -> Output<'_> {
    x.apply(&ONES_LIKE).output()
}

/// `x` repeated along its missing dimensions and those of size one, to fill `shape`.
#[track_caller]
pub fn broadcast_to<'g>(x: Output<'g>, shape: impl Operand<'g>) -> Output<'g> {
    x.apply(&BROADCAST_TO).input(shape).output()
}

/// `x` repeated `multiples[i]` times along each dimension `i`.
#[track_caller]
pub fn tile<'g>(x: Output<'g>, multiples: impl Operand<'g>) -> Output<'g> {
    x.apply(&TILE).input(multiples).output()
}
