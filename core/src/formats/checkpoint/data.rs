//! A tensor's bytes in a data file.
//!
//! Numbers and booleans are stored as they lie in memory. Strings are stored as all their lengths, a checksum of the
//! lengths, and then all their bytes. Each variant is stored as its length, its message and a checksum of all so far.

use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use bytes::{Buf, Bytes};
use crc32c::crc32c_append;
use parking_lot::Mutex;
use prost::encoding::{decode_varint, encode_varint};

use super::index::with_true_kind;
use crate::formats::checksum::{mask, masked_crc};
use crate::proto::PortableVariant;
use crate::proto::bundle::BundleEntry;
use crate::storage::{Reader, paths::AtPath};
use crate::{DType, Result, Shape, Tensor, Variant, ensure, error};

/// Writes a tensor of anything but resource handles, and returns its size and stored checksum.
pub fn write_tensor(file: &mut dyn Write, tensor: &Tensor) -> io::Result<(u64, u32)> {
    if tensor.dtype() == DType::Variant {
        return write_variants(file, tensor.as_slice().map_err(io::Error::other)?);
    }
    if tensor.dtype() != DType::String {
        let bytes = tensor.as_bytes().map_err(io::Error::other)?;
        file.write_all(bytes)?;
        return Ok((bytes.len() as u64, masked_crc(bytes)));
    }
    let strings = tensor.as_slice::<Bytes>().map_err(io::Error::other)?;
    let (mut lengths, mut crc) = (Vec::new(), 0);
    for string in strings {
        encode_varint(string.len() as u64, &mut lengths);
        crc = append_length(crc, string.len() as u64);
    }
    file.write_all(&lengths)?;
    let (mut size, crc_of_lengths) = (lengths.len() as u64, mask(crc).to_le_bytes());
    for part in std::iter::once(&crc_of_lengths[..]).chain(strings.iter().map(|string| &string[..])) {
        file.write_all(part)?;
        crc = crc32c_append(crc, part);
        size += part.len() as u64;
    }
    Ok((size, mask(crc)))
}

fn write_variants(file: &mut dyn Write, variants: &[Variant]) -> io::Result<(u64, u32)> {
    let (mut size, mut crc) = (0, 0);
    for variant in variants {
        let (message, mut length) = (PortableVariant::encode(variant).map_err(io::Error::other)?, Vec::new());
        encode_varint(message.len() as u64, &mut length);
        for part in [&length[..], &message, &append_variant(&mut crc, &message).to_le_bytes()] {
            file.write_all(part)?;
            size += part.len() as u64;
        }
    }
    Ok((size, mask(crc)))
}

/// Gives the checksum that follows the message, which counts towards the later ones too.
fn append_variant(crc: &mut u32, message: &[u8]) -> u32 {
    let so_far = crc32c_append(crc32c_append(*crc, &(message.len() as u64).to_le_bytes()), message);
    *crc = crc32c_append(so_far, &mask(so_far).to_le_bytes());
    mask(so_far)
}

/// A string's length counts towards the checksum as four bytes, or as eight if it needs them, never as its varint.
fn append_length(crc: u32, length: u64) -> u32 {
    crc32c_append(crc, &length.to_le_bytes()[..if length >> 32 == 0 { 4 } else { 8 }])
}

/// A tensor that is known to fit inside its data file, so that its size can be trusted.
pub struct StoredTensor<'a> {
    files: &'a DataFiles,
    path: PathBuf,
    entry: &'a BundleEntry,
    dtype: DType,
    shape: Shape,
}

