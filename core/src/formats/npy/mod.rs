//! NumPy's `.npy` files.
//!
//! NumPy has no `bfloat16` of its own. It is stored as `<V2`, as when Python saves one of TensorFlow's such arrays.
//!
//! ```
//! use tensorweir_core::{Tensor, formats::npy};
//!
//! let matrix = Tensor::from([[1, 2], [3, 4]]);
//! assert_eq!(npy::from_bytes(&npy::to_bytes(&matrix)?)?, matrix);
//! # Ok::<(), tensorweir_core::Error>(())
//! ```

mod header;

use std::path::Path;

use bytes::Bytes;
use header::{Cell, Header};

use crate::storage::write_atomically;
use crate::storage::{self, paths::AtPath};
use crate::{Result, Tensor, bail, dispatch_cells, error};

/// Reads an array of numbers, booleans or strings, in either byte order and either layout. Unicode becomes UTF-8.
///
/// # Errors
/// `DataLoss` if the file is damaged, and `Unimplemented` for objects, records and dates.
pub fn read(path: impl AsRef<Path>) -> Result<Tensor> {
    let path = path.as_ref();
    from_bytes(&storage::read(path)?).at(path)
}

/// Like [`read`], for the contents of a file.
pub fn from_bytes(bytes: &[u8]) -> Result<Tensor> {
    let (header, rest) = header::decode(bytes)?;
    let size = header.shape.element_count()?.saturating_mul(header.width);
    let Some(elements) = rest.get(..size) else {
        bail!(
            DataLoss,
            "the data is cut short: shape {} takes {size} bytes, but {} are there",
            header.shape,
            rest.len()
        );
    };
    let stored = decode_cells(&header, elements)?;
    if header.fortran_order { from_column_major(&stored) } else { Ok(stored) }
}

/// Writes a tensor of numbers or booleans, replacing the file atomically.
pub fn write(path: impl AsRef<Path>, tensor: &Tensor) -> Result<()> {
    let path = path.as_ref();
    let (header, elements) = (header::encode(tensor.dtype(), tensor.shape()).at(path)?, tensor.as_bytes()?);
    write_atomically(path, |file| file.write_all(&header).and_then(|()| file.write_all(elements)))
}

/// What [`write()`] puts in the file.
pub fn to_bytes(tensor: &Tensor) -> Result<Vec<u8>> {
    Ok([&header::encode(tensor.dtype(), tensor.shape())?[..], tensor.as_bytes()?].concat())
}

fn decode_cells(header: &Header, elements: &[u8]) -> Result<Tensor> {
    let cells = elements.chunks_exact(header.width);
    let strings = match header.cell {
        Cell::Plain(dtype) => {
            let mut tensor = Tensor::from_bytes(dtype, &header.shape, elements)?;
            if header.big_endian {
                let part = if dtype.is_complex() { header.width / 2 } else { header.width };
                tensor.as_bytes_mut()?.chunks_exact_mut(part).for_each(<[u8]>::reverse);
            }
            return Ok(tensor);
        }
        Cell::Bytes => cells.map(without_padding).collect(),
        Cell::Unicode => cells.map(|cell| utf32_to_utf8(cell, header.big_endian)).collect::<Result<_>>()?,
    };
    Tensor::from_vec(&header.shape, strings)
}

fn without_padding(cell: &[u8]) -> Bytes {
    Bytes::copy_from_slice(&cell[..cell.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)])
}

fn utf32_to_utf8(cell: &[u8], big_endian: bool) -> Result<Bytes> {
    let character = |&unit: &[u8; 4]| {
        let code = if big_endian { u32::from_be_bytes(unit) } else { u32::from_le_bytes(unit) };
        char::from_u32(code).ok_or_else(|| error!(DataLoss, "{code:#x} is not a Unicode character"))
    };
    Ok(without_padding(cell.as_chunks().0.iter().map(character).collect::<Result<String>>()?.as_bytes()))
}

