//! Keeping a thread's file access inside some folders.

use std::cell::RefCell;
use std::io::{self, ErrorKind};
use std::marker::PhantomData;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use super::paths::AtPath;
use super::schemes::{Location, locate};
use crate::{Result, ensure};

/// As many as Linux follows in one path.
const MOST_LINKS: usize = 40;

thread_local! {
    static CURRENT: RefCell<Option<Confinement>> = const { RefCell::new(None) };
}

/// The folders to which a thread's file access is limited. Any other path is `PermissionDenied`, whether or not
/// something is there.
///
/// Sessions carry it over to the threads that work for a confined one. A path is checked just before it is used, so
/// this does not hold against another process that swaps symbolic links inside an allowed folder.
///
/// ```
/// # use tensorweir_core::{Code, storage::{self, Confinement}};
/// # let folder = tempfile::tempdir().unwrap();
/// let _confined = Confinement::to([folder.path()])?.enter();
/// storage::write(folder.path().join("inside"), "text")?;
/// assert_eq!(storage::read(folder.path().join("../outside")).unwrap_err().code(), Code::PermissionDenied);
/// # Ok::<(), tensorweir_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Confinement {
    writable: Arc<Allowed>,
    /// `None` stands for everything.
    readable: Option<Arc<Allowed>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Access {
    Read,
    Write,
}

#[derive(Clone, Debug, Default)]
struct Allowed {
    /// Absolute, and free of symbolic links.
    folders: Vec<PathBuf>,
    /// The folders and links that lead to those. A path may pass through them, and through nothing else outside.
    approaches: Vec<PathBuf>,
    /// Schemes in lower case, each with a prefix that has no final slash.
    prefixes: Vec<(String, String)>,
}

/// Keeps its thread confined. Dropping it brings back what held before.
#[derive(Debug)]
#[must_use = "the confinement ends when this is dropped"]
pub struct ConfinementGuard {
    before: Option<Confinement>,
    stays_on_its_thread: PhantomData<*const ()>,
}

