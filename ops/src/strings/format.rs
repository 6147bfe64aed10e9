//! Putting summaries of whole tensors into a template.

use super::as_string::floats;
use super::printf::Notation;
use super::texts::{Texts, pieces};
use crate::array::rows::product;
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&FORMAT];

static FORMAT: Op = Op::new("StringFormat")
    .inputs(&["inputs: T"])
    .outputs(&["output: string"])
    .attrs(&[
        Attr::dtypes("T", DTypes::NUMBER.with(DType::Bool).with(DType::String)),
        Attr::string_or("template", "%s"),
        Attr::string_or("placeholder", "%s"),
        Attr::int_or("summarize", 3),
    ])
    .shape(shapes::scalars)
    .kernel(|setup| {
        let (template, placeholder): (Bytes, Bytes) = (setup.attr("template")?, setup.attr("placeholder")?);
        ensure!(!placeholder.is_empty(), InvalidArgument, "the placeholder must not be empty");
        let parts: Vec<_> = pieces(&template, &placeholder, usize::MAX).map(|part| template.slice_ref(part)).collect();
        let (places, count) = (parts.len() - 1, setup.attr::<Vec<DType>>("T")?.len());
        ensure!(places == count, InvalidArgument, "the template has {places} placeholders for {count} tensors");
        let at_ends = setup.attr("summarize").unwrap_or(usize::MAX);
        Ok(Kernel::single(move |cx| {
            Texts::tensor(&Shape::SCALAR, |_, out| {
                for (part, x) in parts.iter().zip(cx.inputs()) {
                    out.push(part)?;
                    Summary { x, at_ends: at_ends.min(x.len()) }.write(0, 0, out)?;
                }
                out.push(&parts[places]).map(drop)
            })
        }))
    })
    .no_gradient();

/// A tensor in nested brackets, with only so many items at either end of each dimension.
struct Summary<'a> {
    x: &'a Tensor,
    at_ends: usize,
}

impl Summary<'_> {
    fn write(&self, axis: usize, first: usize, out: &mut Texts) -> Result<()> {
        let Some(&size) = self.x.shape().get(axis) else { return self.write_element(first, out) };
        let (stride, inner) = (product(&self.x.shape()[axis + 1..]), self.x.rank() - axis - 1);
        let gap = if inner == 0 { " ".into() } else { "\n".repeat(inner) + &" ".repeat(axis + 1) };
        let (head, tail) = (self.at_ends.min(size), self.at_ends.max(size.saturating_sub(self.at_ends)));
        let items =
            (0..head).map(Some).chain((head < tail && tail <= size).then_some(None)).chain((tail..size).map(Some));
        out.push(b"[")?;
        for item in items {
            if item != Some(0) {
                out.push(gap.as_bytes())?;
            }
            match item {
                Some(index) => self.write(axis + 1, first + index * stride, out)?,
                None => drop(out.push(b"...")?),
            }
        }
        out.push(b"]").map(drop)
    }

    fn write_element(&self, index: usize, out: &mut Texts) -> Result<()> {
        let cell = self.x.clone().reshape([self.x.len()])?.rows(index..index + 1)?;
        let text = match cell.dtype() {
            DType::String => return write_quoted(&cell.scalar::<Bytes>()?, out),
            DType::Bool => u8::from(cell.scalar::<bool>()?).to_string(),
            dtype if dtype.is_float() => exact(floats(&cell)?[0], dtype),
            dtype => dispatch!(integer, dtype, T => cell.scalar::<T>()?.to_string()),
        };
        out.push(text.as_bytes()).map(drop)
    }
}

/// The usual number of digits for the type if they give the value back, and otherwise as many as always do.
fn exact(value: f64, dtype: DType) -> String {
    let digits = |precision| Notation::Shortest.magnitude(value, precision, false);
    let text = if dtype == DType::F64 {
        Some(digits(15)).filter(|text| text.parse() == Ok(value.abs())).unwrap_or_else(|| digits(17))
    } else {
        Some(digits(6)).filter(|text| text.parse() == Ok(value.abs() as f32)).unwrap_or_else(|| digits(9))
    };
    if value.is_sign_negative() { format!("-{text}") } else { text }
}

fn write_quoted(text: &[u8], out: &mut Texts) -> Result<()> {
    out.push(b"\"")?;
    for &byte in text {
        match byte {
            b'\n' | b'\r' | b'\t' | b'"' | b'\'' | b'\\' => out.push(byte.escape_ascii().to_string().as_bytes())?,
            ..0x20 | 0x7F => out.push(format!("\\{byte:03o}").as_bytes())?,
            _ => out.push(&[byte])?,
        };
    }
    out.push(b"\"").map(drop)
}

/// One string: `template` with each `{}` replaced by a tensor, of which three items show at either end of a dimension.
#[track_caller]
pub fn format<'g>(graph: &'g Graph, template: &str, values: &[Output<'g>]) -> Output<'g> {
    graph.node(&FORMAT).inputs(values.iter().copied()).attr("template", template).attr("placeholder", "{}").output()
}
