//! Walking a serialised `Example` or `SequenceExample` in place. `None` means that the bytes are malformed.

use crate::{Bytes, DType, Element};

/// The field of an `Example` with its features, and that of a `SequenceExample` with its context.
pub const FEATURES: u64 = 1;
/// The field of a `SequenceExample` with its feature lists.
pub const FEATURE_LISTS: u64 = 2;

/// The type of the list in each field of a `Feature`, from field 1 on.
const LIST_TYPES: [DType; 3] = [DType::String, DType::F32, DType::I64];

enum Field<'a> {
    Varint(u64),
    Fixed32([u8; 4]),
    Fixed64,
    Delimited(&'a [u8]),
}

#[inline(always)]
fn varint(rest: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *rest.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

#[inline(always)]
fn field<'a>(rest: &mut &'a [u8]) -> Option<(u64, Field<'a>)> {
    let tag = varint(rest)?;
    let field = match tag & 7 {
        0 => Field::Varint(varint(rest)?),
        1 => rest.split_off(..8).map(|_| Field::Fixed64)?,
        2 => {
            let length = usize::try_from(varint(rest)?).ok()?;
            Field::Delimited(rest.split_off(..length)?)
        }
        5 => Field::Fixed32(rest.split_off(..4)?.try_into().ok()?),
        _ => return None,
    };
    Some((tag >> 3, field))
}

/// Visits a message that has only a repeated field 1, as all lists here do.
#[inline(always)]
fn for_each_field<'a>(mut message: &'a [u8], mut visit: impl FnMut(Field<'a>) -> Option<()>) -> Option<()> {
    while !message.is_empty() {
        let (1, item) = field(&mut message)? else { return None };
        visit(item)?;
    }
    Some(())
}

/// Visits each string of a `BytesList`, or each `Feature` of a `FeatureList`.
#[inline(always)]
pub fn for_each_item<'a>(message: &'a [u8], mut visit: impl FnMut(&'a [u8]) -> Option<()>) -> Option<()> {
    for_each_field(message, |item| if let Field::Delimited(bytes) = item { visit(bytes) } else { None })
}

/// Visits the key and value of each entry of the map in field `map` of a record. A record may be several messages
/// joined, so a key can come again.
#[inline]
pub fn for_each_entry<'a>(mut record: &'a [u8], map: u64, mut visit: impl FnMut(&'a [u8], &'a [u8])) -> Option<()> {
    while !record.is_empty() {
        match field(&mut record)? {
            (number, Field::Delimited(entries)) if number == map => for_each_item(entries, |mut entry| {
                let (mut key, mut value) = (&entry[..0], &entry[..0]);
                while !entry.is_empty() {
                    match field(&mut entry)? {
                        (1, Field::Delimited(bytes)) => key = bytes,
                        (2, Field::Delimited(bytes)) => value = bytes,
                        _ => return None,
                    }
                }
                visit(key, value);
                Some(())
            })?,
            _ => {}
        }
    }
    Some(())
}

/// The type and the message of the list in a `Feature`, which must not be empty.
#[inline]
pub fn list_of(mut feature: &[u8]) -> Option<(DType, &[u8])> {
    let (number @ 1..=3, Field::Delimited(list)) = field(&mut feature)? else { return None };
    Some((LIST_TYPES[number as usize - 1], list))
}

/// Checks a list and counts its values. Numbers may be packed or not.
#[inline]
pub fn count(dtype: DType, list: &[u8]) -> Option<usize> {
    let mut count = 0;
    for_each_field(list, |item| {
        count += match (dtype, item) {
            (DType::String, Field::Delimited(_)) | (DType::F32, Field::Fixed32(_)) | (DType::I64, Field::Varint(_)) => {
                1
            }
            (DType::F32, Field::Delimited(packed)) if packed.len().is_multiple_of(4) => packed.len() / 4,
            (DType::I64, Field::Delimited(packed)) if packed.last().is_none_or(|&byte| byte < 0x80) => {
                packed.iter().filter(|&&byte| byte < 0x80).count()
            }
            _ => return None,
        };
        Some(())
    })?;
    Some(count)
}

/// The type of a feature's values.
pub trait Value: Element {
    /// Fills `values` from a list within `record` that has exactly that [`count`].
    fn read(record: &Bytes, list: &[u8], values: &mut [Self]) -> Option<()>;
}

impl Value for Bytes {
    #[inline]
    fn read(record: &Bytes, list: &[u8], values: &mut [Bytes]) -> Option<()> {
        let mut values = values.iter_mut();
        for_each_item(list, |bytes| values.next().map(|value| *value = record.slice_ref(bytes)))
    }
}

impl Value for f32 {
    #[inline]
    fn read(_: &Bytes, list: &[u8], values: &mut [f32]) -> Option<()> {
        let mut rest: &mut [u8] = bytemuck::cast_slice_mut(values);
        let mut append = |bytes: &[u8]| rest.split_off_mut(..bytes.len()).map(|to| to.copy_from_slice(bytes));
        for_each_field(list, |item| match item {
            Field::Fixed32(bytes) => append(&bytes),
            Field::Delimited(packed) => append(packed),
            _ => None,
        })
    }
}

impl Value for i64 {
    #[inline]
    fn read(_: &Bytes, list: &[u8], values: &mut [i64]) -> Option<()> {
        let mut values = values.iter_mut();
        for_each_field(list, |item| {
            match item {
                Field::Varint(value) => *values.next()? = value as i64,
                Field::Delimited(mut packed) => {
                    while !packed.is_empty() {
                        *values.next()? = varint(&mut packed)? as i64;
                    }
                }
                _ => return None,
            }
            Some(())
        })
    }
}

pub(super) fn put_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

pub(super) fn put_delimited(out: &mut Vec<u8>, number: u64, bytes: &[u8]) {
    put_varint(out, number << 3 | 2);
    put_varint(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}
