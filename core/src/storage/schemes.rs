//! Which file system a path belongs to.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use parking_lot::RwLock;

use super::FileSystem;
use super::confinement::{Access, require_allowed};
use super::local::Local;
use super::paths::{is_scheme, split_scheme};
use crate::{Result, bail, ensure};

type Shared = Arc<dyn FileSystem>;

static LOCAL: LazyLock<Shared> = LazyLock::new(|| Arc::new(Local));
static REGISTERED: LazyLock<RwLock<BTreeMap<String, Shared>>> = LazyLock::new(|| {
    RwLock::new(BTreeMap::from([
        #[cfg(feature = "cloud")]
        ("gs".to_owned(), Arc::new(super::CloudStorage::gcs_from_env()) as Shared),
        #[cfg(feature = "cloud")]
        ("s3".to_owned(), Arc::new(super::CloudStorage::s3_from_env()) as Shared),
    ]))
});

/// Has `system` serve every path that starts with `{scheme}://`, in the whole process and in place of any earlier one.
///
/// # Errors
/// `InvalidArgument` if `scheme` is `file`, or is not a letter followed by letters, digits, `+`, `-` and `.`.
pub fn register_file_system(scheme: &str, system: impl FileSystem + 'static) -> Result<()> {
    ensure!(is_scheme(scheme), InvalidArgument, "{scheme:?} is not a scheme, such as the \"s3\" of s3://bucket/file");
    let scheme = scheme.to_ascii_lowercase();
    ensure!(scheme != "file", InvalidArgument, "file:// always means the local disk");
    let _replaced = REGISTERED.write().insert(scheme, Arc::new(system));
    Ok(())
}

/// Where a path points.
pub(super) enum Location<'a> {
    Disk(&'a Path),
    /// A scheme in lower case, and what follows its `://`.
    Url {
        scheme: String,
        rest: &'a str,
    },
}

pub(super) fn locate(path: &Path) -> Result<Location<'_>> {
    let Some((scheme, rest)) = split_scheme(path) else { return Ok(Location::Disk(path)) };
    let (scheme, shown) = (scheme.to_ascii_lowercase(), path.display());
    if scheme != "file" {
        return Ok(Location::Url { scheme, rest });
    }
    let name = rest.strip_prefix("localhost").unwrap_or(rest);
    ensure!(name.starts_with('/'), InvalidArgument, "{shown}: file:// takes an absolute path, as in file:///tmp/a");
    Ok(Location::Disk(Path::new(name)))
}

/// The file system of `path`, and the name that it knows the file by. Every access to a file starts here.
pub(super) fn resolve(path: &Path) -> Result<(Shared, &Path)> {
    resolve_for(Access::Read, path)
}

/// Like [`resolve`], for a file or folder that is to be made, changed or removed.
pub(super) fn resolve_to_change(path: &Path) -> Result<(Shared, &Path)> {
    resolve_for(Access::Write, path)
}

fn resolve_for(access: Access, path: &Path) -> Result<(Shared, &Path)> {
    let (location, shown) = (locate(path)?, path.display());
    require_allowed(path, &location, access)?;
    let scheme = match location {
        Location::Disk(name) => return Ok((Arc::clone(&LOCAL), name)),
        Location::Url { scheme, .. } => scheme,
    };
    let registered = REGISTERED.read();
    match registered.get(&scheme) {
        Some(system) => Ok((Arc::clone(system), path)),
        None if scheme == "gs" || scheme == "s3" => {
            bail!(Unimplemented, "{shown}: {scheme}:// needs a build with the cargo feature \"cloud\"")
        }
        None => {
            let known: String = registered.keys().map(|scheme| format!(", {scheme}://")).collect();
            bail!(
                Unimplemented,
                "{shown}: no file system serves {scheme}://; use a plain path{known} or file://, or add one with \
                 register_file_system"
            )
        }
    }
}

pub(super) fn resolve_both<'a>(from: &'a Path, to: &'a Path) -> Result<(Shared, &'a Path, &'a Path)> {
    let ((system, source), (other, target)) = (resolve_to_change(from)?, resolve_to_change(to)?);
    let same = Arc::ptr_eq(&system, &other);
    ensure!(same, Unimplemented, "{} cannot be moved to {}, in another file system", from.display(), to.display());
    Ok((system, source, target))
}

pub(super) fn is_local(system: &Shared) -> bool {
    Arc::ptr_eq(system, &LOCAL)
}

#[cfg(all(test, not(feature = "cloud")))]
mod tests {
    #[test]
    fn object_stores_name_the_missing_feature() {
        for path in ["gs://bucket/file", "S3://bucket/file"] {
            let error = crate::storage::read(path).unwrap_err();
            assert!(error.code() == crate::Code::Unimplemented && error.message().contains("\"cloud\""), "{error}");
        }
    }
}
