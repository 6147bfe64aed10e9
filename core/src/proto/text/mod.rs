//! The text form of protocol buffers, converted to and from the binary form by tables of fields.

mod census;
mod parse;
mod print;
mod schemas;
#[cfg(test)]
mod tests;
mod tokens;

use std::borrow::Cow;

pub use census::check_limits;
pub use parse::{first_field_names, to_binary};
pub use print::print;
pub use schemas::{CHECKPOINT_STATE, GRAPH_DEF, META_GRAPH_DEF, PROJECTOR_CONFIG, SAVED_MODEL};

/// How deeply messages may nest whatever the limit says, since the binary decoder refuses more.
const MAX_DEPTH: usize = 100;

/// The fields of one kind of message.
pub struct Schema(&'static [Field]);

struct Field {
    name: &'static str,
    number: u32,
    kind: Kind,
    repeated: bool,
}

#[derive(Clone, Copy)]
enum Kind {
    Bool,
    Int32,
    Int64,
    Uint32,
    Uint64,
    Float,
    Double,
    Bytes,
    /// Names by number.
    Enum(&'static [&'static str]),
    DataType,
    Message(&'static Schema),
}

impl Schema {
    /// Whether the message has a field called `name`.
    pub fn has_field(&self, name: &str) -> bool {
        self.0.iter().any(|field| field.name == name)
    }
}

/// The bytes as UTF-8 without a byte-order mark, if they are text. Every binary message of ours has control characters
/// among its tags.
pub fn as_text(bytes: &[u8]) -> Option<Cow<'_, [u8]>> {
    let from_utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = rest.chunks_exact(2).map(|pair| unit([pair[0], pair[1]])).collect();
        Cow::Owned(String::from_utf16_lossy(&units).into_bytes())
    };
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => from_utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => from_utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => Cow::Borrowed(rest),
    };
    // Only a binary message that starts like a line feed can put off its first control character for long.
    let telling = if text.starts_with(b"\n") { &text[..] } else { &text[..text.len().min(64)] };
    telling.iter().all(|byte| !matches!(byte, 0..=8 | 14..=31)).then_some(text)
}
