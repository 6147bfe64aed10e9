//! From text to the binary form.

use std::ops::RangeInclusive;
use std::ptr;

use prost::encoding::{self, WireType, encode_key, encode_varint};

use super::schemas::{ANY, data_type_number, packed_in_any};
use super::tokens::Tokens;
use super::{Field, Kind, MAX_DEPTH, Schema};
use crate::Result;
use crate::wording::suggestion;

/// Stands for a message of which nothing is kept.
static UNKNOWN: Schema = Schema(&[]);

/// The binary form of a message in UTF-8 text. Errors start with the line and column.
pub fn to_binary(text: &[u8], schema: &Schema) -> Result<Vec<u8>> {
    let mut parser = Parser { tokens: Tokens::new(text), depth: 0 };
    let (mut binary, mut seen) = (Vec::new(), 0);
    while parser.tokens.peek().is_some() {
        parser.field(schema, &mut seen, &mut binary)?;
    }
    Ok(binary)
}

/// The names of the outermost fields, as far as the text can be read. Each is given before its value is looked at.
pub fn first_field_names(text: &[u8]) -> impl Iterator<Item = &str> {
    let (mut parser, mut started) = (Parser { tokens: Tokens::new(text), depth: 0 }, false);
    std::iter::from_fn(move || {
        if std::mem::replace(&mut started, true) {
            parser.values(None, &mut Vec::new()).ok()?;
        }
        parser.tokens.word().filter(|_| matches!(parser.tokens.peek(), Some(b':' | b'{' | b'<' | b'[')))
    })
}

struct Parser<'a> {
    tokens: Tokens<'a>,
    depth: usize,
}

impl Parser<'_> {
    /// One name with its values. `seen` has a bit for the number of each field that the message has had.
    fn field(&mut self, schema: &Schema, seen: &mut u64, binary: &mut Vec<u8>) -> Result<()> {
        let start = self.tokens.position();
        if self.tokens.eat(b"[").is_some() {
            return self.extension(schema, binary);
        }
        let name = self.tokens.word().ok_or_else(|| self.tokens.expected("the name of a field"))?;
        let field = schema.0.iter().find(|field| field.name == name);
        if let Some(field) = field {
            if !field.repeated && *seen & 1 << field.number != 0 {
                return Err(self.tokens.error_at(start, format_args!("{name:?} is given twice")));
            }
            *seen |= 1 << field.number;
        } else {
            // A field from a newer TensorFlow can be done without, but skipping a slip would change the graph.
            let hint = suggestion(name, schema.0.iter().map(|field| field.name));
            if !hint.is_empty() {
                return Err(self.tokens.error_at(start, format_args!("there is no field {name:?} here{hint}")));
            }
        }
        self.values(field, binary)
    }

    /// What follows a field's name. The values of an unknown field are dropped.
    fn values(&mut self, field: Option<&Field>, binary: &mut Vec<u8>) -> Result<()> {
        self.tokens.eat(b":");
        if field.is_none_or(|field| field.repeated) && self.tokens.eat(b"[").is_some() {
            while self.tokens.eat(b"]").is_none() {
                self.value(field, binary)?;
                if self.tokens.eat(b",").is_none() && self.tokens.peek() != Some(b']') {
                    return Err(self.tokens.expected("',' or ']'"));
                }
            }
        } else {
            self.value(field, binary)?;
        }
        self.tokens.eat(b",;");
        Ok(())
    }

    /// A field named in brackets: the content of an `Any`, or an extension, which is dropped.
    fn extension(&mut self, schema: &Schema, binary: &mut Vec<u8>) -> Result<()> {
        let type_url = self.tokens.bracketed_name()?;
        if !ptr::eq(schema, &ANY) {
            return self.values(None, binary);
        }
        encoding::string::encode(1, &type_url, binary);
        let kind = Kind::Message(packed_in_any(&type_url).unwrap_or(&UNKNOWN));
        self.values(Some(&Field { name: "value", number: 2, kind, repeated: false }), binary)
    }

    fn value(&mut self, field: Option<&Field>, binary: &mut Vec<u8>) -> Result<()> {
        let Some(field) = field else { return self.skip_value() };
        match field.kind {
            Kind::Message(schema) => encoding::bytes::encode(field.number, &self.block(schema)?, binary),
            Kind::Bytes if self.tokens.at_string() => {
                encoding::bytes::encode(field.number, &self.tokens.string()?, binary);
            }
            Kind::Bytes => return Err(self.tokens.expected(format_args!("a quoted string for {:?}", field.name))),
            kind => {
                let start = self.tokens.position();
                let negative = self.tokens.eat(b"-").is_some();
                let wanted = || format!("{} for {:?}", description(kind), field.name);
                let word = self.tokens.word().ok_or_else(|| self.tokens.expected(wanted()))?;
                encode_word(field, negative, word, binary).ok_or_else(|| {
                    let sign = if negative { "-" } else { "" };
                    self.tokens.error_at(start, format_args!("expected {}, found {sign}{word:.40}", wanted()))
                })?;
            }
        }
        Ok(())
    }

    fn skip_value(&mut self) -> Result<()> {
        if self.tokens.at_string() {
            self.tokens.string().map(drop)
        } else if matches!(self.tokens.peek(), Some(b'{' | b'<')) {
            self.block(&UNKNOWN).map(drop)
        } else {
            self.tokens.eat(b"-");
            self.tokens.word().map(drop).ok_or_else(|| self.tokens.expected("a value"))
        }
    }

    fn block(&mut self, schema: &Schema) -> Result<Vec<u8>> {
        let start = self.tokens.position();
        let opening = self.tokens.eat(b"{<").ok_or_else(|| self.tokens.expected("'{'"))?;
        if self.depth == MAX_DEPTH {
            return Err(self.tokens.error_at(
                start,
                format_args!("blocks are nested more than {MAX_DEPTH} deep, the most that can be read"),
            ));
        }
        self.depth += 1;
        let (mut binary, mut seen) = (Vec::new(), 0);
        while self.tokens.eat(if opening == b'{' { b"}" } else { b">" }).is_none() {
            if self.tokens.peek().is_none() {
                return Err(self.tokens.error_at(start, "this block is never closed; is the file cut short?"));
            }
            self.field(schema, &mut seen, &mut binary)?;
        }
        self.depth -= 1;
        Ok(binary)
    }
}

