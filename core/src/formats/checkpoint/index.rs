//! The contents of a `.index` file, and the names of a checkpoint's files.

use std::collections::BTreeMap;
use std::iter;
use std::path::{Path, PathBuf};

use super::table;
use crate::formats::FileKind;
use crate::proto::bundle::{BundleEntry, BundleHeader};
use crate::proto::{Message, VersionDef};
use crate::storage::paths::{AtPath, with_suffix};
use crate::storage::{self, write_atomically};
use crate::{Error, Result, Shape, ensure, error};

const FORMAT_VERSION: i32 = 1;
pub const INDEX_SUFFIX: &str = ".index";

/// Entries by key: the name of a tensor, or the key of one of its slices, which starts with a zero byte.
pub type Entries = BTreeMap<Vec<u8>, BundleEntry>;

pub fn index_path(prefix: &Path) -> PathBuf {
    with_suffix(prefix, INDEX_SUFFIX)
}

pub fn data_path(prefix: &Path, shard: i32, shard_count: i32) -> PathBuf {
    with_suffix(prefix, &format!(".data-{shard:05}-of-{shard_count:05}"))
}

/// The shard count in what [`data_path`] puts after the prefix.
pub fn shard_count_in(suffix: &str) -> Option<i32> {
    let (shard, count) = suffix.strip_prefix(".data-")?.split_once("-of-")?;
    shard.parse::<u32>().ok().and(count.parse().ok())
}

pub fn is_data_file(path: &Path) -> bool {
    shard_count_in(&suffix_of(path)).is_some()
}

/// The extension with its dot.
pub fn suffix_of(path: &Path) -> String {
    format!(".{}", path.extension().unwrap_or_default().display())
}

#[derive(Debug)]
pub struct Index {
    header: BundleHeader,
    pub entries: Entries,
}

impl Index {
    /// Reads the index, whether or not the data is of a kind that can be read here.
    pub fn read(prefix: &Path) -> Result<Index> {
        let path = index_path(prefix);
        Index::decode(&storage::read(&path)?).at(&path).map_err(|error| with_true_kind(error, &path))
    }

    fn decode(file: &[u8]) -> Result<Index> {
        let (mut header, mut entries) = (None, Entries::new());
        table::for_each_row(file, |key, value| {
            let malformed = |cause| error!(DataLoss, "the entry \"{}\" is malformed: {cause}", key.escape_ascii());
            if key.is_empty() {
                header = Some(BundleHeader::decode(value).map_err(malformed)?);
            } else {
                entries.insert(key.to_vec(), BundleEntry::decode(value).map_err(malformed)?);
            }
            Ok(())
        })?;
        Ok(Index { header: header.ok_or_else(|| error!(DataLoss, "the header is missing"))?, entries })
    }

    pub fn shard_count(&self) -> i32 {
        self.header.num_shards
    }

    pub fn require_supported(&self) -> Result<()> {
        ensure!(self.header.endianness == 0, Unimplemented, "big-endian checkpoints are not supported");
        let too_new = |version: &VersionDef| {
            version.min_consumer > FORMAT_VERSION || version.bad_consumers.contains(&FORMAT_VERSION)
        };
        let supported = !self.header.version.as_ref().is_some_and(too_new);
        ensure!(supported, Unimplemented, "the checkpoint needs a newer format than version {FORMAT_VERSION}");
        Ok(())
    }
}

/// Adds what a file that seems damaged really is, such as a Git LFS pointer.
pub fn with_true_kind(error: Error, path: &Path) -> Error {
    FileKind::Checkpoint.mistaken_for(path).iter().fold(error, |error, kind| error.note(kind.message()))
}

pub fn write_index(prefix: &Path, entries: &Entries, shard_count: i32) -> Result<()> {
    let version = VersionDef { producer: FORMAT_VERSION, ..VersionDef::default() };
    let header = BundleHeader { num_shards: shard_count, endianness: 0, version: Some(version) };
    let rows = entries.iter().map(|(key, entry)| (&key[..], entry.encode_to_vec()));
    let table = table::encode(iter::once((&[][..], header.encode_to_vec())).chain(rows));
    write_atomically(index_path(prefix), |file| file.write_all(&table))
}

/// The shape of an entry, whose elements are known to be countable.
pub fn shape_of(entry: &BundleEntry) -> Result<Shape> {
    let shape = entry.shape.as_ref().map_or(Ok(Shape::SCALAR), |shape| shape.to_shape());
    shape
        .and_then(|shape| shape.element_count().and(Ok(shape)))
        .map_err(|cause| error!(DataLoss, "{}", cause.message()))
}

/// Adds an entry. Its key may only be taken already if both entries list slices of the same tensor.
pub fn insert_entry(entries: &mut Entries, key: Vec<u8>, entry: BundleEntry) -> Result<()> {
    let Some(known) = entries.get_mut(&key) else {
        entries.insert(key, entry);
        return Ok(());
    };
    let name = String::from_utf8_lossy(&key);
    ensure!(!known.slices.is_empty() && !entry.slices.is_empty(), InvalidArgument, "{name:?} is saved twice");
    let same = known.dtype == entry.dtype && shape_of(known)? == shape_of(&entry)?;
    ensure!(same, InvalidArgument, "the slices of {name:?} disagree about its dtype or shape");
    known.slices.extend(entry.slices);
    Ok(())
}
