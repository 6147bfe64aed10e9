//! Permutes the dimensions of a tensor.
#![allow(unsafe_code)]

mod plane;

use bytemuck::{NoUninit, Pod};
pub(crate) use plane::transpose_plane;
use smallvec::{SmallVec, smallvec};

use crate::parallel::SharedMut;
use crate::{Workers, for_each_chunk, for_each_range};

/// The side of the piece of a plane that is handed to a thread.
const BLOCK: usize = 128;

/// Writes `input`, of the given shape, with dimension `permutation[i]` as dimension `i` of `output`.
#[inline]
pub fn transpose<T: NoUninit>(
    workers: &dyn Workers,
    input: &[T],
    shape: &[usize],
    permutation: &[usize],
    output: &mut [T],
) {
    assert_eq!(input.len(), output.len(), "input and output differ in length");
    // SAFETY: `T` has no padding, and the bytes written are those of whole elements of `input`.
    let output = unsafe { std::slice::from_raw_parts_mut(output.as_mut_ptr().cast(), size_of_val(output)) };
    transpose_bytes(workers, bytemuck::cast_slice(input), size_of::<T>(), shape, permutation, output);
}

/// A dimension of the output, with its strides in bytes.
#[derive(Clone, Copy)]
struct Dimension {
    size: usize,
    source_stride: usize,
    target_stride: usize,
}

/// Innermost first.
type Dimensions = SmallVec<[Dimension; 8]>;

fn transpose_bytes(
    workers: &dyn Workers,
    input: &[u8],
    width: usize,
    shape: &[usize],
    permutation: &[usize],
    output: &mut [u8],
) {
    let is_permutation = permutation.len() == shape.len() && (0..shape.len()).all(|axis| permutation.contains(&axis));
    assert!(is_permutation, "{permutation:?} does not permute the dimensions of {shape:?}");
    assert_eq!(shape.iter().fold(width, |len, &size| len.saturating_mul(size)), input.len(), "wrong input length");
    if input.is_empty() {
        return;
    }
    let dimensions = merged_dimensions(width, shape, permutation);
    // The innermost dimension is the run of bytes that moves as one.
    match (dimensions[0].size, &dimensions[1..]) {
        (_, []) => output.copy_from_slice(input),
        (1, outer) => transpose_planes::<[u8; 1]>(workers, input, outer, output),
        (2, outer) => transpose_planes::<[u8; 2]>(workers, input, outer, output),
        (4, outer) => transpose_planes::<[u8; 4]>(workers, input, outer, output),
        (8, outer) => transpose_planes::<[u8; 8]>(workers, input, outer, output),
        (12, outer) => transpose_planes::<[u8; 12]>(workers, input, outer, output),
        (16, outer) => transpose_planes::<[u8; 16]>(workers, input, outer, output),
        (run, outer) => copy_runs(workers, input, run, outer, output),
    }
}

/// Joins dimensions that are neighbours on both sides, counting an element's bytes as the innermost.
fn merged_dimensions(width: usize, shape: &[usize], permutation: &[usize]) -> Dimensions {
    let mut dimensions: Dimensions = smallvec![Dimension { size: width, source_stride: 1, target_stride: 1 }];
    let mut target_stride = width;
    for &axis in permutation.iter().rev().filter(|&&axis| shape[axis] > 1) {
        let (size, source_stride) = (shape[axis], width * shape[axis + 1..].iter().product::<usize>());
        match dimensions.last_mut() {
            Some(inner) if inner.source_stride * inner.size == source_stride => inner.size *= size,
            _ => dimensions.push(Dimension { size, source_stride, target_stride }),
        }
        target_stride *= size;
    }
    dimensions
}

/// The source and target offsets of a row-major index into `dimensions`.
fn locate(dimensions: &[Dimension], mut index: usize) -> (usize, usize) {
    dimensions.iter().fold((0, 0), |(source, target), dimension| {
        let at = index % dimension.size;
        index /= dimension.size;
        (source + at * dimension.source_stride, target + at * dimension.target_stride)
    })
}

fn copy_runs(workers: &dyn Workers, input: &[u8], run: usize, dimensions: &[Dimension], output: &mut [u8]) {
    let (inner, outer) = (dimensions[0], &dimensions[1..]);
    for_each_chunk(workers, output.len() / inner.size / run, inner.size * (run / 4 + 16), output, |rows, output| {
        for (row, output) in rows.zip(output.chunks_exact_mut(inner.size * run)) {
            let source = &input[locate(outer, row).0..];
            for (index, target) in output.chunks_exact_mut(run).enumerate() {
                target.copy_from_slice(&source[index * inner.source_stride..][..run]);
            }
        }
    });
}

/// Transposes the planes spanned by the output's innermost dimension and the input's.
fn transpose_planes<T: Pod>(workers: &dyn Workers, input: &[u8], dimensions: &[Dimension], output: &mut [u8]) {
    let width = size_of::<T>();
    let mut outer = Dimensions::from_slice(dimensions);
    let rows = outer.remove(0);
    let contiguous = outer.iter().position(|dimension| dimension.source_stride == width);
    let columns = outer.remove(contiguous.expect("one dimension is the input's innermost"));
    // A thin plane gets long blocks, so that each is worth the cost of locating it.
    let block_rows = rows.size.min(BLOCK * BLOCK / columns.size.min(BLOCK));
    let block_columns = columns.size.min(BLOCK * BLOCK / block_rows);
    let (down, across) = (rows.size.div_ceil(block_rows), columns.size.div_ceil(block_columns));
    let count = input.len() / (rows.size * columns.size * width) * down * across;
    let output = SharedMut::new(output);
    for_each_range(workers, count, 2 * block_rows * block_columns + 64, &|range| {
        for block in range {
            let (row, column) = (block % down * block_rows, block / down % across * block_columns);
            let (source, target) = locate(&outer, block / down / across);
            // SAFETY: the dimensions were checked against both lengths, the block is clipped to its plane, blocks do
            // not overlap, and `T` is an array of bytes, which needs no alignment.
            unsafe {
                transpose_plane::<T>(
                    input.as_ptr().add(source + row * rows.source_stride + column * width).cast(),
                    rows.source_stride / width,
                    output.at(target + column * columns.target_stride + row * width).cast(),
                    columns.target_stride / width,
                    [block_rows.min(rows.size - row), block_columns.min(columns.size - column)],
                );
            }
        }
    });
}
