//! Ops that give the same elements another shape or type, without copying them.

use super::ints::{ANY_T, index_type, known_ints, signed_sizes};
use super::shape_as;
use crate::basic::IDENTITY;
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&RESHAPE, &EXPAND_DIMS, &SQUEEZE, &ENSURE_SHAPE, &BITCAST];

static RESHAPE: Op = Op::new("Reshape")
    .inputs(&["tensor: T", "shape: Tshape"])
    .outputs(&["output: T"])
    .attrs(&[ANY_T, index_type("Tshape")])
    .shape(|cx| Ok(vec![static_reshape(cx)?]))
    .known(|cx, _| known_ints(cx, 0).map_or(Known::Nothing, Known::Ints))
    .kernel(|_| {
        Ok(Kernel::single(|cx| {
            let shape = resolved(cx.input(0).shape(), &signed_sizes(cx.input(1))?)?;
            cx.take_input(0).reshape(shape)
        }))
    })
    .lowering(|cx| Ok(cx.input(0).reshape(resolved(&cx.shape(0), &signed_sizes(cx.constant(1)?)?)?)))
    .lowered_when_empty()
    .gradient(|cx| Ok(vec![reshape(cx.upstream(0), shape_as(cx.input(0), DType::I64)).into()]));

/// Works out the size that is given as -1. If another one is zero, zeros are left out on both sides.
fn resolved(from: &Shape, sizes: &[i64]) -> Result<Shape> {
    let open = sizes.iter().position(|&size| size == -1);
    let is_valid = sizes.iter().enumerate().all(|(axis, &size)| size >= 0 || Some(axis) == open);
    ensure!(is_valid, InvalidArgument, "shape {sizes:?} may have one size of -1 and no other negative size");
    let mut shape: Shape = sizes.iter().map(|&size| size.unsigned_abs() as usize).collect();
    if let Some(open) = open {
        let skips_zeros = shape.element_count()? == 0;
        let count = |shape: &Shape| shape.iter().filter(|&&size| size > 0 || !skips_zeros).product::<usize>();
        let (total, given) = (count(from), count(&shape));
        ensure!(total % given == 0, InvalidArgument, "cannot reshape {from} ({total} values) to {sizes:?}");
        shape[open] = total / given;
    }
    Ok(shape)
}

fn static_reshape(cx: &ShapeContext<'_>) -> Result<PartialShape> {
    let (wanted, input) = (cx.as_shape(1)?, cx.input(0));
    let (Some(from), Some(dims)) = (input.to_shape(), wanted.dims()) else { return Ok(wanted) };
    let sizes: Vec<_> = dims.iter().map(|dim| dim.to_signed()).collect();
    let open = sizes.iter().filter(|&&size| size < 0).count();
    // Beside a zero, a size that is merely not known yet could be anything.
    if open > 1 || (open == 1 && sizes.contains(&0) && cx.constant(1).is_none()) {
        return Ok(wanted);
    }
    let count = from.element_count()?;
    let shape = resolved(&from, &sizes)?;
    ensure!(shape.element_count()? == count, InvalidArgument, "cannot reshape {from} ({count} values) to {shape}");
    Ok(shape.into())
}

static EXPAND_DIMS: Op = RESHAPE
    .renamed("ExpandDims")
    .inputs(&["input: T", "dim: Tdim"])
    .attrs(&[ANY_T, index_type("Tdim")])
    .shape(|cx| {
        Ok(vec![match (cx.input(0).dims(), cx.int(1)) {
            (Some(dims), Some(axis)) => inserted(dims, axis, 1.into())?,
            (Some(dims), None) => PartialShape::of_rank(dims.len() + 1),
            (None, _) => PartialShape::UNKNOWN,
        }])
    })
    .kernel(|_| {
        Ok(Kernel::single(|cx| {
            let mut shape = cx.input(0).shape().clone();
            shape.insert(axis_index(int_of(cx.input(1), "dim")?, shape.rank() + 1)?, 1);
            cx.take_input(0).reshape(shape)
        }))
    })
    .lowering(|cx| Ok(cx.input(0).expand_dims(axis_index(cx.int(1)?, cx.shape(0).rank() + 1)?)));

/// The shape with one more dimension, at `axis` of the result.
pub(super) fn inserted(dims: &[Dim], axis: i64, size: Dim) -> Result<PartialShape> {
    let (before, after) = dims.split_at(axis_index(axis, dims.len() + 1)?);
    Ok(before.iter().chain([&size]).chain(after).copied().collect())
}

static SQUEEZE: Op = RESHAPE
    .renamed("Squeeze")
    .inputs(&["input: T"])
    .attrs(&[ANY_T, Attr::ints("squeeze_dims").or_empty()])
    .shape(|cx| Ok(vec![squeezed(cx.input(0), &cx.attr::<Vec<i64>>("squeeze_dims")?)?]))
    .kernel(|setup| {
        let axes: Vec<i64> = setup.attr("squeeze_dims")?;
        Ok(Kernel::single(move |cx| {
            let shape = super::ints::settled(&squeezed(&cx.input(0).shape().into(), &axes)?)?;
            cx.take_input(0).reshape(shape)
        }))
    })
    .lowering(|cx| Ok(cx.input(0).reshape(cx.output_shape(0)?)));

