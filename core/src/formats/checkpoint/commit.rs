//! Putting a checkpoint's files in place and taking them away, in an order that is safe to interrupt.
//!
//! Replacing the index, all at once, is what commits a checkpoint, and no file that the current index refers to is ever
//! changed. The names of data files follow from the shard count, so when the old checkpoint has as many shards as the
//! new one, the new one is first committed with a count one higher, whose last shard nothing refers to. That frees the
//! usual names for a second commit. TensorFlow can read every state on the way.

use std::path::{Path, PathBuf};

use super::index::{Entries, INDEX_SUFFIX, Index, data_path, index_path, shard_count_in, write_index};
use crate::storage::{self, TemporaryFile, folder_of};
use crate::{Code, Result};

/// Whether there is a checkpoint at `prefix`.
pub fn exists(prefix: impl AsRef<Path>) -> Result<bool> {
    storage::is_file(index_path(prefix.as_ref()))
}

/// Deletes the index, data and `.meta` files at `prefix`, and what interrupted saves left there. None need exist.
pub fn remove(prefix: impl AsRef<Path>) -> Result<()> {
    let prefix = prefix.as_ref();
    storage::remove(index_path(prefix))?;
    remove_files(prefix, |suffix| {
        let suffix = suffix.split_once(TemporaryFile::MARK).map_or(suffix, |(of_target, _)| of_target);
        suffix == INDEX_SUFFIX || suffix == ".meta" || shard_count_in(suffix).is_some()
    })
}

/// Makes `prefix` the checkpoint of `entries`, whose data is in `shards`. Those files stay where they are.
pub fn commit(prefix: &Path, entries: &Entries, shards: &[PathBuf]) -> Result<()> {
    // Saves to one folder take turns here, if its file system has locks.
    let _turn = storage::lock_folder(folder_of(&index_path(prefix)));
    let count = shards.len() as i32;
    let committed = if current_shard_count(prefix)? == Some(count) {
        install(prefix, entries, shards, count + 1).map(|()| {
            let interim: Vec<_> = (0..count).map(|shard| data_path(prefix, shard, count + 1)).collect();
            // The save has succeeded. If this fails, the data files merely keep their interim names.
            let _ = install(prefix, entries, &interim, count);
        })
    } else {
        install(prefix, entries, shards, count)
    };
    let _ = remove_unused_data(prefix);
    committed
}

/// The shard count of the checkpoint at `prefix`, if there is one worth protecting.
fn current_shard_count(prefix: &Path) -> Result<Option<i32>> {
    match Index::read(prefix) {
        Err(error) if matches!(error.code(), Code::NotFound | Code::DataLoss) => Ok(None),
        index => Ok(Some(index?.shard_count())),
    }
}

/// One commit, under a shard count that the current index does not have.
pub(super) fn install(prefix: &Path, entries: &Entries, shards: &[PathBuf], shard_count: i32) -> Result<()> {
    for (source, shard) in shards.iter().zip(0..) {
        storage::duplicate(source, &data_path(prefix, shard, shard_count))?;
    }
    storage::sync_folder(folder_of(&index_path(prefix)))?;
    write_index(prefix, entries, shard_count)
}

fn remove_unused_data(prefix: &Path) -> Result<()> {
    let used = current_shard_count(prefix)?;
    remove_files(prefix, |suffix| shard_count_in(suffix).is_some_and(|count| Some(count) != used))
}

/// Removes the files whose names are `prefix` and a suffix that `doomed` accepts.
fn remove_files(prefix: &Path, doomed: impl Fn(&str) -> bool) -> Result<()> {
    // The prefix may end in a separator, so its folder and name are those of the index.
    let index = index_path(prefix);
    let (folder, name) = (folder_of(&index), index.file_name().unwrap_or_default().as_encoded_bytes());
    let stem = name.strip_suffix(INDEX_SUFFIX.as_bytes()).unwrap_or(name);
    let entries = match storage::list(folder) {
        Err(error) if error.code() == Code::NotFound => return Ok(()),
        entries => entries?,
    };
    for name in entries.iter().map(storage::Entry::name) {
        if name.as_encoded_bytes().strip_prefix(stem).is_some_and(|suffix| str::from_utf8(suffix).is_ok_and(&doomed)) {
            storage::remove(folder.join(name))?;
        }
    }
    Ok(())
}
