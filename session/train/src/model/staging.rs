//! Writing a folder that appears whole or not at all.

use std::hash::{BuildHasher, RandomState};
use std::path::Path;

use tensorweir_core::{Result, ensure, error, storage};

/// On disk, `fill` writes a hidden folder, which is then renamed. Other stores cannot rename a folder, so there it
/// writes in place, and must write last the file that marks the folder as whole.
pub(super) fn write_folder(folder: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let is_free = match storage::metadata(folder)? {
        Some(found) => found.is_folder() && storage::list(folder)?.is_empty(),
        None => true,
    };
    ensure!(is_free, AlreadyExists, "{} is not empty; export to a new folder", folder.display());
    let name = folder.file_name().ok_or_else(|| error!(InvalidArgument, "{} has no name", folder.display()))?;
    let target = if storage::is_on_disk(folder) {
        storage::folder_of(folder).join(format!(".{}.tmp-{:016x}", name.display(), RandomState::new().hash_one(())))
    } else {
        folder.to_owned()
    };
    let outcome = storage::create_folder(&target).and_then(|()| fill(&target)).and_then(|()| {
        if target == folder {
            return Ok(());
        }
        // Not every system renames onto an empty folder.
        let _ = storage::remove_folder(folder);
        storage::rename(&target, folder)?;
        storage::sync_folder(storage::folder_of(folder))
    });
    outcome.inspect_err(|_| remove_tree(&target))
}

/// As far as it can: the error to report is the one that led here.
fn remove_tree(folder: &Path) {
    for entry in storage::list(folder).unwrap_or_default() {
        let path = folder.join(entry.name());
        if storage::is_folder(&path) == Ok(true) {
            remove_tree(&path);
        } else {
            let _ = storage::remove(&path);
        }
    }
    let _ = storage::remove_folder(folder);
}
