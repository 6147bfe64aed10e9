//! Boxes of cells in a tensor, given by a range for each dimension.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::{Result, Shape, Tensor, dispatch_cells};

pub type Region = Vec<Range<usize>>;

pub fn whole(shape: &[usize]) -> Region {
    shape.iter().map(|&size| 0..size).collect()
}

pub fn shape(region: &[Range<usize>]) -> Shape {
    region.iter().map(Range::len).collect()
}

/// The number of cells, for a region inside a shape whose elements can be counted.
pub fn volume(region: &[Range<usize>]) -> usize {
    region.iter().map(Range::len).product()
}

pub fn fits(region: &[Range<usize>], shape: &[usize]) -> bool {
    region.len() == shape.len()
        && region.iter().zip(shape).all(|(range, &size)| range.start <= range.end && range.end <= size)
}

/// The cells in both regions, if there are any.
pub fn intersection(a: &[Range<usize>], b: &[Range<usize>]) -> Option<Region> {
    let common = a.iter().zip(b).map(|(a, b)| a.start.max(b.start)..a.end.min(b.end));
    common.map(|range| (!range.is_empty()).then_some(range)).collect()
}

/// Whether two of the regions, which have one rank and are not empty, share a cell.
pub fn any_overlap(mut regions: Vec<Region>) -> bool {
    // Sweeping along the axis with the most cuts compares few pairs, even among thousands of partitions.
    let cuts = |&axis: &usize| regions.iter().map(|region| region[axis].start).collect::<BTreeSet<_>>().len();
    let Some(axis) = (0..regions.first().map_or(0, Vec::len)).max_by_key(cuts) else { return regions.len() > 1 };
    regions.sort_by_key(|region| region[axis].start);
    regions.iter().enumerate().any(|(position, region)| {
        let mut near = regions[position + 1..].iter().take_while(|later| later[axis].start < region[axis].end);
        near.any(|later| intersection(region, later).is_some())
    })
}

/// Copies the cells that two tensors have in common, each being the given region of one larger tensor.
pub fn copy_common(source: &Tensor, from: &[Range<usize>], target: &mut Tensor, to: &[Range<usize>]) -> Result<()> {
    let Some(common) = intersection(from, to) else { return Ok(()) };
    // Trailing dimensions on which the regions agree are contiguous in both, together with the one before them.
    let outer = from.iter().zip(to).rposition(|(from, to)| from != to).unwrap_or(0);
    let run = volume(&common[outer..]);
    let offset = |cell: &[usize], region: &[Range<usize>]| {
        cell.iter().zip(region).fold(0, |offset, (index, range)| offset * range.len() + (index - range.start))
    };
    let mut cell: Vec<usize> = common.iter().map(|range| range.start).collect();
    dispatch_cells!(source.dtype(), T => {
        let (source, target) = (source.cells::<T>()?, target.cells_mut::<T>()?);
        for _ in 0..volume(&common[..outer]) {
            target[offset(&cell, to)..][..run].clone_from_slice(&source[offset(&cell, from)..][..run]);
            advance(&mut cell[..outer], &common);
        }
    });
    Ok(())
}

fn advance(cell: &mut [usize], region: &[Range<usize>]) {
    for (index, range) in cell.iter_mut().zip(region).rev() {
        *index += 1;
        if *index < range.end {
            return;
        }
        *index = range.start;
    }
}
