//! The start of a `.npy` file: a magic string, a version, and a Python dictionary that describes the array.

use crate::{DType, Result, Shape, bail, ensure, error};

const MAGIC: &[u8] = b"\x93NUMPY";
const ALIGNMENT: usize = 64;
/// NumPy's own limit.
const MOST_DIMENSIONS: usize = 64;

const TYPE_CODES: [(&str, DType); 15] = [
    ("b1", DType::Bool),
    ("i1", DType::I8),
    ("i2", DType::I16),
    ("i4", DType::I32),
    ("i8", DType::I64),
    ("u1", DType::U8),
    ("u2", DType::U16),
    ("u4", DType::U32),
    ("u8", DType::U64),
    ("f2", DType::F16),
    ("f4", DType::F32),
    ("f8", DType::F64),
    ("c8", DType::C64),
    ("c16", DType::C128),
    ("V2", DType::BF16),
];

#[derive(Clone, Copy)]
pub enum Cell {
    Plain(DType),
    /// Bytes, padded with zeros.
    Bytes,
    /// UTF-32, padded with zeros.
    Unicode,
}

pub struct Header {
    pub cell: Cell,
    /// The bytes in a cell, at least one.
    pub width: usize,
    pub big_endian: bool,
    pub fortran_order: bool,
    pub shape: Shape,
}

/// A version 1 header for little-endian elements in row-major order.
pub fn encode(dtype: DType, shape: &Shape) -> Result<Vec<u8>> {
    let Some((code, _)) = TYPE_CODES.iter().find(|(_, known)| *known == dtype) else {
        bail!(Unimplemented, "{dtype} tensors cannot be written as .npy");
    };
    ensure!(shape.rank() <= MOST_DIMENSIONS, InvalidArgument, "NumPy has no arrays of rank {}", shape.rank());
    let order = if dtype.width() == Some(1) { '|' } else { '<' };
    let sizes = shape.iter().map(usize::to_string).collect::<Vec<_>>().join(", ");
    let comma = if shape.rank() == 1 { "," } else { "" };
    let text = format!("{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({sizes}{comma}), }}");
    let before_text = MAGIC.len() + 4;
    let padded = (before_text + text.len() + 1).next_multiple_of(ALIGNMENT) - before_text - 1;
    let text = format!("{text:padded$}\n");
    Ok([MAGIC, &[1, 0], &(text.len() as u16).to_le_bytes(), text.as_bytes()].concat())
}

/// The header of a file, and the bytes after it.
pub fn decode(file: &[u8]) -> Result<(Header, &[u8])> {
    ensure!(!file.starts_with(b"PK\x03\x04"), Unimplemented, "this is an .npz archive; unzip it to get .npy files");
    let cut_short = || error!(DataLoss, "the header is cut short");
    let (length, rest) = match *file.strip_prefix(MAGIC).ok_or_else(|| error!(DataLoss, "this is not .npy data"))? {
        [1, 0, a, b, ref rest @ ..] => (u32::from_le_bytes([a, b, 0, 0]), rest),
        [2 | 3, 0, a, b, c, d, ref rest @ ..] => (u32::from_le_bytes([a, b, c, d]), rest),
        [major, minor, _, _, _, _, ..] => bail!(Unimplemented, "version {major}.{minor} of .npy is not supported"),
        _ => return Err(cut_short()),
    };
    let (text, elements) = rest.split_at_checked(length as usize).ok_or_else(cut_short)?;
    Ok((parse_dictionary(&String::from_utf8_lossy(text))?, elements))
}

fn parse_dictionary(text: &str) -> Result<Header> {
    // No value that is supported contains a space or a quote, so the keys can be found by searching.
    let text = text.replace('"', "'").replace(char::is_whitespace, "");
    let after = |key: &str| text.split_once(&format!("'{key}':")).map(|(_, rest)| rest);
    let between = |key, open: char, close: char| Some(after(key)?.strip_prefix(open)?.split_once(close)?.0);
    let invalid = |key: &str| error!(DataLoss, "the header has no valid '{key}'");

    let structured = after("descr").is_some_and(|value| value.starts_with('['));
    ensure!(!structured, Unimplemented, "structured arrays are not supported");
    let descr = between("descr", '\'', '\'').ok_or_else(|| invalid("descr"))?;
    let (cell, width) = parse_type(descr)?;
    let fortran_order = match after("fortran_order").and_then(|value| value.split([',', '}']).next()) {
        Some("True") => true,
        Some("False") => false,
        _ => return Err(invalid("fortran_order")),
    };
    // Python 2 wrote some integers with a final L.
    let size = |size: &str| size.trim_end_matches('L').parse().ok();
    let shape = between("shape", '(', ')').and_then(|sizes| sizes.split_terminator(',').map(size).collect());
    let possible = |shape: &Shape| shape.rank() <= MOST_DIMENSIONS && shape.element_count().is_ok();
    let shape = shape.filter(possible).ok_or_else(|| invalid("shape"))?;
    Ok(Header { cell, width, big_endian: descr.starts_with('>'), fortran_order, shape })
}

fn parse_type(descr: &str) -> Result<(Cell, usize)> {
    let code = descr.strip_prefix(['<', '>', '|', '=']).unwrap_or(descr);
    ensure!(!code.starts_with('O'), Unimplemented, "object arrays are not supported, since they are Python pickles");
    let plain = || {
        // True two-byte blobs are "|V2", whereas bfloat16 has a byte order.
        let &(_, dtype) = TYPE_CODES.iter().find(|(known, _)| *known == code && descr != "|V2")?;
        Some((Cell::Plain(dtype), dtype.width()?))
    };
    let length = |kind: char| code.strip_prefix(kind)?.parse::<usize>().ok().filter(|&length| length > 0);
    plain()
        .or_else(|| Some((Cell::Bytes, length('S')?)))
        .or_else(|| Some((Cell::Unicode, length('U')?.checked_mul(4)?)))
        .ok_or_else(|| error!(Unimplemented, "the NumPy type \"{descr:.20}\" is not supported"))
}
