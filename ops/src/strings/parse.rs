//! Reading numbers from text.

use super::texts::{ELEMENTWISE, shown, trim};
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&TO_NUMBER];

static TO_NUMBER: Op = ELEMENTWISE
    .renamed("StringToNumber")
    .inputs(&["string_tensor: string"])
    .outputs(&["output: out_type"])
    .attrs(&[Attr::dtype_or(
        "out_type",
        DTypes::REAL.union(DTypes::INDEX).with(DType::U32).with(DType::U64),
        DType::F32,
    )])
    .kernel(|setup| {
        let dtype = setup.attr("out_type")?;
        Ok(Kernel::single(move |cx| parsed(cx.input(0), dtype, None)))
    });

/// The strings of `x` as values of `dtype`. With a `default`, which has one element, empty strings stand for it.
pub(crate) fn parsed(x: &Tensor, dtype: DType, default: Option<&Tensor>) -> Result<Tensor> {
    dispatch!([f32, f64, i32, i64, u32, u64, Bytes], dtype, T => {
        let default = default.map(Tensor::scalar::<T>).transpose()?;
        super::texts::converted(x, |text| {
            let value = default.as_ref().filter(|_| text.is_empty()).cloned().or_else(|| T::parse(text));
            value.ok_or_else(|| error!(InvalidArgument, "{} is not a valid {dtype}", shown(text)))
        })
    })
}

trait Parse: Sized {
    fn parse(text: &Bytes) -> Option<Self>;
}

impl Parse for Bytes {
    fn parse(text: &Bytes) -> Option<Bytes> {
        Some(text.clone())
    }
}

macro_rules! parse {
    ($($type:ty: $otherwise:expr),*) => {$(
        impl Parse for $type {
            fn parse(text: &Bytes) -> Option<$type> {
                let text = str::from_utf8(trim(text)).ok()?;
                text.parse().ok().or_else(|| $otherwise(text))
            }
        }
    )*};
}

parse!(i32: |_| None, i64: |_| None, u32: |_| None, u64: |_| None);
parse!(f64: hexadecimal, f32: |text| hexadecimal(text).map(|value| value as f32));

/// A float as C writes it in base sixteen, such as `-0x1.8p3`.
fn hexadecimal(text: &str) -> Option<f64> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let body = unsigned.strip_prefix("0x").or(unsigned.strip_prefix("0X"))?;
    let (digits, exponent) = body.split_once(['p', 'P']).unwrap_or((body, "0"));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let mut digits = whole.chars().chain(fraction.chars()).peekable();
    digits.peek()?;
    let mantissa = digits.try_fold(0.0, |value, digit| Some(value * 16.0 + f64::from(digit.to_digit(16)?)))?;
    let exponent = f64::from(exponent.parse::<i32>().ok()?) - 4.0 * fraction.len() as f64;
    // In two halves, so that the scale alone does not overflow or vanish.
    let half = (exponent / 2.0).floor();
    let size = if mantissa == 0.0 { 0.0 } else { mantissa * half.exp2() * (exponent - half).exp2() };
    Some(if text.starts_with('-') { -size } else { size })
}

/// Each string as a number of type `dtype`. White space around it is allowed, and anything else fails the run.
#[track_caller]
pub fn to_number(x: Output<'_>, dtype: DType) -> Output<'_> {
    x.apply(&TO_NUMBER).attr("out_type", dtype).output()
}
