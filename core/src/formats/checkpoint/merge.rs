//! Joining checkpoints that were written as separate shards.

use std::collections::BTreeMap;
use std::path::Path;

use super::commit::{commit, remove};
use super::index::{Entries, Index, data_path, index_path, insert_entry};
use crate::storage::paths::AtPath;
use crate::storage::{self, Reader, create_folder, folder_of, is_same_file};
use crate::{Result, ensure};

/// Joins the checkpoints at `sources` into one at `destination`, as `MergeV2Checkpoints` does, and removes them.
///
/// Data files are linked rather than copied where the file system allows. A failure leaves the sources, and any earlier
/// checkpoint at `destination`, as they were. With `delete_old_dirs`, source folders that become empty are removed.
///
/// # Errors
/// `InvalidArgument` if two sources hold the same tensor or the same slice.
pub fn merge(sources: &[impl AsRef<Path>], destination: impl AsRef<Path>, delete_old_dirs: bool) -> Result<()> {
    let destination = destination.as_ref();
    ensure!(!sources.is_empty(), InvalidArgument, "there are no checkpoints to merge into {}", destination.display());
    let (mut entries, mut shards) = (Entries::new(), Vec::new());
    for source in sources.iter().map(AsRef::as_ref) {
        let index = Index::read(source)?;
        index.require_supported().at(source)?;
        let (shard_count, mut new_ids) = (index.shard_count(), BTreeMap::new());
        for (key, mut entry) in index.entries {
            if entry.slices.is_empty() {
                entry.shard_id = *new_ids.entry(entry.shard_id).or_insert_with(|| {
                    shards.push(data_path(source, entry.shard_id, shard_count));
                    shards.len() as i32 - 1
                });
            }
            insert_entry(&mut entries, key, entry).at(source)?;
        }
    }
    shards.iter().try_for_each(|shard| Reader::open(shard).map(drop))?;
    let merged_index = index_path(destination);
    create_folder(folder_of(&merged_index))?;
    commit(destination, &entries, &shards)?;

    // The merge has succeeded, so whatever cannot be removed is only clutter.
    for source in sources.iter().map(AsRef::as_ref) {
        let index = index_path(source);
        if is_same_file(&index, &merged_index) == Ok(false) && remove(source).is_ok() && delete_old_dirs {
            let _ = storage::remove_folder(folder_of(&index));
        }
    }
    Ok(())
}
