//! Looking at the fields of a binary message without knowing its type.

use prost::encoding::decode_varint;

#[derive(Clone, Copy)]
pub enum Value<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

/// The numbers and values of the fields, up to the first that is malformed. One that is cut short gives what there is.
pub fn fields(mut rest: &[u8]) -> impl Iterator<Item = (u32, Value<'_>)> {
    std::iter::from_fn(move || {
        let key = varint(&mut rest)?;
        let value = match key & 7 {
            0 => Value::Number(varint(&mut rest)?),
            1 => Value::Number(fixed(&mut rest, 8)?),
            5 => Value::Number(fixed(&mut rest, 4)?),
            2 => {
                let length = varint(&mut rest)?.min(rest.len() as u64);
                Value::Bytes(rest.split_off(..length as usize)?)
            }
            _ => return None,
        };
        Some((u32::try_from(key >> 3).ok().filter(|&number| number > 0)?, value))
    })
    .fuse()
}

/// The content of the field that is reached by taking the first field of each number in `path`.
pub fn descend<'a>(message: &'a [u8], path: &[u32]) -> Option<&'a [u8]> {
    path.iter().try_fold(message, |message, &wanted| match fields(message).find(|(number, _)| *number == wanted)? {
        (_, Value::Bytes(bytes)) => Some(bytes),
        (_, Value::Number(_)) => None,
    })
}

pub fn varint(rest: &mut &[u8]) -> Option<u64> {
    decode_varint(rest).ok()
}

/// A little-endian number of `width` bytes.
pub fn fixed(rest: &mut &[u8], width: usize) -> Option<u64> {
    Some(rest.split_off(..width)?.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
}