/// Reorders a tensor that has the right shape, but whose first dimension varies fastest.
fn from_column_major(stored: &Tensor) -> Result<Tensor> {
    let shape = stored.shape();
    let strides: Vec<usize> = (0..shape.rank()).map(|axis| shape[..axis].iter().product()).collect();
    let source_of = |mut position: usize| {
        let mut source = 0;
        for (size, stride) in shape.iter().zip(&strides).rev() {
            source += position % size * stride;
            position /= size;
        }
        source
    };
    let mut tensor = Tensor::for_overwrite(stored.dtype(), shape)?;
    dispatch_cells!(stored.dtype(), T => {
        let sources = stored.cells::<T>()?;
        for (position, cell) in tensor.cells_mut::<T>()?.iter_mut().enumerate() {
            cell.clone_from(&sources[source_of(position)]);
        }
    });
    Ok(tensor)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::samples::{flips, random_shape, random_tensor, rng, truncations};
    use crate::{Code, DType, DTypes};

    fn version_3(descr: &str, fortran_order: &str, shape: &str, elements: &[u8]) -> Vec<u8> {
        let text = format!("{{\"shape\": {shape}, 'descr': {descr}, 'fortran_order': {fortran_order}}}\n");
        [b"\x93NUMPY\x03\0", &(text.len() as u32).to_le_bytes()[..], text.as_bytes(), elements].concat()
    }

    #[test]
    fn every_plain_dtype_survives_a_round_trip() {
        let (folder, mut rng) = (tempfile::tempdir().unwrap(), rng());
        let path = folder.path().join("array.npy");
        for dtype in DTypes::NUMBER.with(DType::Bool).iter().flat_map(|dtype| [dtype; 8]) {
            let shape = random_shape(&mut rng, 0);
            let tensor = random_tensor(&mut rng, dtype, &shape);
            write(&path, &tensor).unwrap();
            assert_eq!(read(&path).unwrap(), tensor);
        }
    }

    #[test]
    fn other_orders_and_strings_are_read() {
        let big_endian = version_3("'>i2'", "True", "(2L, 3L)", &[0, 1, 0, 4, 0, 2, 0, 5, 0, 3, 1, 0]);
        assert_eq!(from_bytes(&big_endian).unwrap(), [[1_i16, 2, 3], [4, 5, 256]].into());
        assert_eq!(from_bytes(&version_3("'|S3'", "False", "(2,)", b"a\0bc\0\0")).unwrap(), ["a\0b", "c"].into());
        assert_eq!(from_bytes(&version_3("'>U2'", "False", "()", b"\0\0\x96\xe8\0\0\0\0")).unwrap(), "雨".into());
    }

    #[test]
    fn unsupported_arrays_are_refused_by_name() {
        for (descr, name) in [("'|O'", "object"), ("[('a', '<i4')]", "structured"), ("'<M8'", "<M8"), ("'|S0'", "S0")] {
            let error = from_bytes(&version_3(descr, "False", "(1,)", &[0; 8])).unwrap_err();
            assert!(error.code() == Code::Unimplemented && error.message().contains(name), "{error}");
        }
    }

    #[test]
    fn damage_never_panics() {
        let intact = version_3("'<U1'", "True", "(2, 1)", b"a\0\0\0b\0\0\0");
        let huge = ["(1099511627776,)", "(1099511627776, 1099511627776)"].map(|n| version_3("'<f8'", "False", n, b""));
        for damaged in truncations(&intact).chain(huge) {
            assert_eq!(from_bytes(&damaged).unwrap_err().code(), Code::DataLoss);
        }
        for damaged in flips(&intact) {
            let code = from_bytes(&damaged).map_err(|error| error.code());
            assert!(matches!(code, Ok(_) | Err(Code::DataLoss | Code::Unimplemented)));
        }
    }
}