fn description(kind: Kind) -> String {
    match kind {
        Kind::Bool => "true or false".into(),
        Kind::Int32 => "a 32-bit integer".into(),
        Kind::Int64 => "a 64-bit integer".into(),
        Kind::Uint32 => "an unsigned 32-bit integer".into(),
        Kind::Uint64 => "an unsigned 64-bit integer".into(),
        Kind::Enum(names) => format!("one of {}", names.join(", ")),
        Kind::DataType => "a type such as DT_FLOAT".into(),
        _ => "a number".into(),
    }
}

/// Appends a value that is neither a string nor a message, if `word` is one of the field's kind.
fn encode_word(field: &Field, negative: bool, word: &str, binary: &mut Vec<u8>) -> Option<()> {
    let within = |range: RangeInclusive<i128>| {
        let magnitude = i128::from(unsigned(word)?);
        Some(if negative { -magnitude } else { magnitude }).filter(|value| range.contains(value)).map(|v| v as u64)
    };
    let int32 = || within(i32::MIN.into()..=i32::MAX.into());
    let named = |number: Option<usize>| number.filter(|_| !negative).map(|number| number as u64).or_else(int32);
    let varint = match field.kind {
        Kind::Float => {
            // As in TensorFlow, the digits are rounded to a double first.
            encoding::float::encode(field.number, &(real(negative, word)? as f32), binary);
            return Some(());
        }
        Kind::Double => {
            encoding::double::encode(field.number, &real(negative, word)?, binary);
            return Some(());
        }
        Kind::Bool => match word {
            "true" | "True" | "t" if !negative => 1,
            "false" | "False" | "f" if !negative => 0,
            _ => within(0..=1)?,
        },
        Kind::Int32 => int32()?,
        Kind::Int64 => within(i64::MIN.into()..=i64::MAX.into())?,
        Kind::Uint32 => within(0..=u32::MAX.into())?,
        Kind::Uint64 => within(0..=u64::MAX.into())?,
        Kind::Enum(names) => named(names.iter().position(|name| *name == word))?,
        Kind::DataType => named(data_type_number(word))?,
        Kind::Bytes | Kind::Message(_) => return None,
    };
    encode_key(field.number, WireType::Varint, binary);
    encode_varint(varint, binary);
    Some(())
}

fn unsigned(word: &str) -> Option<u64> {
    match word.as_bytes() {
        [b'0', b'x' | b'X', ..] => u64::from_str_radix(&word[2..], 16).ok(),
        [b'0', _, ..] => u64::from_str_radix(&word[1..], 8).ok(),
        _ => word.parse().ok(),
    }
}

fn real(negative: bool, word: &str) -> Option<f64> {
    let magnitude: f64 = word.parse().ok().or_else(|| word.strip_suffix(['f', 'F'])?.parse().ok())?;
    (!word.starts_with('-')).then_some(if negative { -magnitude } else { magnitude })
}
