//! Changes to one field of a protocol buffer that keep the lengths around it right. Most changes of bytes do not.

use prost::encoding::{decode_varint, encode_varint};
use rand::Rng;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;

const EDGES: &[i64] =
    &[0, 1, 2, 3, -1, -2, 255, 65_536, 1 << 24, (1 << 31) - 1, -1 << 31, 1 << 32, 1 << 40, i64::MAX, i64::MIN];
const FLOATS: &[f32] = &[0.0, -1.0, 1e-40, 1e30, -1e30, f32::NAN, f32::INFINITY];

#[derive(Clone)]
enum Value {
    Number(u64),
    Fixed(Vec<u8>),
    Bytes(Vec<u8>),
}

fn fields(mut rest: &[u8]) -> Option<Vec<(u64, Value)>> {
    let mut all = Vec::new();
    while !rest.is_empty() {
        let key = decode_varint(&mut rest).ok().filter(|key| (1..32).contains(&(key >> 3)))?;
        let value = match key & 7 {
            0 => Value::Number(decode_varint(&mut rest).ok()?),
            1 => Value::Fixed(rest.split_off(..8)?.to_vec()),
            5 => Value::Fixed(rest.split_off(..4)?.to_vec()),
            2 => {
                let length = decode_varint(&mut rest).ok()? as usize;
                Value::Bytes(rest.split_off(..length)?.to_vec())
            }
            _ => return None,
        };
        all.push((key, value));
    }
    Some(all).filter(|all| !all.is_empty())
}

fn encoded(fields: Vec<(u64, Value)>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for (key, value) in fields {
        encode_varint(key, &mut bytes);
        match value {
            Value::Number(number) => encode_varint(number, &mut bytes),
            Value::Fixed(content) => bytes.extend(content),
            Value::Bytes(content) => {
                encode_varint(content.len() as u64, &mut bytes);
                bytes.extend(content);
            }
        }
    }
    bytes
}

fn number_near(old: u64, rng: &mut SmallRng) -> u64 {
    if rng.random() { *EDGES.choose(rng).unwrap() as u64 } else { old.wrapping_add_signed(rng.random_range(-3..=3)) }
}

/// The bytes may be a name, packed varints, or the elements of a tensor.
fn mutate_leaf(bytes: &mut Vec<u8>, rng: &mut SmallRng) {
    let new = match rng.random_range(0..6) {
        0 => FLOATS.choose(rng).unwrap().to_le_bytes().to_vec(),
        1 => number_near(2, rng).to_le_bytes()[..4].to_vec(),
        2 => number_near(2, rng).to_le_bytes().to_vec(),
        3 if bytes.len() <= 10 => {
            bytes.clear();
            return encode_varint(number_near(2, rng), bytes);
        }
        _ => Vec::new(),
    };
    if new.is_empty() || bytes.len() < new.len() {
        let length = bytes.len();
        bytes.resize(length + 16, 0);
        let length = libfuzzer_sys::fuzzer_mutate(bytes, length, length + 16);
        return bytes.truncate(length);
    }
    let start = rng.random_range(0..bytes.len() / new.len()) * new.len();
    bytes[start..][..new.len()].copy_from_slice(&new);
}

/// `None` if the bytes are no message.
pub fn mutated(message: &[u8], rng: &mut SmallRng) -> Option<Vec<u8>> {
    let mut fields = fields(message)?;
    // Large fields hold more that can go wrong.
    let size = |&index: &usize| if let Value::Bytes(bytes) = &fields[index].1 { bytes.len() + 4 } else { 6 };
    let index = *Vec::from_iter(0..fields.len()).choose_weighted(rng, size).ok()?;
    match (rng.random_range(0..40), &mut fields[index].1) {
        (0, _) => _ = fields.remove(index),
        (1, _) => fields.insert(index, fields[index].clone()),
        (2, _) => {
            let other = rng.random_range(0..fields.len());
            fields.swap(index, other);
        }
        (_, Value::Number(number)) => *number = number_near(*number, rng),
        (_, Value::Fixed(bytes)) => bytes[..4].copy_from_slice(&FLOATS.choose(rng)?.to_le_bytes()),
        (_, Value::Bytes(bytes)) => match mutated(bytes, rng) {
            Some(inner) => *bytes = inner,
            None => mutate_leaf(bytes, rng),
        },
    }
    Some(encoded(fields))
}
