//! Writing tensors to a checkpoint.

use std::path::{Path, PathBuf};

use super::commit::{commit, commit_in_place, free_shard_count};
use super::data::write_tensor;
use super::index::{Entries, data_path, insert_entry};
use super::region;
use super::slice::{SliceSpec, region_of, slice_key};
use crate::proto::PortableVariant;
use crate::proto::bundle::BundleEntry;
use crate::storage::{self, TemporaryFile, WriteMode, Writer, create_folder, folder_of};
use crate::{DType, Error, Result, Tensor, Variant, ensure};

/// Writes a checkpoint of one shard, which appears only when [`finish`](CheckpointWriter::finish) is called.
///
/// Whenever a save fails or the process dies, the prefix holds either the checkpoint it held before or all of the new
/// one. Dropping an unfinished writer removes what it wrote.
#[derive(Debug)]
pub struct CheckpointWriter {
    prefix: PathBuf,
    data: Writer,
    place: Place,
    /// The length of the data so far, or the error that left it unknown.
    length: Result<u64>,
    entries: Entries,
}

/// Where the data is being written.
#[derive(Debug)]
enum Place {
    Temporary(TemporaryFile),
    Final { shard_count: i32 },
}

impl CheckpointWriter {
    /// Starts a checkpoint at `prefix`, creating any folders that are missing.
    pub fn create(prefix: impl AsRef<Path>) -> Result<CheckpointWriter> {
        let prefix = prefix.as_ref();
        let path = data_path(prefix, 0, 1);
        create_folder(folder_of(&path))?;
        let (place, data) = if storage::is_on_disk(prefix) {
            TemporaryFile::beside(&path).map(|(file, data)| (Place::Temporary(file), data))?
        } else {
            let shard_count = free_shard_count(prefix, 1)?;
            (Place::Final { shard_count }, Writer::create(data_path(prefix, 0, shard_count), WriteMode::Atomic)?)
        };
        Ok(CheckpointWriter { prefix: prefix.to_owned(), data, place, length: Ok(0), entries: Entries::new() })
    }

    /// Adds a whole tensor under a name that has not been used.
    pub fn add(&mut self, name: &str, tensor: &Tensor) -> Result<()> {
        require_savable(name, tensor)?;
        ensure!(!self.entries.contains_key(name.as_bytes()), InvalidArgument, "{name:?} is saved twice");
        self.store(name.into(), tensor)
    }

    /// Adds `tensor` as one slice of the larger tensor `name`. It may not overlap a slice added before.
    pub fn add_slice(&mut self, name: &str, spec: &SliceSpec, tensor: &Tensor) -> Result<()> {
        require_savable(name, tensor)?;
        let (shape, expected) = (tensor.shape(), spec.slice_shape());
        ensure!(*shape == expected, InvalidArgument, "slice \"{spec}\" of {name:?} has shape {expected}, not {shape}");
        if shape == spec.full_shape() {
            return self.add(name, tensor);
        }
        let earlier = self.entries.get(name.as_bytes()).into_iter().flat_map(|entry| &entry.slices);
        let mut earlier = earlier.filter_map(|slice| region_of(slice, spec.full_shape()));
        let overlaps = earlier.any(|place| region::intersection(&place, spec.ranges()).is_some());
        ensure!(!overlaps, InvalidArgument, "slice \"{spec}\" of {name:?} overlaps another");
        let slice = spec.to_proto();
        let key = slice_key(name, &slice);
        let (dtype, shape) = (tensor.dtype().number(), Some(spec.full_shape().into()));
        let listing = BundleEntry { dtype, shape, slices: vec![slice], ..BundleEntry::default() };
        insert_entry(&mut self.entries, name.into(), listing)?;
        self.store(key, tensor)
    }

    /// Stores the checkpoint, in place of any that has the same prefix.
    pub fn finish(self) -> Result<()> {
        self.length?;
        match self.place {
            Place::Temporary(file) => {
                self.data.finish_durably()?;
                commit(&self.prefix, &self.entries, &[file.path().to_owned()])
            }
            Place::Final { shard_count } => commit_in_place(&self.prefix, &self.entries, self.data, shard_count),
        }
    }

    fn store(&mut self, key: Vec<u8>, tensor: &Tensor) -> Result<()> {
        let offset = self.length.clone()?;
        let written =
            write_tensor(&mut self.data, tensor).map_err(|cause| Error::io(data_path(&self.prefix, 0, 1), &cause));
        self.length = written.clone().map(|(size, _)| offset + size);
        let (size, crc32c) = written?;
        let (dtype, shape) = (tensor.dtype().number(), Some(tensor.shape().into()));
        self.entries.insert(key, BundleEntry { dtype, shape, offset, size, crc32c, ..BundleEntry::default() });
        Ok(())
    }
}

fn require_savable(name: &str, tensor: &Tensor) -> Result<()> {
    // These keys belong to the header and to slices.
    ensure!(!name.is_empty() && !name.starts_with('\0'), InvalidArgument, "a tensor cannot be saved as {name:?}");
    let is_value = tensor.dtype() != DType::Resource;
    ensure!(is_value, InvalidArgument, "{name:?} is a resource handle; save the variable's value instead");
    let is_portable = tensor.as_slice::<Variant>().into_iter().flatten().all(PortableVariant::can_encode);
    ensure!(is_portable, Unimplemented, "{name:?} is a dataset or an empty variant, which cannot be serialized");
    Ok(())
}
