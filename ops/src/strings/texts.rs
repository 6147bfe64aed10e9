//! Making string tensors, and what the ops of this family share.

use crate::support::prelude::*;

/// The most bytes in one result, which is also the most that a TensorProto can carry.
const MOST_BYTES: usize = i32::MAX as usize;

/// An op from strings to strings of the same shape.
pub(super) const ELEMENTWISE: Op =
    Op::new("").inputs(&["input: string"]).outputs(&["output: string"]).shape(shapes::unchanged).no_gradient();

/// Refuses a result that is too long before it is made.
pub(super) fn check_length(bytes: usize) -> Result<()> {
    ensure!(bytes <= MOST_BYTES, ResourceExhausted, "the result would have more than {MOST_BYTES} bytes");
    Ok(())
}

/// New strings, written one after another into a buffer that they will share.
#[derive(Default)]
pub(crate) struct Texts {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Texts {
    /// A tensor whose element `index` is what `write` appends.
    pub fn tensor(shape: &Shape, mut write: impl FnMut(usize, &mut Texts) -> Result<()>) -> Result<Tensor> {
        let (mut result, mut texts) = (Tensor::for_overwrite(DType::String, shape)?, Texts::default());
        texts.ends.reserve_exact(result.len());
        for index in 0..result.len() {
            write(index, &mut texts)?;
            texts.ends.push(texts.bytes.len());
        }
        let (bytes, mut start) = (Bytes::from(texts.bytes), 0);
        for (cell, end) in result.as_mut_slice::<Bytes>()?.iter_mut().zip(texts.ends) {
            *cell = bytes.slice(std::mem::replace(&mut start, end)..end);
        }
        Ok(result)
    }

    /// A tensor with what `write` makes of each string of `x`.
    pub fn map(x: &Tensor, mut write: impl FnMut(&[u8], &mut Texts) -> Result<()>) -> Result<Tensor> {
        let cells = x.as_slice::<Bytes>()?;
        Texts::tensor(x.shape(), |index, out| write(&cells[index], out))
    }

    /// Appends to the current string, and returns the bytes appended.
    pub fn push(&mut self, piece: &[u8]) -> Result<&mut [u8]> {
        let start = self.reserve(piece.len())?;
        self.bytes.extend_from_slice(piece);
        Ok(&mut self.bytes[start..])
    }

    pub fn repeat(&mut self, byte: u8, count: usize) -> Result<()> {
        let start = self.reserve(count)?;
        self.bytes.resize(start + count, byte);
        Ok(())
    }

    pub fn join<'a>(&mut self, pieces: impl IntoIterator<Item = &'a Bytes>, separator: &[u8]) -> Result<()> {
        for (index, piece) in pieces.into_iter().enumerate() {
            if index > 0 {
                self.push(separator)?;
            }
            self.push(piece)?;
        }
        Ok(())
    }

    fn reserve(&mut self, more: usize) -> Result<usize> {
        check_length(self.bytes.len().saturating_add(more))?;
        self.bytes.try_reserve(more).map_err(|_| error!(ResourceExhausted, "not enough memory for the strings"))?;
        Ok(self.bytes.len())
    }
}

/// A tensor with what `convert` makes of each string of `x`.
pub(super) fn converted<T: Element>(x: &Tensor, mut convert: impl FnMut(&Bytes) -> Result<T>) -> Result<Tensor> {
    let mut result = Tensor::for_overwrite(T::DTYPE, x.shape())?;
    for (cell, text) in result.as_mut_slice::<T>()?.iter_mut().zip(x.as_slice()?) {
        *cell = convert(text)?;
    }
    Ok(result)
}

/// The value of a string scalar. `what` names it in the error.
pub(crate) fn text_of<'a>(tensor: &'a Tensor, what: &str) -> Result<&'a Bytes> {
    ensure!(tensor.rank() == 0, InvalidArgument, "{what} must be a scalar, but has shape {}", tensor.shape());
    Ok(&tensor.as_slice()?[0])
}

/// The start of a string, quoted for an error message.
pub(crate) fn shown(text: &[u8]) -> String {
    format!("{:?}{}", String::from_utf8_lossy(&text[..text.len().min(60)]), if text.len() > 60 { "..." } else { "" })
}

/// White space as C has it, which unlike Rust's includes the vertical tab.
pub(super) fn is_space(byte: &u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

pub(super) fn trim_start(text: &[u8]) -> &[u8] {
    &text[text.iter().take_while(|byte| is_space(byte)).count()..]
}

pub(super) fn trim(text: &[u8]) -> &[u8] {
    let text = trim_start(text);
    &text[..text.len() - text.iter().rev().take_while(|byte| is_space(byte)).count()]
}

/// Whether a byte is any but the first of a UTF-8 character.
pub(super) fn is_continuation(byte: &u8) -> bool {
    byte & 0xC0 == 0x80
}

/// The pieces of `text` between the first `most` occurrences of `separator`, which is not empty.
pub(super) fn pieces<'a>(text: &'a [u8], separator: &'a [u8], mut most: usize) -> impl Iterator<Item = &'a [u8]> {
    let mut rest = Some(text);
    std::iter::from_fn(move || {
        let text = rest.take()?;
        let is_separator = |window: &[u8]| window[0] == separator[0] && window == separator;
        let found = if most > 0 { text.windows(separator.len()).position(is_separator) } else { None };
        let Some(at) = found else { return Some(text) };
        (rest, most) = (Some(&text[at + separator.len()..]), most - 1);
        Some(&text[..at])
    })
}
