//! Ops that measure, trim, recase and cut single strings.

use std::ops::Range;

use super::texts::{ELEMENTWISE, Texts, converted, is_continuation, shown, trim};
use crate::array::ints::ints;
use crate::array::view::View;
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&LENGTH, &STRIP, &LOWER, &UPPER, &SUBSTR];

const UNIT: Attr = Attr::choice_or("unit", &["BYTE", "UTF8_CHAR"], "BYTE");

/// What a string is taken to be made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Unit {
    /// Bytes, of which only the ASCII letters have a case.
    Byte,
    /// The Unicode code points of UTF-8 text.
    Char,
}

impl Unit {
    fn of(setup: &KernelSetup<'_>) -> Result<Unit> {
        Ok(if setup.attr::<String>("unit")? == "BYTE" { Unit::Byte } else { Unit::Char })
    }

    fn name(self) -> &'static str {
        if self == Unit::Byte { "BYTE" } else { "UTF8_CHAR" }
    }

    fn encoding(self) -> &'static str {
        if self == Unit::Byte { "" } else { "utf-8" }
    }

    fn count(self, text: &[u8]) -> usize {
        if self == Unit::Byte { text.len() } else { text.iter().filter(|byte| !is_continuation(byte)).count() }
    }

    /// The number of bytes in the first `count` units, or in all if there are fewer.
    fn offset(self, text: &[u8], count: usize) -> usize {
        if self == Unit::Byte || count == 0 {
            return count.min(text.len());
        }
        (0..text.len()).filter(|&at| !is_continuation(&text[at])).nth(count).unwrap_or(text.len())
    }

    fn span(self, text: &[u8], position: i64, length: i64) -> Result<Range<usize>> {
        let (count, distance) = (self.count(text), position.unsigned_abs() as usize);
        ensure!(distance <= count, InvalidArgument, "pos {position} is out of range for {}", shown(text));
        let start = self.offset(text, if position < 0 { count - distance } else { distance });
        // In TensorFlow a negative length takes all the remaining bytes, but no characters.
        let length = usize::try_from(length).unwrap_or(if self == Unit::Byte { usize::MAX } else { 0 });
        Ok(start..start + self.offset(&text[start..], length))
    }
}

static LENGTH: Op = ELEMENTWISE.renamed("StringLength").outputs(&["output: int32"]).attrs(&[UNIT]).kernel(|setup| {
    let unit = Unit::of(setup)?;
    Ok(Kernel::single(move |cx| converted(cx.input(0), |text| Ok(unit.count(text) as i32))))
});

static STRIP: Op = ELEMENTWISE
    .renamed("StringStrip")
    .kernel(|_| Ok(Kernel::single(|cx| converted(cx.input(0), |text| Ok(text.slice_ref(trim(text)))))));

static LOWER: Op = ELEMENTWISE
    .renamed("StringLower")
    .attrs(&[Attr::choice_or("encoding", &["", "utf-8"], "")])
    .kernel(|setup| recasing(setup, <[u8]>::make_ascii_lowercase, str::to_lowercase));

static UPPER: Op =
    LOWER.renamed("StringUpper").kernel(|setup| recasing(setup, <[u8]>::make_ascii_uppercase, str::to_uppercase));

fn recasing(setup: &KernelSetup<'_>, ascii: fn(&mut [u8]), unicode: fn(&str) -> String) -> Result<Kernel> {
    let is_ascii = setup.attr::<String>("encoding")?.is_empty();
    Ok(Kernel::single(move |cx| {
        Texts::map(cx.input(0), |text, out| {
            if is_ascii || text.is_ascii() {
                return out.push(text).map(ascii);
            }
            out.push(unicode(&String::from_utf8_lossy(text)).as_bytes()).map(drop)
        })
    }))
}

static SUBSTR: Op = ELEMENTWISE
    .renamed("Substr")
    .inputs(&["input: string", "pos: T", "len: T"])
    .attrs(&[Attr::dtype("T", DTypes::INDEX), UNIT])
    .shape(|cx| Ok(vec![cx.input(0).broadcast(&cx.input(1).merge(cx.input(2))?)?]))
    .kernel(|setup| {
        let unit = Unit::of(setup)?;
        Ok(Kernel::single(move |cx| {
            let (starts, lengths) = (cx.input(1).shape(), cx.input(2).shape());
            ensure!(starts == lengths, InvalidArgument, "pos has shape {starts}, but len has {lengths}");
            let shape = cx.input(0).shape().broadcast(starts)?;
            let spread = |x: &Tensor| View::broadcast(x.shape(), &shape)?.read(&workers(cx), x, shape.clone());
            let (mut result, starts, lengths) = (spread(cx.input(0))?, spread(cx.input(1))?, spread(cx.input(2))?);
            let spans = ints(&starts)?.into_iter().zip(ints(&lengths)?);
            for (text, (start, length)) in result.as_mut_slice::<Bytes>()?.iter_mut().zip(spans) {
                *text = text.slice(unit.span(text, start, length)?);
            }
            Ok(result)
        }))
    });

/// The length of each string, as `int32`.
#[track_caller]
pub fn length(x: Output<'_>, unit: Unit) -> Output<'_> {
    x.apply(&LENGTH).attr("unit", unit.name()).output()
}

/// Each string without the ASCII white space at its ends.
#[track_caller]
pub fn strip(x: Output<'_>) -> Output<'_> {
    x.apply(&STRIP).output()
}

/// Each string in lower case.
#[track_caller]
pub fn lower(x: Output<'_>, unit: Unit) -> Output<'_> {
    x.apply(&LOWER).attr("encoding", unit.encoding()).output()
}

/// Each string in upper case.
#[track_caller]
pub fn upper(x: Output<'_>, unit: Unit) -> Output<'_> {
    x.apply(&UPPER).attr("encoding", unit.encoding()).output()
}

/// Up to `length` units of each string from `position`, which counts from the end if negative. They broadcast.
#[track_caller]
pub fn substr<'g>(x: Output<'g>, position: impl Operand<'g>, length: impl Operand<'g>, unit: Unit) -> Output<'g> {
    x.apply(&SUBSTR).input(position).input(length).attr("unit", unit.name()).output()
}
