//! From the binary form to text.

use std::fmt::{self, Write};
use std::ptr;

use prost::Message;

use super::schemas::{TENSOR, data_type_name};
use super::{Field, Kind, MAX_DEPTH, Schema};
use crate::proto::TensorProto;
use crate::proto::wire::{self, Value};

/// Writes the fields of `binary` that `schema` knows, up to the first that is malformed.
pub fn print(binary: &[u8], schema: &Schema, text: &mut dyn Write) -> fmt::Result {
    Printer { text, depth: 0 }.message(binary, schema)
}

struct Printer<'a> {
    text: &'a mut dyn Write,
    depth: usize,
}

impl Printer<'_> {
    fn message(&mut self, binary: &[u8], schema: &Schema) -> fmt::Result {
        let readable = ptr::eq(schema, &TENSOR).then(|| with_readable_values(binary)).flatten();
        for (number, value) in wire::fields(readable.as_deref().unwrap_or(binary)) {
            let Some(field) = schema.0.iter().find(|field| field.number == number) else { continue };
            match (field.kind, value) {
                (Kind::Message(inner), Value::Bytes(bytes)) if self.depth < MAX_DEPTH => {
                    self.line(format_args!("{} {{", field.name))?;
                    self.depth += 1;
                    self.message(bytes, inner)?;
                    self.depth -= 1;
                    self.line(format_args!("}}"))?;
                }
                (Kind::Bytes, Value::Bytes(bytes)) => {
                    self.line(format_args!("{}: \"{}\"", field.name, Escaped(bytes)))?
                }
                (Kind::Message(_) | Kind::Bytes, _) => {}
                (_, Value::Number(bits)) => self.number(field, bits)?,
                (kind, Value::Bytes(mut packed)) => {
                    while let Some(bits) = match kind {
                        Kind::Float => wire::fixed(&mut packed, 4),
                        Kind::Double => wire::fixed(&mut packed, 8),
                        _ => wire::varint(&mut packed),
                    } {
                        self.number(field, bits)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn number(&mut self, field: &Field, bits: u64) -> fmt::Result {
        let int32 = || (bits as i32).to_string();
        let value = match field.kind {
            Kind::Bool => (bits != 0).to_string(),
            Kind::Float => float(f32::from_bits(bits as u32)),
            Kind::Double => format!("{:?}", f64::from_bits(bits)).to_lowercase(),
            Kind::Int64 => (bits as i64).to_string(),
            Kind::Uint32 | Kind::Uint64 => bits.to_string(),
            Kind::Enum(names) => names.get(bits as usize).map_or_else(int32, |name| name.to_string()),
            Kind::DataType => data_type_name(bits as usize).unwrap_or_else(int32),
            _ => int32(),
        };
        self.line(format_args!("{}: {value}", field.name))
    }

    fn line(&mut self, content: fmt::Arguments) -> fmt::Result {
        writeln!(self.text, "{:indent$}{content}", "", indent = 2 * self.depth)
    }
}

/// The shortest digits, unless rounding them to a double first, as readers do, would give another float.
fn float(value: f32) -> String {
    let shortest = format!("{value:?}");
    let survives = shortest.parse::<f64>().is_ok_and(|double| double as f32 == value);
    (if survives { shortest } else { format!("{:?}", f64::from(value)) }).to_lowercase()
}

/// The commonest small constants, with numbers in place of bytes.
fn with_readable_values(binary: &[u8]) -> Option<Vec<u8>> {
    let mut proto = TensorProto::decode(Some(binary).filter(|binary| binary.len() < 256)?).ok()?;
    let tensor = (1..=32).contains(&proto.tensor_content.len()).then(|| proto.to_tensor().ok())??;
    match (tensor.as_slice::<f32>(), tensor.as_slice::<i32>()) {
        (Ok(floats), _) if !floats.iter().any(|value| value.is_nan()) => proto.float_val = floats.to_vec(),
        (_, Ok(integers)) => proto.int_val = integers.to_vec(),
        _ => return None,
    }
    proto.tensor_content.clear();
    Some(proto.encode_to_vec())
}

struct Escaped<'a>(&'a [u8]);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Octal escapes have a fixed length, so a digit after one cannot be taken as part of it.
        self.0.iter().try_for_each(|&byte| match byte {
            b'"' | b'\\' => write!(f, "\\{}", char::from(byte)),
            b' '..=b'~' => f.write_char(char::from(byte)),
            _ => write!(f, "\\{byte:03o}"),
        })
    }
}
