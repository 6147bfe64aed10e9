//! Putting a checkpoint's files in place and taking them away, in an order that is safe to interrupt.
//!
//! Replacing the index, all at once, is what commits a checkpoint, and no file that the current index refers to is ever
//! changed. The names of data files follow from the shard count, so when the old checkpoint has as many shards as the
//! new one, the new one is first committed with a count one higher, whose last shard nothing refers to. That frees the
//! usual names for a second commit. TensorFlow can read every state on the way.

use std::path::{Path, PathBuf};

use super::index::{Entries, INDEX_SUFFIX, Index, data_path, index_path, shard_count_in, write_index};
use crate::storage::{self, TemporaryFile, Writer, folder_of};
use crate::{Code, Result, ensure};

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
    let free = free_shard_count(prefix, count)?;
    if let Err(error) = install(prefix, entries, shards, free) {
        // A request to a store may yet take effect after it has failed here, and its index would need the data.
        if storage::is_on_disk(prefix) {
            let _ = remove_unused_data(prefix);
        }
        return Err(error);
    }
    tidy_up(prefix, entries, count, free);
    Ok(())
}

/// Makes `prefix` the checkpoint of `entries`, whose one shard `data` is writing straight to its place under
/// `shard_count`. This spares an object store the copy that stands in for a link.
pub fn commit_in_place(prefix: &Path, entries: &Entries, data: Writer, shard_count: i32) -> Result<()> {
    let is_free = current_shard_count(prefix)? != Some(shard_count);
    ensure!(is_free, Aborted, "another checkpoint was saved at {} meanwhile", prefix.display());
    data.finish()?;
    write_index(prefix, entries, shard_count)?;
    tidy_up(prefix, entries, 1, shard_count);
    Ok(())
}

/// A shard count under which `count` shards can be written without touching the checkpoint at `prefix`.
pub fn free_shard_count(prefix: &Path, count: i32) -> Result<i32> {
    Ok(count + i32::from(current_shard_count(prefix)? == Some(count)))
}

/// The save has succeeded. If this fails, the data files merely keep their interim names, or the old ones stay.
fn tidy_up(prefix: &Path, entries: &Entries, count: i32, committed_count: i32) {
    let interim: Vec<_> = (0..count).map(|shard| data_path(prefix, shard, committed_count)).collect();
    if committed_count == count || install(prefix, entries, &interim, count).is_ok() || storage::is_on_disk(prefix) {
        let _ = remove_unused_data(prefix);
    }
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
