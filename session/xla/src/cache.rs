//! Executables on disk. A file holds the SHA-256 hash of the plugin's bytes, and then those bytes.
//!
//! The cache only saves time, so a file that cannot be read or written counts as absent.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use sha2::{Digest, Sha256};

const EXTENSION: &str = "xla";
/// Beyond this, the files that have gone unused for longest are removed.
const MOST_BYTES: u64 = 2 << 30;

pub type Key = [u8; 32];

pub fn key(parts: &[&[u8]]) -> Key {
    let add = |hash: Sha256, part: &&[u8]| hash.chain_update((part.len() as u64).to_le_bytes()).chain_update(part);
    parts.iter().fold(Sha256::new(), add).finalize().into()
}

fn file(folder: &Path, key: &Key) -> PathBuf {
    folder.join(key.iter().map(|byte| format!("{byte:02x}")).collect::<String>()).with_extension(EXTENSION)
}

pub fn load(folder: &Path, name: &Key) -> Option<Vec<u8>> {
    let path = file(folder, name);
    let contents = fs::read(&path).ok()?;
    let (hash, bytes) = contents.split_first_chunk()?;
    let _ = File::options().append(true).open(&path).and_then(|file| file.set_modified(SystemTime::now()));
    (*hash == key(&[name, bytes])).then(|| bytes.to_vec())
}

pub fn store(folder: &Path, name: &Key, bytes: &[u8]) {
    let path = file(folder, name);
    let draft = path.with_extension(format!("{}.draft", std::process::id()));
    let written = fs::create_dir_all(folder).and_then(|()| fs::write(&draft, [&key(&[name, bytes]), bytes].concat()));
    if written.and_then(|()| fs::rename(&draft, path)).is_err() {
        let _ = fs::remove_file(draft);
    }
    trim(folder, MOST_BYTES);
}

fn trim(folder: &Path, most_bytes: u64) {
    let is_ours = |path: &PathBuf| {
        path.extension().is_some_and(|own| own == EXTENSION) && path.file_stem().is_some_and(|stem| stem.len() == 64)
    };
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).filter(is_ours);
    let facts =
        |path: PathBuf| path.metadata().ok().and_then(|facts| Some((facts.modified().ok()?, facts.len(), path)));
    let (mut files, mut total) = (Vec::from_iter(paths.filter_map(facts)), 0);
    files.sort();
    for (_, size, path) in files.into_iter().rev() {
        total += size;
        if total > most_bytes {
            let _ = fs::remove_file(path);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_file_is_absent_and_the_oldest_go_first() {
        let folder = tempfile::tempdir().unwrap();
        let (folder, names) = (folder.path(), [b"a", b"b", b"c"].map(|name| key(&[name])));
        names.iter().for_each(|name| store(folder, name, b"program"));
        assert_eq!(load(folder, &names[0]).unwrap(), b"program");
        fs::copy(file(folder, &names[0]), file(folder, &names[1])).unwrap();
        assert_eq!(load(folder, &names[1]), None);

        fs::write(folder.join("notes.xla"), [0; 100]).unwrap();
        File::options()
            .append(true)
            .open(file(folder, &names[2]))
            .unwrap()
            .set_modified(SystemTime::UNIX_EPOCH)
            .unwrap();
        trim(folder, 2 * 39);
        assert_eq!(names.map(|name| file(folder, &name).exists()), [true, true, false]);
        assert!(folder.join("notes.xla").exists());
    }
}