impl Confinement {
    /// Allows these folders and all below them; none allows nothing. Each is a local folder, which need not exist
    /// yet, or a prefix such as `s3://bucket/folder`.
    ///
    /// # Errors
    /// `InvalidArgument` for an empty path or a URL with `..` in it, and the error of a folder that cannot be examined.
    pub fn to(folders: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Confinement> {
        let allowed = Arc::new(Allowed::default().with(folders)?);
        Ok(Confinement { readable: Some(Arc::clone(&allowed)), writable: allowed })
    }

    /// Also allows reading, but not changing, what is in these folders. It fails as [`to`](Confinement::to) does.
    pub fn also_reading(self, folders: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Confinement> {
        let readable = self.readable.map(|allowed| Arc::unwrap_or_clone(allowed).with(folders)).transpose()?;
        Ok(Confinement { readable: readable.map(Arc::new), ..self })
    }

    /// Allows reading any file, so that only changes are confined.
    #[must_use]
    pub fn reading_anywhere(self) -> Confinement {
        Confinement { readable: None, ..self }
    }

    /// The confinement of this thread.
    #[inline]
    pub fn current() -> Option<Confinement> {
        CURRENT.try_with(|current| current.borrow().clone()).ok().flatten()
    }

    /// Confines this thread, in place of any earlier confinement, until the result is dropped.
    pub fn enter(&self) -> ConfinementGuard {
        Confinement::adopt(Some(self.clone()))
    }

    /// Takes on what [`Confinement::current`] gave on another thread. A pool's thread serves many callers, so `None`
    /// lifts its own confinement.
    #[doc(hidden)]
    pub fn adopt(confinement: Option<Confinement>) -> ConfinementGuard {
        ConfinementGuard { before: CURRENT.replace(confinement), stays_on_its_thread: PhantomData }
    }

    /// Has `work` run under this thread's confinement, on whichever thread calls it.
    #[doc(hidden)]
    pub fn inherited_by<T>(work: impl FnOnce() -> T) -> impl FnOnce() -> T {
        let confinement = Confinement::current();
        move || {
            let _confined = Confinement::adopt(confinement);
            work()
        }
    }
}

impl Drop for ConfinementGuard {
    fn drop(&mut self) {
        _ = CURRENT.try_with(|current| current.replace(self.before.take()));
    }
}

/// Fails if this thread may not use `path`, which is at `location`.
pub(super) fn require_allowed(path: &Path, location: &Location<'_>, access: Access) -> Result<()> {
    let allowed =
        Confinement::current().and_then(|own| if access == Access::Write { Some(own.writable) } else { own.readable });
    ensure!(
        allowed.is_none_or(|allowed| allowed.holds(location)),
        PermissionDenied,
        "{} is outside the folders that this process may {}; allow its folder with --allow-path or Confinement::to",
        path.display(),
        if access == Access::Write { "change" } else { "use" }
    );
    Ok(())
}

impl Allowed {
    fn with(mut self, folders: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Allowed> {
        for folder in folders {
            let folder = folder.as_ref();
            ensure!(!folder.as_os_str().is_empty(), InvalidArgument, "an allowed folder cannot be an empty path");
            match locate(folder)? {
                Location::Disk(name) => {
                    let real = follow(name, &mut |step| {
                        self.approaches.push(step.to_owned());
                        true
                    });
                    self.folders.push(real.at(folder)?);
                }
                Location::Url { scheme, rest } => {
                    ensure!(!climbs(rest), InvalidArgument, "{}: an allowed URL cannot have \"..\"", folder.display());
                    self.prefixes.push((scheme, rest.trim_end_matches('/').to_owned()));
                }
            }
        }
        Ok(self)
    }

    fn holds(&self, location: &Location<'_>) -> bool {
        match location {
            Location::Disk(name) => {
                let is_inside = |path: &Path| self.folders.iter().any(|folder| path.starts_with(folder));
                let is_on_the_way = |path: &Path| self.approaches.iter().any(|approach| approach.starts_with(path));
                // A detour that ends inside would still show what exists outside, or create folders there.
                follow(name, &mut |step| is_inside(step) || is_on_the_way(step)).is_ok_and(|real| is_inside(&real))
            }
            Location::Url { scheme, rest } => {
                let is_below = |prefix: &str| {
                    prefix.is_empty()
                        || rest.strip_prefix(prefix).is_some_and(|it| it.is_empty() || it.starts_with('/'))
                };
                !climbs(rest) && self.prefixes.iter().any(|(own, prefix)| own == scheme && is_below(prefix))
            }
        }
    }
}

/// Whether some store or proxy could take a part of a URL for the parent folder.
fn climbs(url: &str) -> bool {
    url.to_ascii_lowercase().replace("%2e", ".").replace("%2f", "/").split(['/', '\\']).any(|part| part == "..")
}

/// Where a path leads once its links are followed, whether or not anything is there. No place is looked at before
/// `may_visit` has agreed to it.
fn follow(path: &Path, may_visit: &mut dyn FnMut(&Path) -> bool) -> io::Result<PathBuf> {
    let mut real = if path.is_absolute() { PathBuf::new() } else { std::env::current_dir()? };
    walk(&mut real, path, &mut 0, may_visit).map(|()| real)
}

fn walk(
    real: &mut PathBuf,
    path: &Path,
    links: &mut usize,
    may_visit: &mut dyn FnMut(&Path) -> bool,
) -> io::Result<()> {
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => _ = real.pop(),
            Component::Prefix(_) | Component::RootDir => real.push(part),
            Component::Normal(name) => {
                real.push(name);
                if !may_visit(real) {
                    return Err(ErrorKind::PermissionDenied.into());
                }
                if is_link(real)? {
                    *links += 1;
                    if *links > MOST_LINKS {
                        return Err(io::Error::other("too many levels of symbolic links"));
                    }
                    let target = real.read_link()?;
                    real.pop();
                    walk(real, &target, links, may_visit)?;
                }
            }
        }
    }
    Ok(())
}

fn is_link(path: &Path) -> io::Result<bool> {
    match path.symlink_metadata() {
        Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(false),
        found => found.map(|found| found.is_symlink()),
    }
}
