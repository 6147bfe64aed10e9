//! IDX files, the format of MNIST: two zero bytes, a type, a rank, the sizes, then the elements, all big-endian.

use std::io::{self, ErrorKind, Read};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;

use super::compression::MOST_EXPANSION;
use crate::storage::{self, paths::AtPath};
use crate::{DType, Error, Limit, Result, Shape, Tensor, bail, ensure, error};

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// Reads an IDX file, which may be gzipped whatever its name.
///
/// # Errors
/// `DataLoss` if it is damaged or not IDX, and `ResourceExhausted` if it is gzipped and holds more than
/// [`Limit::UnpackedBytes`].
pub fn read(path: impl AsRef<Path>) -> Result<Tensor> {
    let path = path.as_ref();
    from_bytes(&storage::read(path)?).at(path)
}

/// Like [`read`], for the contents of a file.
pub fn from_bytes(mut bytes: &[u8]) -> Result<Tensor> {
    if !bytes.starts_with(&GZIP_MAGIC) {
        return Header::read(&mut bytes)?.tensor(bytes);
    }
    let mut unpacked = MultiGzDecoder::new(bytes);
    let header = Header::read(&mut unpacked)?;
    let (size, packed) = (header.size, bytes.len());
    ensure!(
        size / MOST_EXPANSION <= packed,
        DataLoss,
        "the header declares {size} bytes, too many for {packed} of gzip"
    );
    Limit::UnpackedBytes.check(size)?;
    let mut elements = Vec::new();
    // Asking for one byte more finds surplus data, and makes the decoder verify its checksum.
    unpacked.take(size as u64 + 1).read_to_end(&mut elements).map_err(unreadable)?;
    header.tensor(&elements)
}

struct Header {
    dtype: DType,
    width: usize,
    shape: Shape,
    size: usize,
}

impl Header {
    fn read(source: &mut impl Read) -> Result<Header> {
        let mut next_word = || {
            let mut word = [0; 4];
            source.read_exact(&mut word).map(|()| word).map_err(unreadable)
        };
        let magic = next_word()?;
        let (dtype, width) = match magic {
            [0, 0, 0x08, _] => (DType::U8, 1),
            [0, 0, 0x09, _] => (DType::I8, 1),
            [0, 0, 0x0b, _] => (DType::I16, 2),
            [0, 0, 0x0c, _] => (DType::I32, 4),
            [0, 0, 0x0d, _] => (DType::F32, 4),
            [0, 0, 0x0e, _] => (DType::F64, 8),
            _ => bail!(DataLoss, "this is not IDX data, as it starts with \"{}\"", magic.escape_ascii()),
        };
        let shape = (0..magic[3]).map(|_| Ok(u32::from_be_bytes(next_word()?) as usize)).collect::<Result<Shape>>()?;
        let size = shape.element_count().ok().and_then(|count| count.checked_mul(width));
        let size = size.ok_or_else(|| error!(DataLoss, "the header declares the impossible shape {shape}"))?;
        Ok(Header { dtype, width, shape, size })
    }

    fn tensor(self, elements: &[u8]) -> Result<Tensor> {
        let Header { dtype, width, shape, size } = self;
        let found = elements.len();
        ensure!(
            found >= size,
            DataLoss,
            "the data is cut short: {dtype}{shape} takes {size} bytes, but {found} are there"
        );
        ensure!(found == size, DataLoss, "there is more data than the {dtype}{shape} that the header declares");
        let mut tensor = Tensor::from_bytes(dtype, shape, elements)?;
        if width > 1 {
            tensor.as_bytes_mut()?.chunks_exact_mut(width).for_each(<[u8]>::reverse);
        }
        Ok(tensor)
    }
}

fn unreadable(cause: io::Error) -> Error {
    match cause.kind() {
        ErrorKind::UnexpectedEof => error!(DataLoss, "the data is cut short"),
        ErrorKind::OutOfMemory => error!(ResourceExhausted, "not enough memory to unpack the data"),
        _ => error!(DataLoss, "the gzip data is damaged: {cause}"),
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use flate2::Compression;
    use flate2::write::GzEncoder;

    use super::*;
    use crate::Code;
    use crate::formats::samples::{flips, truncations};

    const MATRIX: &[u8] = b"\0\0\x0b\x02\0\0\0\x02\0\0\0\x02\0\x01\x01\0\xff\xfe\0\0";

    fn gzip(bytes: &[u8], level: Compression) -> Vec<u8> {
        let mut encoder = GzEncoder::new(Vec::new(), level);
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    }

    #[test]
    fn plain_and_gzipped_data_read_alike() {
        let in_two_members = MATRIX.chunks(10).flat_map(|half| gzip(half, Compression::fast())).collect();
        for bytes in [MATRIX.to_vec(), gzip(MATRIX, Compression::fast()), in_two_members] {
            assert_eq!(from_bytes(&bytes).unwrap(), [[1_i16, 256], [-2, 0]].into());
        }
        assert_eq!(from_bytes(b"\0\0\x0d\0\x3f\xc0\0\0").unwrap(), 1.5_f32.into());
    }

    #[test]
    fn damage_is_data_loss() {
        let packed = gzip(MATRIX, Compression::fast());
        for damaged in truncations(MATRIX).chain(truncations(&packed)).chain(flips(&MATRIX[..12])) {
            assert_eq!(from_bytes(&damaged).unwrap_err().code(), Code::DataLoss);
        }
        for read in flips(&packed).map(|damaged| from_bytes(&damaged).map_err(|error| error.code())) {
            // Nothing checks the date in a gzip header.
            assert!(read == Err(Code::DataLoss) || read.ok() == from_bytes(MATRIX).ok());
        }
    }

    #[test]
    fn bombs_are_not_unpacked() {
        let after_header = |header: &[u8], zeros| gzip(&[header, &vec![0; zeros]].concat(), Compression::none());
        for (bytes, code) in [
            (after_header(b"\0\0\x08\x01\0\0\0\x01", 1000), Code::DataLoss),
            (after_header(b"\0\0\x08\x01\x10\0\0\0", 1000), Code::DataLoss),
            (after_header(b"\0\0\x08\x01\x40\0\0\x01", 1 << 20), Code::ResourceExhausted),
        ] {
            assert_eq!(from_bytes(&bytes).unwrap_err().code(), code);
        }
    }

    #[test]
    fn errors_name_the_file() {
        let file = tempfile::NamedTempFile::with_suffix("-ubyte.gz").unwrap();
        std::fs::write(&file, "<html>Not Found").unwrap();
        let error = read(&file).unwrap_err();
        assert!(error.message().ends_with("-ubyte.gz: this is not IDX data, as it starts with \"<htm\""), "{error}");
    }
}
