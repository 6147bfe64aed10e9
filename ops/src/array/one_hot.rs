//! Turning indices into indicator vectors.

use super::fill::{filled, filler};
use super::ints::{ANY_T, ints, settled};
use super::reshape::inserted;
use super::rows::{product, wide_indices};
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&ONE_HOT];

static ONE_HOT: Op = Op::new("OneHot")
    .inputs(&["indices: TI", "depth: int32", "on_value: T", "off_value: T"])
    .outputs(&["output: T"])
    .attrs(&[
        Attr::int_or("axis", -1).at_least(-1),
        ANY_T,
        Attr::dtype_or("TI", DTypes::INDEX.with(DType::U8).with(DType::I8), DType::I64),
    ])
    .shape(|cx| Ok(vec![one_hot_shape(cx.input(0), cx.attr("axis")?, cx.int(1))?]))
    .kernel(|setup| {
        let axis = setup.attr("axis")?;
        Ok(Kernel::single(move |cx| indicate(cx, axis)))
    })
    .lowering(|cx| {
        ensure!(cx.shape(2).rank() == 0, InvalidArgument, "on_value must be a scalar, but has shape {}", cx.shape(2));
        let shape = settled(&one_hot_shape(&cx.shape(0).into(), cx.attr("axis")?, Some(cx.int(1)?))?)?;
        let (axis, indices) = (axis_index(cx.attr("axis")?, shape.rank())?, wide_indices(cx.input(0)));
        Ok(cx
            .builder()
            .iota(indices.dtype(), shape, axis)
            .eq(indices.expand_dims(axis))
            .select(cx.input(2), filler(cx.input(3))?))
    })
    .no_gradient();

fn one_hot_shape(indices: &PartialShape, axis: i64, depth: Option<i64>) -> Result<PartialShape> {
    if let Some(depth @ ..0) = depth {
        bail!(InvalidArgument, "depth {depth} is negative");
    }
    let depth = depth.map_or(Dim::UNKNOWN, Dim::from_signed);
    indices.dims().map_or(Ok(PartialShape::UNKNOWN), |dims| inserted(dims, axis, depth))
}

fn indicate(cx: &KernelContext<'_>, axis: i64) -> Result<Tensor> {
    let (indices, on) = (cx.input(0), cx.input(2));
    ensure!(on.rank() == 0, InvalidArgument, "on_value must be a scalar, but has shape {}", on.shape());
    let shape = settled(&one_hot_shape(&indices.shape().into(), axis, Some(int_of(cx.input(1), "depth")?))?)?;
    let mut result = filled(&workers(cx), shape, cx.input(3))?;
    let axis = axis_index(axis, result.rank())?;
    let (depth, width) = (result.shape()[axis], product(&indices.shape()[axis..]));
    if result.is_empty() {
        return Ok(result);
    }
    let indices = ints(indices)?;
    dispatch_cells!(on.dtype(), T => {
        let on = &on.cells::<T>()?[0];
        for (block, indices) in result.cells_mut::<T>()?.chunks_exact_mut(depth * width).zip(indices.chunks(width)) {
            for (column, &index) in indices.iter().enumerate().filter(|&(_, &index)| (index as usize) < depth) {
                block[index as usize * width + column].clone_from(on);
            }
        }
    });
    Ok(result)
}

/// The options of [`one_hot_with`].
#[derive(Clone, Debug)]
pub struct OneHotOptions {
    on: Tensor,
    off: Tensor,
    axis: i64,
}

impl Default for OneHotOptions {
    fn default() -> OneHotOptions {
        OneHotOptions { on: 1.0_f32.into(), off: 0.0_f32.into(), axis: -1 }
    }
}

impl OneHotOptions {
    /// The values at the index and elsewhere, which also give the type of the result.
    #[must_use]
    pub fn values<T: Into<Tensor>>(self, on: T, off: T) -> OneHotOptions {
        OneHotOptions { on: on.into(), off: off.into(), ..self }
    }

    /// The position of the new dimension in the result. The default, -1, is the last.
    #[must_use]
    pub fn axis(self, axis: i64) -> OneHotOptions {
        OneHotOptions { axis, ..self }
    }
}

/// For each index, a `float32` vector of length `depth` that is one there and zero elsewhere.
/// An index outside `0..depth` gives all zeros.
#[track_caller]
pub fn one_hot<'g>(indices: Output<'g>, depth: impl Operand<'g>) -> Output<'g> {
    one_hot_with(indices, depth, OneHotOptions::default())
}

/// Like [`one_hot`], with other values or along another axis.
#[track_caller]
pub fn one_hot_with<'g>(indices: Output<'g>, depth: impl Operand<'g>, options: OneHotOptions) -> Output<'g> {
    indices.apply(&ONE_HOT).input(depth).input(options.on).input(options.off).attr("axis", options.axis).output()
}
