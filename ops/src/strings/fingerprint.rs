//! FarmHash's Fingerprint64, which is fixed forever. The `farmhash` crate gets it wrong for 128 bytes.

use std::num::Wrapping;

type Word = Wrapping<u64>;

const K0: Word = Wrapping(0xC3A5_C85C_97CB_3127);
const K1: Word = Wrapping(0xB492_B66F_BE98_F273);
const K2: Word = Wrapping(0x9AE1_6A3B_2F90_404F);

fn word(bytes: &[u8], at: usize) -> Word {
    Wrapping(bytes[at..].first_chunk().map_or(0, |chunk| u64::from_le_bytes(*chunk)))
}

fn half_word(bytes: &[u8], at: usize) -> Word {
    Wrapping(bytes[at..].first_chunk().map_or(0, |chunk| u32::from_le_bytes(*chunk).into()))
}

fn rotate(value: Word, bits: u32) -> Word {
    Wrapping(value.0.rotate_right(bits))
}

fn shift_mix(value: Word) -> Word {
    value ^ value >> 47
}

fn merge(u: Word, v: Word, factor: Word) -> Word {
    shift_mix((v ^ shift_mix((u ^ v) * factor)) * factor) * factor
}

pub(crate) fn fingerprint64(bytes: &[u8]) -> u64 {
    let (count, length) = (bytes.len(), Wrapping(bytes.len() as u64));
    let factor = K2 + length + length;
    let byte = |at: usize| Wrapping(u64::from(bytes[at]));
    match count {
        0 => K2,
        1..4 => shift_mix(((byte(0) + (byte(count / 2) << 8)) * K2) ^ ((length + (byte(count - 1) << 2)) * K0)) * K2,
        4..8 => merge(length + (half_word(bytes, 0) << 3), half_word(bytes, count - 4), factor),
        8..=16 => {
            let (a, b) = (word(bytes, 0) + K2, word(bytes, count - 8));
            merge(rotate(b, 37) * factor + a, (rotate(a, 25) + b) * factor, factor)
        }
        17..=64 => medium(bytes, factor),
        _ => long(bytes),
    }
    .0
}

fn medium(bytes: &[u8], factor: Word) -> Word {
    let round = |[a, b, c, d]: [Word; 4], salt| {
        let sum = rotate(a + b, 43) + rotate(c, 30) + d;
        (sum, merge(sum, a + rotate(b + salt, 18) + c, factor))
    };
    let back = |distance| word(bytes, bytes.len() - distance);
    let first = word(bytes, 0) * if bytes.len() <= 32 { K1 } else { K2 };
    let (y, z) = round([first, word(bytes, 8), back(8) * factor, back(16) * K2], K2);
    if bytes.len() <= 32 {
        return z;
    }
    round([word(bytes, 16) * factor, word(bytes, 24), (y + back(32)) * factor, (z + back(24)) * factor], first).1
}

struct State {
    x: Word,
    y: Word,
    z: Word,
    v: [Word; 2],
    w: [Word; 2],
}

impl State {
    /// Takes in 64 bytes.
    fn absorb(&mut self, block: &[u8], factor: Word, weight: Word) {
        let State { x, y, z, v, w } = *self;
        let x = (rotate(x + y + v[0] + word(block, 8), 37) * factor) ^ (w[1] * weight);
        let y = rotate(y + v[1] + word(block, 48), 42) * factor + v[0] * weight + word(block, 40);
        let z = rotate(z + w[0], 33) * factor;
        let v = weak_hash(block, v[1] * factor, x + w[0]);
        *self = State { x: z, y, z: x, v, w: weak_hash(&block[32..], z + w[1], y + word(block, 16)) };
    }
}

fn weak_hash(block: &[u8], a: Word, b: Word) -> [Word; 2] {
    let (start, last) = (a + word(block, 0), word(block, 24));
    let sum = start + word(block, 8) + word(block, 16);
    [sum + last, rotate(b + start + last, 21) + rotate(sum, 44) + start]
}

fn long(bytes: &[u8]) -> Word {
    let (seed, salt, zeros) = (Wrapping(81), Wrapping(113), [Wrapping(0); 2]);
    let y = seed * K1 + salt;
    let mut state = State { x: seed * K2 + word(bytes, 0), y, z: shift_mix(y * K2 + salt) * K2, v: zeros, w: zeros };
    // The last 1 to 64 bytes are left for a final block, which overlaps the one before.
    let body = &bytes[..bytes.len() - 1];
    body.chunks_exact(64).for_each(|block| state.absorb(block, K1, Wrapping(1)));
    let factor = K1 + ((state.z & Wrapping(0xFF)) << 1);
    state.w[0] += body.len() as u64 % 64;
    state.v[0] += state.w[0];
    state.w[0] += state.v[0];
    state.absorb(&bytes[bytes.len() - 64..], factor, Wrapping(9));
    let State { x, y, z, v, w } = state;
    merge(merge(v[0], w[0], factor) + shift_mix(y) * K0 + z, merge(v[1], w[1], factor) + x, factor)
}
