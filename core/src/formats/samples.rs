//! Seeded inputs for the tests of the formats.

use std::path::Path;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::{Bytes, DType, Shape, Tensor};

pub fn rng() -> SmallRng {
    SmallRng::seed_from_u64(2016)
}

/// Up to four dimensions, each of `smallest` to four.
pub fn random_shape(rng: &mut SmallRng, smallest: usize) -> Shape {
    (0..rng.random_range(0..=4)).map(|_| rng.random_range(smallest..=4)).collect()
}

pub fn random_bytes(rng: &mut SmallRng, longest: usize) -> Vec<u8> {
    (0..rng.random_range(0..=longest)).map(|_| rng.random()).collect()
}

pub fn random_tensor(rng: &mut SmallRng, dtype: DType, shape: &Shape) -> Tensor {
    match dtype {
        DType::String => Tensor::build(shape, |cells: &mut [Bytes]| cells.fill_with(|| random_bytes(rng, 200).into())),
        DType::Bool => Tensor::build(shape, |cells: &mut [bool]| cells.fill_with(|| rng.random())),
        _ => Tensor::build(shape, |cells: &mut [u8]| cells.fill_with(|| rng.random_range(0..128)))
            .and_then(|numbers| numbers.convert(dtype)),
    }
    .unwrap()
}

pub fn truncations(bytes: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    (0..bytes.len()).map(|length| bytes[..length].to_vec())
}

/// For each byte, a copy in which it has another value.
pub fn flips(bytes: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let mut rng = rng();
    (0..bytes.len()).map(move |position| {
        let mut damaged = bytes.to_vec();
        damaged[position] ^= rng.random_range(1..=u8::MAX);
        damaged
    })
}

pub fn file_names(folder: &Path) -> Vec<String> {
    let mut names: Vec<_> =
        folder.read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}
