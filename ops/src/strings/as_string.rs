//! Writing each element of a tensor as text.

use super::printf::{HIGHEST_PRECISION, Notation};
use super::texts::{ELEMENTWISE, Texts, check_length};
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&AS_STRING];

static AS_STRING: Op = ELEMENTWISE
    .renamed("AsString")
    .inputs(&["input: T"])
    .attrs(&[
        Attr::dtype("T", DTypes::NUMBER.with(DType::Bool).with(DType::String)),
        Attr::int_or("precision", -1),
        Attr::flag("scientific", false),
        Attr::flag("shortest", false),
        Attr::int_or("width", -1),
        Attr::choice_or("fill", &["", " ", "+", "-", "0", "#"], ""),
    ])
    .kernel(|setup| {
        let format = Format::of(setup)?;
        Ok(Kernel::single(move |cx| format.apply(cx.input(0))))
    });

/// A conversion of C's `printf`.
struct Format {
    notation: Notation,
    precision: usize,
    width: usize,
    flag: Option<u8>,
}

impl Format {
    fn of(setup: &KernelSetup<'_>) -> Result<Format> {
        let (dtype, count): (DType, _) = (setup.attr("T")?, |name| setup.attr::<usize>(name).ok());
        let notation = match (setup.attr("scientific")?, setup.attr("shortest")?) {
            (true, true) => bail!(InvalidArgument, "the notation cannot be both scientific and shortest"),
            (true, _) => Notation::Scientific,
            (_, true) => Notation::Shortest,
            _ => Notation::Fixed,
        };
        let is_plain = notation == Notation::Fixed && count("precision").is_none();
        ensure!(is_plain || dtype.is_float(), InvalidArgument, "{dtype} has no precision or notation to choose");
        let precision = count("precision").unwrap_or(6);
        ensure!(precision <= HIGHEST_PRECISION, Unimplemented, "precision {precision} is above {HIGHEST_PRECISION}");
        let flag = setup.attr::<Bytes>("fill")?.first().copied();
        Ok(Format { notation, precision, width: count("width").unwrap_or(0), flag })
    }

    fn apply(&self, x: &Tensor) -> Result<Tensor> {
        check_length(self.width.saturating_mul(x.len()))?;
        match x.dtype() {
            DType::String => Texts::map(x, |text, out| self.pad(b"", text, false, out)),
            DType::Bool => {
                let cells = x.as_slice::<bool>()?;
                Texts::tensor(x.shape(), |at, out| out.push(if cells[at] { b"true" } else { b"false" }).map(drop))
            }
            dtype if dtype.is_float() => {
                let wide = floats(x)?;
                Texts::tensor(x.shape(), |at, out| {
                    let digits = self.notation.magnitude(wide[at], self.precision, self.flag == Some(b'#'));
                    self.pad(self.sign(wide[at].is_sign_negative()), digits.as_bytes(), wide[at].is_finite(), out)
                })
            }
            dtype => {
                let (wide, is_signed) = (x.to_i64s()?, DTypes::SIGNED.contains(dtype));
                Texts::tensor(x.shape(), |at, out| {
                    let (sign, size) = if is_signed {
                        (self.sign(wide[at] < 0), wide[at].unsigned_abs())
                    } else {
                        (&[][..], wide[at] as u64)
                    };
                    self.pad(sign, size.to_string().as_bytes(), true, out)
                })
            }
        }
    }

    fn sign(&self, is_negative: bool) -> &'static [u8] {
        match self.flag {
            _ if is_negative => b"-",
            Some(b'+') => b"+",
            Some(b' ') => b" ",
            _ => b"",
        }
    }

    fn pad(&self, sign: &[u8], body: &[u8], is_number: bool, out: &mut Texts) -> Result<()> {
        let room = self.width.saturating_sub(sign.len() + body.len());
        let [before, zeros, after] = match self.flag {
            Some(b'-') => [0, 0, room],
            Some(b'0') if is_number => [0, room, 0],
            _ => [room, 0, 0],
        };
        out.repeat(b' ', before)?;
        out.push(sign)?;
        out.repeat(b'0', zeros)?;
        out.push(body)?;
        out.repeat(b' ', after)
    }
}

/// The elements of a tensor of any floating-point type.
#[allow(clippy::useless_conversion)]
pub(super) fn floats(x: &Tensor) -> Result<Vec<f64>> {
    dispatch!(float, x.dtype(), T => Ok(x.as_slice::<T>()?.iter().map(|&value| value.into()).collect()))
}

/// The options of [`as_string_with`].
#[derive(Clone, Copy, Debug, Default)]
pub struct NumberFormat {
    notation: Notation,
    precision: Option<usize>,
    width: usize,
    pads_with_zeros: bool,
}

impl NumberFormat {
    /// How floats are written.
    #[must_use]
    pub fn notation(self, notation: Notation) -> NumberFormat {
        NumberFormat { notation, ..self }
    }

    /// The digits after the point, or for [`Notation::Shortest`] the significant ones. The default is six.
    #[must_use]
    pub fn precision(self, digits: usize) -> NumberFormat {
        NumberFormat { precision: Some(digits), ..self }
    }

    /// The least length, reached with spaces on the left.
    #[must_use]
    pub fn width(self, width: usize) -> NumberFormat {
        NumberFormat { width, ..self }
    }

    /// Reaches the width with zeros instead.
    #[must_use]
    pub fn zero_padded(self) -> NumberFormat {
        NumberFormat { pads_with_zeros: true, ..self }
    }
}

/// Each number or boolean as text. Floats get six decimals.
#[track_caller]
pub fn as_string(x: Output<'_>) -> Output<'_> {
    x.apply(&AS_STRING).output()
}

/// Like [`as_string`], in another format.
#[track_caller]
pub fn as_string_with(x: Output<'_>, format: NumberFormat) -> Output<'_> {
    x.apply(&AS_STRING)
        .attr("precision", format.precision.map_or(-1, |digits| digits as i64))
        .attr("scientific", format.notation == Notation::Scientific)
        .attr("shortest", format.notation == Notation::Shortest)
        .attr("width", format.width)
        .attr("fill", if format.pads_with_zeros { "0" } else { "" })
        .output()
}