fn squeezed(shape: &PartialShape, axes: &[i64]) -> Result<PartialShape> {
    let Some(dims) = shape.dims().filter(|dims| !axes.is_empty() || !dims.contains(&Dim::UNKNOWN)) else {
        return Ok(PartialShape::UNKNOWN);
    };
    for &axis in axes {
        let size = dims[axis_index(axis, dims.len())?];
        ensure!(size.may_equal(1), InvalidArgument, "cannot squeeze axis {axis} of shape {shape}");
    }
    let is_listed = |index: i64| axes.contains(&index) || axes.contains(&(index - dims.len() as i64));
    let stays = |index, dim: Dim| if axes.is_empty() { dim.get() != Some(1) } else { !is_listed(index) };
    Ok((0..).zip(dims).filter(|&(index, &dim)| stays(index, dim)).map(|(_, &dim)| dim).collect())
}

static ENSURE_SHAPE: Op = IDENTITY
    .renamed("EnsureShape")
    .attrs(&[Attr::shape("shape"), ANY_T])
    .shape(|cx| Ok(vec![cx.input(0).merge(&cx.attr("shape")?)?]))
    .kernel(|setup| {
        let expected: PartialShape = setup.attr("shape")?;
        Ok(Kernel::single(move |cx| {
            let actual = cx.input(0).shape();
            ensure!(expected.admits(actual), InvalidArgument, "shape {actual} is not the expected {expected}");
            Ok(cx.take_input(0))
        }))
    })
    .lowering_all(|cx| Ok(cx.items().to_vec()));

static BITCAST: Op = Op::new("Bitcast")
    .inputs(&["input: T"])
    .outputs(&["output: type"])
    .attrs(&[Attr::dtype("T", DTypes::NUMBER), Attr::dtype("type", DTypes::NUMBER)])
    .shape(|cx| Ok(vec![recut(cx.input(0), cx.dtype(0), cx.attr("type")?)?]))
    .kernel(|setup| {
        let dtype: DType = setup.attr("type")?;
        Ok(Kernel::single(move |cx| {
            let x = cx.take_input(0);
            if x.dtype().width() == dtype.width() {
                return x.bitcast(dtype);
            }
            let shape = super::ints::settled(&recut(&x.shape().into(), x.dtype(), dtype)?)?;
            Tensor::from_bytes(dtype, shape, x.as_bytes()?)
        }))
    })
    .lowering(|cx| Ok(cx.input(0).bitcast(cx.output_dtype(0))));

/// Narrower elements add a last dimension, and wider ones use it up.
fn recut(shape: &PartialShape, from: DType, to: DType) -> Result<PartialShape> {
    let (old, new) = (from.width().unwrap_or(1), to.width().unwrap_or(1));
    match shape.dims() {
        Some(dims) if old > new => inserted(dims, -1, (old / new).into()),
        Some(dims) if old < new => match dims.split_last() {
            Some((last, rest)) if last.may_equal(new / old) => Ok(rest.iter().copied().collect()),
            _ => bail!(InvalidArgument, "to view {from} as {to}, shape {shape} must end in {}", new / old),
        },
        _ => Ok(shape.clone()),
    }
}

/// The elements of `x` under another shape. One size may be -1, to be worked out from the others.
#[track_caller]
pub fn reshape<'g>(x: Output<'g>, shape: impl Operand<'g>) -> Output<'g> {
    x.apply(&RESHAPE).input(shape).output()
}

/// `x` with a dimension of size one at `axis` of the result.
#[track_caller]
pub fn expand_dims<'g>(x: Output<'g>, axis: impl Operand<'g>) -> Output<'g> {
    x.apply(&EXPAND_DIMS).input(axis).output()
}

/// `x` without the listed dimensions, which must have size one. An empty list removes all those of size one.
#[track_caller]
pub fn squeeze<'g>(x: Output<'g>, axes: &[i64]) -> Output<'g> {
    x.apply(&SQUEEZE).attr("squeeze_dims", axes).output()
}

/// `x`, now known to have this shape. A run in which it has another fails.
#[track_caller]
pub fn ensure_shape(x: Output<'_>, shape: impl Into<PartialShape>) -> Output<'_> {
    x.apply(&ENSURE_SHAPE).attr("shape", shape.into()).output()
}

/// The bits of `x` as another numeric type. A narrower type adds a last dimension, and a wider one uses it up.
#[track_caller]
pub fn bitcast(x: Output<'_>, dtype: DType) -> Output<'_> {
    x.apply(&BITCAST).attr("type", dtype).output()
}
