//! Tensors as text.

use std::fmt::{self, Write};

use bytes::Bytes;

use crate::runtime::ResourceHandle;
use crate::{Complex, DType, Result, Tensor, Variant, dispatch};

/// A tensor with more elements than this shows only the edges of each dimension.
const MOST_SHOWN_WHOLE: usize = 1000;
const EDGE: usize = 3;
/// Deeper tensors are shown flat: their edges alone would fill screens.
const MOST_NESTED: usize = 6;
const MOST_STRING_BYTES: usize = 200;

/// Nested rows with aligned columns. A precision such as `{:.3}` applies to each float, and `{:#}` leaves nothing out.
impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let whole = f.alternate();
        if self.is_empty() {
            return f.write_str("[]");
        }
        let flat = [self.len()];
        let shape = if self.rank() > MOST_NESTED { &flat[..] } else { self.shape() };
        let mut layout = Layout {
            tensor: self,
            shape,
            precision: f.precision(),
            whole,
            elide: !whole && self.len() > MOST_SHOWN_WHOLE,
            width: 0,
            widest: 0,
        };
        if shape.len() > 1 && self.dtype() != DType::String {
            layout.write(&mut String::new(), 0, 0)?;
            layout.width = layout.widest;
        }
        layout.write(f, 0, 0)
    }
}

/// The type and shape, then the elements.
impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let gap = if self.rank() > 1 && !self.is_empty() { '\n' } else { ' ' };
        write!(f, "{}{}{gap}{self}", self.dtype(), self.shape())
    }
}

impl Tensor {
    /// At most `most` elements on one line, for messages.
    pub fn summary(&self, most: usize) -> String {
        let shown: Vec<_> = (0..self.len().min(most)).filter_map(|index| cell(self, index, None, false).ok()).collect();
        match (self.rank(), self.len() > most) {
            (0, false) => shown.concat(),
            (_, false) => format!("[{}]", shown.join(", ")),
            (_, true) => format!("[{}...]", shown.iter().map(|cell| format!("{cell}, ")).collect::<String>()),
        }
    }
}

struct Layout<'a> {
    tensor: &'a Tensor,
    shape: &'a [usize],
    precision: Option<usize>,
    whole: bool,
    elide: bool,
    width: usize,
    widest: usize,
}

impl Layout<'_> {
    /// Writes the `index`th block at depth `axis`.
    fn write(&mut self, out: &mut dyn Write, axis: usize, index: usize) -> fmt::Result {
        let Some(&size) = self.shape.get(axis) else {
            let text = cell(self.tensor, index, self.precision, self.whole).map_err(|_| fmt::Error)?;
            self.widest = self.widest.max(text.len());
            return write!(out, "{text:>0$}", self.width);
        };
        let gap = match self.shape.len() - axis - 1 {
            0 => ", ".to_owned(),
            inner => format!(",{}{}", "\n".repeat(inner.min(2)), " ".repeat(axis + 1)),
        };
        let hidden = if self.elide && size > 2 * EDGE { EDGE..size - EDGE } else { size..size };
        out.write_char('[')?;
        for at in (0..hidden.start).chain(hidden.end..size) {
            if at > 0 {
                out.write_str(&gap)?;
            }
            if at == hidden.end {
                write!(out, "...{gap}")?;
            }
            self.write(out, axis + 1, index * size + at)?;
        }
        out.write_char(']')
    }
}

fn cell(tensor: &Tensor, index: usize, precision: Option<usize>, whole: bool) -> Result<String> {
    Ok(match (tensor.dtype(), precision) {
        (DType::String, _) => quoted(&tensor.as_slice::<Bytes>()?[index], whole),
        (DType::Resource, _) => format!("{:?}", tensor.as_slice::<ResourceHandle>()?[index]),
        (DType::Variant, _) => format!("{:?}", tensor.as_slice::<Variant>()?[index]),
        (DType::Bool, _) => tensor.cells::<u8>()?[index].ne(&0).to_string(),
        (DType::C64, _) => complex(tensor.as_slice::<Complex<f32>>()?[index], precision),
        (DType::C128, _) => complex(tensor.as_slice::<Complex<f64>>()?[index], precision),
        (dtype, Some(digits)) => dispatch!(number, dtype, T => format!("{:.digits$}", tensor.as_slice::<T>()?[index])),
        (dtype, None) => dispatch!(number, dtype, T => format!("{:?}", tensor.as_slice::<T>()?[index])),
    })
}

fn complex<T: fmt::Debug>(Complex { re, im }: Complex<T>, precision: Option<usize>) -> String {
    match precision {
        Some(digits) => format!("{re:.digits$?}{im:+.digits$?}j"),
        None => format!("{re:?}{im:+?}j"),
    }
}

fn quoted(bytes: &[u8], whole: bool) -> String {
    let shown = if whole { bytes } else { &bytes[..bytes.len().min(MOST_STRING_BYTES)] };
    let mut text = String::from('"');
    for chunk in shown.utf8_chunks() {
        let valid = format!("{:?}", chunk.valid());
        text.push_str(&valid[1..valid.len() - 1]);
        text.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    text.push('"');
    if shown.len() < bytes.len() {
        text += &format!("... ({} bytes)", bytes.len());
    }
    text
}
