//! Finding the photos in a folder that has a subfolder for each class.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use tensorweir::custom::ensure;
use tensorweir::{Error, Result};

/// Formats that cannot be decoded are here too, so that such photos are reported and not silently left out.
const PHOTO_EXTENSIONS: &[&str] =
    &["jpg", "jpeg", "jpe", "jfif", "png", "gif", "bmp", "webp", "heic", "heif", "avif", "tif", "tiff", "jxl", "jp2"];
/// What file managers and archivers leave behind, apart from names that start with a dot.
const CLUTTER: &[&str] = &["Thumbs.db", "desktop.ini", "__MACOSX", "@eaDir"];

pub struct Photo {
    /// Relative to the image folder.
    pub path: PathBuf,
    pub label: usize,
}

/// All in the order of names, whatever order the file system lists them in.
#[derive(Default)]
pub struct Collection {
    pub classes: Vec<String>,
    pub photos: Vec<Photo>,
    /// The files that are no photos or have no class, without clutter.
    pub ignored: Vec<PathBuf>,
}

impl Collection {
    pub fn find(root: &Path) -> Result<Collection> {
        let mut found = Collection::default();
        let mut ancestors = vec![real_path(root)?];
        for name in visible_names(root)? {
            if !root.join(&name).is_dir() {
                found.ignored.push(name);
                continue;
            }
            let before = found.photos.len();
            found.add_folder(root, &name, &mut ancestors)?;
            if found.photos.len() > before {
                // The labels file has a line for each.
                found.classes.push(name.to_string_lossy().replace(char::is_control, " "));
            }
        }
        let layout = "each class needs a subfolder, as in daisy/1.jpg";
        ensure!(!found.photos.is_empty(), InvalidArgument, "{} has no labelled photos; {layout}", root.display());
        Ok(found)
    }

    /// Links are followed, except back to one of the `ancestors`.
    fn add_folder(&mut self, root: &Path, folder: &Path, ancestors: &mut Vec<PathBuf>) -> Result<()> {
        let real = real_path(&root.join(folder))?;
        if ancestors.contains(&real) {
            return Ok(());
        }
        ancestors.push(real);
        for path in visible_names(&root.join(folder))?.into_iter().map(|name| folder.join(name)) {
            let full = root.join(&path);
            if full.is_dir() {
                self.add_folder(root, &path, ancestors)?;
            } else if is_photo(&full) {
                self.photos.push(Photo { path, label: self.classes.len() });
            } else {
                self.ignored.push(path);
            }
        }
        ancestors.pop();
        Ok(())
    }
}

fn real_path(path: &Path) -> Result<PathBuf> {
    path.canonicalize().map_err(|cause| Error::io(path, &cause))
}

fn visible_names(folder: &Path) -> Result<Vec<PathBuf>> {
    let listed = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.file_name().into())).collect());
    let mut names: Vec<PathBuf> = listed.map_err(|cause| Error::io(folder, &cause))?;
    let is_clutter = |name: &OsStr| {
        name.as_encoded_bytes().starts_with(b".") || CLUTTER.iter().any(|clutter| name.eq_ignore_ascii_case(clutter))
    };
    names.retain(|name| !is_clutter(name.as_os_str()));
    names.sort();
    Ok(names)
}

/// By its extension, or else by its first bytes.
fn is_photo(path: &Path) -> bool {
    let (extension, mut start) = (path.extension().unwrap_or_default(), [0; 4]);
    PHOTO_EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known))
        || (path.is_file()
            && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
            && matches!(start, [0xff, 0xd8, 0xff, _] | [0x89, b'P', b'N', b'G']))
}