impl<'a> StoredTensor<'a> {
    pub fn locate(
        files: &'a DataFiles,
        path: PathBuf,
        entry: &'a BundleEntry,
        dtype: DType,
        shape: Shape,
    ) -> Result<StoredTensor<'a>> {
        let (count, size, file) = (shape.element_count()? as u64, entry.size, path.display());
        let possible = dtype.width().map_or(count < size || (count, size, dtype) == (0, 0, DType::Variant), |width| {
            count.checked_mul(width as u64) == Some(size)
        });
        ensure!(possible, DataLoss, "{file}: {size} bytes cannot be a {dtype}{shape} tensor");
        let (end, length) = (entry.offset.saturating_add(size), files.with(&path, |file| Ok(file.length()))?);
        if end > length {
            let error = error!(OutOfRange, "{file} is cut short: it has {length} bytes, and the tensor ends at {end}");
            return Err(with_true_kind(error, &path));
        }
        Ok(StoredTensor { files, path, entry, dtype, shape })
    }

    pub fn read(&self) -> Result<Tensor> {
        // Bytes from a file may be invalid as booleans or strings, so those are converted after they are checked.
        let mut stored = match self.dtype {
            DType::Bool | DType::String | DType::Variant => {
                Tensor::for_overwrite(DType::U8, [usize::try_from(self.entry.size).unwrap_or(usize::MAX)])?
            }
            dtype => Tensor::for_overwrite(dtype, &self.shape)?,
        };
        let room = stored.as_bytes_mut()?;
        self.files.with(&self.path, |file| read_at(file, self.entry.offset, room))?;
        let bytes = stored.as_bytes()?;
        let damaged = || {
            let error = error!(DataLoss, "{}: the checksum fails at byte {}", self.path.display(), self.entry.offset);
            with_true_kind(error, &self.path)
        };
        match self.dtype {
            DType::String => Tensor::from_vec(&self.shape, self.decode_strings(bytes).ok_or_else(damaged)?),
            DType::Variant => {
                let variants = self.split_variants(bytes).ok_or_else(damaged)?.into_iter().map(PortableVariant::decode);
                Tensor::from_vec(&self.shape, variants.collect::<Result<_>>()?)
            }
            _ if masked_crc(bytes) != self.entry.crc32c => Err(damaged()),
            DType::Bool => Tensor::from_bytes(DType::Bool, &self.shape, bytes),
            _ => Ok(stored),
        }
    }

    fn split_variants(&self, mut bytes: &[u8]) -> Option<Vec<Bytes>> {
        let mut crc = 0;
        let mut next = || {
            let length = usize::try_from(decode_varint(&mut bytes).ok()?).ok()?;
            let message = bytes.split_off(..length)?;
            (bytes.try_get_u32_le().ok()? == append_variant(&mut crc, message)).then(|| Bytes::copy_from_slice(message))
        };
        let messages = (0..self.shape.element_count().ok()?).map(|_| next()).collect::<Option<_>>();
        messages.filter(|_| mask(crc) == self.entry.crc32c)
    }

    fn decode_strings(&self, mut bytes: &[u8]) -> Option<Vec<Bytes>> {
        let count = self.shape.element_count().ok()?;
        let lengths: Vec<u64> = (0..count).map(|_| decode_varint(&mut bytes).ok()).collect::<Option<_>>()?;
        let crc = lengths.iter().copied().fold(0, append_length);
        if mask(crc32c_append(crc, bytes)) != self.entry.crc32c || bytes.try_get_u32_le().ok()? != mask(crc) {
            return None;
        }
        let next = |length: u64| bytes.split_off(..usize::try_from(length).ok()?).map(Bytes::copy_from_slice);
        lengths.into_iter().map(next).collect()
    }
}

fn read_at(file: &mut Reader, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
    if file.stream_position()? != offset {
        file.seek(SeekFrom::Start(offset))?;
    }
    file.read_exact(bytes)
}

/// Keeps the latest data file open, so that a run of small tensors does not cost an object store requests for each.
#[derive(Debug, Default)]
pub struct DataFiles(Mutex<Option<(PathBuf, Reader)>>);

impl DataFiles {
    fn with<T>(&self, path: &Path, read: impl FnOnce(&mut Reader) -> io::Result<T>) -> Result<T> {
        let kept = self.0.lock().take().filter(|(kept, _)| kept == path);
        let mut file = kept.map_or_else(|| Reader::open(path), |(_, file)| Ok(file))?;
        let result = read(&mut file).at(path)?;
        *self.0.lock() = Some((path.to_owned(), file));
        Ok(result)
    }
}
