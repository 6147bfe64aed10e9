//! The inverse cosine transform of Loeffler, Ligtenberg and Moschytz, in 13-bit fixed point.
//!
//! Each lane of a vector works on a block of its own, so nothing is transposed and plain loops vectorise.

use std::num::Wrapping;

/// How many blocks are transformed together.
pub(super) const LANES: usize = 16;

/// The position in zigzag order of each coefficient, row by row.
const ZIGZAG: [usize; 64] = {
    let (mut positions, mut next, mut diagonal) = ([0; 64], 0, 0);
    while diagonal < 15 {
        let mut step = 0;
        while step <= diagonal {
            let row = if diagonal % 2 == 1 { step } else { diagonal - step };
            if row < 8 && diagonal - row < 8 {
                positions[8 * row + diagonal - row] = next;
                next += 1;
            }
            step += 1;
        }
        diagonal += 1;
    }
    positions
};

/// Room for the results of the first pass, by column and row.
pub(super) type Columns = [[[i32; LANES]; 8]; 8];

/// The coefficients, in zigzag order, of blocks that lie side by side.
#[derive(Clone)]
#[repr(align(64))]
pub(super) struct BlockGroup(pub [[i16; LANES]; 64]);

impl BlockGroup {
    pub const ZERO: BlockGroup = BlockGroup([[0; LANES]; 64]);

    /// Writes eight rows of samples, `stride` apart, and clears the coefficients.
    pub fn drain_into(&mut self, quantizers: &[u8; 64], columns: &mut Columns, samples: &mut [u8], stride: usize) {
        crate::vectorized(
            #[inline(always)]
            || {
                for (x, column) in columns.iter_mut().enumerate() {
                    self.transform_column(x, quantizers, column);
                }
                for y in 0..8 {
                    transform_row(columns, y, &mut samples[y * stride..][..8 * LANES]);
                }
            },
        );
        *self = BlockGroup::ZERO;
    }

    #[inline(always)]
    fn transform_column(&self, x: usize, quantizers: &[u8; 64], column: &mut [[i32; LANES]; 8]) {
        let mut rows = [(&self.0[0], 0); 8];
        for (y, row) in rows.iter_mut().enumerate() {
            *row = (&self.0[ZIGZAG[8 * y + x] % 64], i16::from(quantizers[ZIGZAG[8 * y + x] % 64]));
        }
        for lane in 0..LANES {
            // Two bits more than the samples have are kept between the passes.
            let values = transform(|y| rows[y].0[lane].wrapping_mul(rows[y].1).into(), 1 << 10);
            for (row, value) in column.iter_mut().zip(values) {
                row[lane] = value >> 11;
            }
        }
    }
}

#[inline(always)]
fn transform_row(columns: &Columns, y: usize, samples: &mut [u8]) {
    let mut words = [[0u32; 2]; LANES];
    for (lane, words) in words.iter_mut().enumerate() {
        let values = transform(|x| columns[x][y][lane], (128 << 18) + (1 << 17));
        let byte = |x: usize| ((values[x] >> 18).clamp(0, 255) as u32) << (x % 4 * 8);
        *words = [(byte(0) | byte(1) | byte(2) | byte(3)).to_le(), (byte(4) | byte(5) | byte(6) | byte(7)).to_le()];
    }
    samples.copy_from_slice(bytemuck::cast_slice(&words));
}

/// The transform along one axis, with `bias` added to each result. Only a damaged file makes it wrap.
#[inline(always)]
fn transform(input: impl Fn(usize) -> i32, bias: i32) -> [i32; 8] {
    let (at, times) = (|index| Wrapping(input(index)), |value: Wrapping<i32>, factor: i32| value * Wrapping(factor));
    let (sum, difference) = (((at(0) + at(4)) << 13) + Wrapping(bias), ((at(0) - at(4)) << 13) + Wrapping(bias));
    let turned = times(at(2) + at(6), 4433);
    let (outer, inner) = (turned + times(at(2), 6270), turned - times(at(6), 15137));
    let even = [sum + outer, difference + inner, difference - inner, sum - outer];

    let shared = times(at(1) + at(3) + at(5) + at(7), 9633);
    let (of_1_5, of_3_7) = (shared - times(at(1) + at(5), 3196), shared - times(at(3) + at(7), 16069));
    let (of_1_7, of_3_5) = (times(at(1) + at(7), 7373), times(at(3) + at(5), 20995));
    let odd = [
        times(at(1), 12299) - of_1_7 + of_1_5,
        times(at(3), 25172) - of_3_5 + of_3_7,
        times(at(5), 16819) - of_3_5 + of_1_5,
        times(at(7), 2446) - of_1_7 + of_3_7,
    ];
    let (plus, minus) = (|index: usize| (even[index] + odd[index]).0, |index: usize| (even[index] - odd[index]).0);
    [plus(0), plus(1), plus(2), plus(3), minus(3), minus(2), minus(1), minus(0)]
}
