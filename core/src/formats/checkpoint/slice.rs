//! How the slices of a partitioned tensor are described, in op inputs and in the index.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use super::region::{self, Region};
use crate::proto::bundle::{Extent, TensorSliceProto};
use crate::{Error, Result, Shape, ensure, error};

/// The shape of a tensor and the part of it that one slice covers.
///
/// It parses from and prints as the `shape_and_slices` strings of `SaveV2` and `RestoreV2`: the sizes, then for each
/// dimension `start,length`, or `-` for all of it. Those ops take an empty string to mean no slicing.
///
/// ```
/// use tensorweir_core::formats::checkpoint::SliceSpec;
///
/// let spec: SliceSpec = "10 4 5,3:-".parse()?;
/// assert_eq!(spec.ranges(), [5..8, 0..4]);
/// assert_eq!(spec.slice_shape(), [3, 4]);
/// # Ok::<(), tensorweir_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SliceSpec {
    full_shape: Shape,
    ranges: Region,
}

impl SliceSpec {
    /// The part of a tensor of `full_shape` that has one of `ranges` in each dimension.
    pub fn new(full_shape: impl Into<Shape>, ranges: &[Range<usize>]) -> Result<SliceSpec> {
        let full_shape = full_shape.into();
        full_shape.element_count()?;
        ensure!(region::fits(ranges, &full_shape), InvalidArgument, "{ranges:?} is not a slice of shape {full_shape}");
        Ok(SliceSpec { full_shape, ranges: ranges.to_vec() })
    }

    /// The shape of the tensor that is sliced.
    pub fn full_shape(&self) -> &Shape {
        &self.full_shape
    }

    /// The range of the slice in each dimension.
    pub fn ranges(&self) -> &[Range<usize>] {
        &self.ranges
    }

    /// The shape of the slice itself.
    pub fn slice_shape(&self) -> Shape {
        region::shape(&self.ranges)
    }

    pub(super) fn to_proto(&self) -> TensorSliceProto {
        let extent = |range: &Range<usize>| Extent { start: range.start as i64, length: Some(range.len() as i64) };
        TensorSliceProto { extent: self.ranges.iter().map(extent).collect() }
    }
}

impl FromStr for SliceSpec {
    type Err = Error;

    fn from_str(text: &str) -> Result<SliceSpec> {
        let parse = || {
            let (sizes, extents) = text.rsplit_once(' ')?;
            let shape: Shape = sizes.split(' ').map(|size| size.parse().ok()).collect::<Option<_>>()?;
            let range = |(axis, extent): (usize, &str)| match extent.split_once(',') {
                None => shape.get(axis).filter(|_| extent == "-").map(|&size| 0..size),
                Some((start, length)) => {
                    let start: usize = start.parse().ok()?;
                    Some(start..start.checked_add(length.parse().ok().filter(|&length| length > 0)?)?)
                }
            };
            let ranges: Region = extents.split(':').enumerate().map(range).collect::<Option<_>>()?;
            Some((shape, ranges))
        };
        let (shape, ranges) = parse()
            .ok_or_else(|| error!(InvalidArgument, "{text:?} is not a shape and a slice, such as \"10 4 5,3:-\""))?;
        SliceSpec::new(shape, &ranges)
    }
}

impl fmt::Display for SliceSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.full_shape.iter().try_for_each(|size| write!(f, "{size} "))?;
        let extent = |(range, &size): (&Range<usize>, &usize)| {
            if range.len() == size { "-".to_owned() } else { format!("{},{}", range.start, range.len()) }
        };
        f.write_str(&self.ranges.iter().zip(self.full_shape.iter()).map(extent).collect::<Vec<_>>().join(":"))
    }
}

/// The cells that a stored slice covers, if it lies inside `shape`.
pub fn region_of(slice: &TensorSliceProto, shape: &[usize]) -> Option<Region> {
    let range = |(axis, extent): (usize, &Extent)| match extent.length {
        None => Some(0..*shape.get(axis)?),
        Some(length) => Some(extent.start.try_into().ok()?..extent.start.checked_add(length)?.try_into().ok()?),
    };
    slice.extent.iter().enumerate().map(range).collect::<Option<Region>>().filter(|ranges| region::fits(ranges, shape))
}

/// The index key of a slice: a zero, the name, the rank and the extents, in TensorFlow's order-preserving encoding.
pub fn slice_key(name: &str, slice: &TensorSliceProto) -> Vec<u8> {
    let mut key = vec![0];
    for byte in name.bytes() {
        // The encoding also escapes 0xff, which UTF-8 never contains.
        key.push(byte);
        key.extend((byte == 0).then_some(0xff));
    }
    key.extend([0, 1]);
    let rank = slice.extent.len() as u64;
    let significant = &rank.to_be_bytes()[rank.leading_zeros() as usize / 8..];
    key.push(significant.len() as u8);
    key.extend(significant);
    for extent in &slice.extent {
        push_signed(&mut key, extent.start);
        push_signed(&mut key, extent.length.unwrap_or(-1));
    }
    key
}

/// Big-endian two's complement in the fewest bytes, with one leading bit flipped for each byte used.
fn push_signed(key: &mut Vec<u8>, number: i64) {
    let magnitude = if number < 0 { !number } else { number };
    let bytes = (64 - magnitude.leading_zeros() as usize) / 7 + 1;
    let encoded = i128::from(number) ^ (((1 << bytes) - 1) << (7 * bytes));
    key.extend(&encoded.to_be_bytes()[16 - bytes..]);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Code;

    #[test]
    fn specs_print_as_they_parse() {
        for text in ["10 0,5", "10 4 5,3:-", "2 3 4 -:1,1:-"] {
            assert_eq!(text.parse::<SliceSpec>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn bad_specs_are_refused() {
        let overflowing = "4 18446744073709551615,2";
        for text in ["", "10", "10 ", "10 4 -", "10 -:-", "10 8,3", "10 -1,2", "10 2,0", "x -", "10 2", overflowing] {
            assert_eq!(text.parse::<SliceSpec>().unwrap_err().code(), Code::InvalidArgument, "{text}");
        }
    }

    #[test]
    fn keys_use_tensorflows_encoding() {
        let extent = vec![
            Extent { start: 63, length: Some(64) },
            Extent { start: 0, length: None },
            Extent { start: 8191, length: Some(8192) },
        ];
        let key = slice_key("w", &TensorSliceProto { extent });
        assert_eq!(key, b"\0w\0\x01\x01\x03\xbf\xc0\x40\x80\x7f\xdf\xff\xe0\x20\0");
    }
}
