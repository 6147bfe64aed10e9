//! Changing the element type.

use half::slice::HalfFloatSliceExt;
use tensorweir_core::{bf16, f16};
use tensorweir_cpu::{Workers, for_each_chunk, map};

use super::{dispatch_working, working_dtype};
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&CAST];

const NOT_COMPLEX: DTypes =
    DTypes::NUMBER.union(DTypes::of(&[DType::Bool, DType::String, DType::Resource, DType::Variant]));

static CAST: Op = Op::new("Cast")
    .inputs(&["x: SrcT"])
    .outputs(&["y: DstT"])
    .attrs(&[Attr::dtype("SrcT", NOT_COMPLEX), Attr::dtype("DstT", NOT_COMPLEX), Attr::flag("Truncate", false)])
    .shape(shapes::unchanged)
    .known(|cx, _| match (cx.known(0), cx.attr("DstT")) {
        (Known::Ints(values), Ok(dtype)) if DTypes::INDEX.contains(dtype) => {
            let fits = |&value: &i64| dtype == DType::I64 || i32::try_from(value).is_ok();
            Known::Ints(values.iter().map(|value| value.filter(fits)).collect())
        }
        _ => Known::Nothing,
    })
    .kernel(|setup| {
        let (from, to): (DType, DType) = (setup.attr("SrcT")?, setup.attr("DstT")?);
        if from == to {
            return Ok(Kernel::single(|cx| Ok(cx.take_input(0))));
        }
        ensure!(from.width().is_some() && to.width().is_some(), Unimplemented, "cannot cast {from} to {to}");
        if setup.attr("Truncate")? && loses_digits(from, to) {
            return Ok(Kernel::single(move |cx| truncated(&workers(cx), cx.input(0), to)));
        }
        Ok(Kernel::single(move |cx| converted(&workers(cx), cx.input(0), to)))
    })
    .lowering(|cx| {
        let (x, to) = (cx.input(0), cx.output_dtype(0));
        let is_truncated = cx.attr("Truncate")? && loses_digits(x.dtype(), to);
        Ok(lower_converted(if is_truncated { lower_truncated(x, to)? } else { x }, to))
    })
    .gradient(|cx| Ok(vec![cast(cx.upstream(0), cx.input(0).dtype()).into()]));

fn loses_digits(from: DType, to: DType) -> bool {
    from.is_float() && to.is_float() && to.width() < from.width()
}

/// [`converted`] in a program. A float saturates at the limits of the working type, and wraps from there.
pub(crate) fn lower_converted(x: hlo::Value<'_>, dtype: DType) -> hlo::Value<'_> {
    if x.dtype() == dtype { x } else { x.convert(working_dtype(dtype)).convert(dtype) }
}

fn lower_truncated(x: hlo::Value<'_>, to: DType) -> Result<hlo::Value<'_>> {
    let digits = |dtype| -> Result<u32> { Ok(dispatch!(float, dtype, T => T::MANTISSA_DIGITS)) };
    let bits = x.bitcast(if x.dtype() == DType::F64 { DType::I64 } else { DType::I32 });
    let kept = -1_i64 << (digits(x.dtype())? - digits(to)?);
    Ok(x.ne(x).select(x, (bits & kept).bitcast(x.dtype())))
}

/// `x` as `dtype`, by the rules of [`cast`]. It costs nothing if the type is the same.
#[inline]
pub(crate) fn converted(workers: &dyn Workers, x: &Tensor, dtype: DType) -> Result<Tensor> {
    if x.dtype() == dtype { Ok(x.clone()) } else { convert(workers, x, dtype) }
}

/// Rare pairs go by way of working types, so that few loops are compiled.
#[allow(clippy::unnecessary_cast)]
fn convert(workers: &dyn Workers, x: &Tensor, to: DType) -> Result<Tensor> {
    let from = x.dtype();
    let by_way_of = |middle| converted(workers, &convert(workers, x, middle)?, to);
    match (from, to) {
        (DType::F16, DType::F32) => in_chunks::<f16, f32>(workers, x, |x, y| x.convert_to_f32_slice(y)),
        (DType::F32, DType::F16) => in_chunks::<f32, f16>(workers, x, |x, y| y.convert_from_f32_slice(x)),
        (DType::BF16, DType::F32) => mapped(workers, x, bf16::to_f32),
        (DType::F32, DType::BF16) => mapped(workers, x, bf16::from_f32),
        (DType::U8, DType::F32) => mapped::<u8, _>(workers, x, f32::from),
        (DType::Bool, DType::F32) => mapped::<bool, _>(workers, x, f32::from),
        (DType::Bool, DType::I32) => mapped::<bool, _>(workers, x, i32::from),
        (DType::Bool, _) => by_way_of(DType::I32),
        (DType::U32, DType::I64) => mapped::<u32, _>(workers, x, i64::from),
        (DType::I64, DType::U32) => mapped(workers, x, |x: i64| x as u32),
        (DType::I8 | DType::I16 | DType::U8 | DType::U16, DType::I32) => {
            dispatch!([i8, i16, u8, u16], from, T => mapped::<T, _>(workers, x, i32::from))
        }
        (DType::I32, DType::I8 | DType::I16 | DType::U8 | DType::U16) => {
            dispatch!([i8, i16, u8, u16], to, T => mapped(workers, x, |x: i32| x as T))
        }
        _ if working_dtype(from) != from => by_way_of(working_dtype(from)),
        _ if working_dtype(to) != to => by_way_of(working_dtype(to)),
        (_, DType::Bool) => dispatch_working!(number, from, T => mapped(workers, x, |x: T| x != 0 as T)),
        _ => {
            dispatch_working!(number, from, T => dispatch_working!(number, to, U => mapped(workers, x, |x: T| x as U)))
        }
    }
}

pub(super) fn mapped<A: Element + Copy, B: Element>(
    workers: &dyn Workers,
    x: &Tensor,
    f: impl Fn(A) -> B + Sync,
) -> Result<Tensor> {
    let values = x.as_slice()?;
    Tensor::build(x.shape(), |cells| map(workers, 1, values, cells, f))
}

fn in_chunks<A: Element, B: Element>(workers: &dyn Workers, x: &Tensor, f: fn(&[A], &mut [B])) -> Result<Tensor> {
    let values = x.as_slice()?;
    Tensor::build(x.shape(), |cells| for_each_chunk(workers, x.len(), 2, cells, |at, cells| f(&values[at], cells)))
}

/// Drops the digits that the narrower float has no room for, instead of rounding them.
fn truncated(workers: &dyn Workers, x: &Tensor, to: DType) -> Result<Tensor> {
    let digits = dispatch!(float, to, T => T::MANTISSA_DIGITS);
    let kept = u64::MAX << (f64::MANTISSA_DIGITS - digits);
    let cut = |x: f64| if x.is_nan() { x } else { f64::from_bits(x.to_bits() & kept) };
    converted(workers, &mapped(workers, &converted(workers, x, DType::F64)?, cut)?, to)
}

/// `x` as another type of number or boolean.
///
/// Floats round to the nearest float and toward zero to an integer, integers wrap, and all but zero is `true`.
#[track_caller]
pub fn cast(x: Output<'_>, dtype: DType) -> Output<'_> {
    if x.dtype() == dtype { x } else { x.apply(&CAST).attr("DstT", dtype).output() }
}
