//! Amazon S3, stores that speak its protocol, and Google Cloud Storage.

mod download;
mod errors;
mod settings;
mod task;
mod upload;

use std::collections::HashMap;
use std::fmt;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use download::Download;
use object_store::path::Path as Key;
use object_store::{ObjectStore, ObjectStoreExt};
use parking_lot::Mutex;
use settings::{Access, Settings};
use task::Task;
use upload::Upload;

use super::file_system::copy;
use super::paths::split_scheme;
use super::{Entry, FileSystem, Metadata, ReadableFile, WritableFile, WriteMode};
use crate::error;

/// A server copies within one request, which has a time limit, and which S3 refuses beyond 5 GB.
const LARGEST_SERVER_COPY: u64 = 1 << 30;

/// An object store, whose paths are `scheme://bucket/name`. It needs the cargo feature `cloud`.
///
/// `s3://` and `gs://` start out configured from the environment. Pass one of these to
/// [`register_file_system`](super::register_file_system) to replace either, or to add a store under another scheme.
///
/// Its calls block, and may come from any thread, including one of an async runtime.
pub struct CloudStorage {
    settings: Settings,
    buckets: Mutex<HashMap<String, Arc<dyn ObjectStore>>>,
}

impl CloudStorage {
    /// S3 with these keys. No other credentials are looked for.
    pub fn s3(access_key_id: impl Into<String>, secret_access_key: impl Into<String>) -> CloudStorage {
        CloudStorage::with(Access::S3Keys { id: access_key_id.into(), secret: secret_access_key.into() })
    }

    /// S3 without credentials, for public buckets.
    pub fn s3_anonymous() -> CloudStorage {
        CloudStorage::with(Access::S3Anonymous)
    }

    /// S3 as the `AWS_*` variables describe it. If they give no credentials, the machine's metadata service is asked.
    pub fn s3_from_env() -> CloudStorage {
        CloudStorage::with(Access::S3Environment)
    }

    /// Google Cloud Storage with the contents of a service account's JSON key. No other credentials are looked for.
    pub fn gcs(service_account_key: impl Into<String>) -> CloudStorage {
        CloudStorage::with(Access::GcsKey(service_account_key.into()))
    }

    /// Google Cloud Storage without credentials, for public buckets and emulators.
    pub fn gcs_anonymous() -> CloudStorage {
        CloudStorage::with(Access::GcsAnonymous)
    }

    /// Google Cloud Storage with application default credentials: those of `GOOGLE_APPLICATION_CREDENTIALS`, of
    /// `gcloud`, or of the machine's metadata service.
    pub fn gcs_from_env() -> CloudStorage {
        CloudStorage::with(Access::GcsEnvironment)
    }

    /// The server's URL, such as `http://localhost:8333`. The default is Amazon's or Google's.
    #[must_use]
    pub fn endpoint(self, url: impl Into<String>) -> CloudStorage {
        CloudStorage::of(Settings { endpoint: Some(url.into()), ..self.settings })
    }

    /// The region of S3 buckets. The default is `us-east-1`.
    #[must_use]
    pub fn region(self, region: impl Into<String>) -> CloudStorage {
        CloudStorage::of(Settings { region: Some(region.into()), ..self.settings })
    }

    /// How long one request may take, and for how long a failing one is repeated, at most ten times. The default is two
    /// minutes.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> CloudStorage {
        CloudStorage::of(Settings { timeout, ..self.settings })
    }

    fn with(access: Access) -> CloudStorage {
        CloudStorage::of(Settings { access, endpoint: None, region: None, timeout: Duration::from_secs(120) })
    }

    fn of(settings: Settings) -> CloudStorage {
        CloudStorage { settings, buckets: Mutex::default() }
    }

    fn locate(&self, path: &Path) -> io::Result<Object> {
        let rest = split_scheme(path).map_or("", |(_, rest)| rest);
        let (bucket, name) = rest.split_once('/').unwrap_or((rest, ""));
        let is_bucket = bucket.starts_with(|first: char| first.is_ascii_alphanumeric())
            && bucket.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte));
        if !is_bucket {
            return Err(io::Error::other(error!(InvalidArgument, "{bucket:?} is not the name of a bucket")));
        }
        let parts: Vec<_> = name.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        let key = Key::parse(parts.join("/")).map_err(|cause| io::Error::new(ErrorKind::InvalidInput, cause))?;
        let mut buckets = self.buckets.lock();
        if !buckets.contains_key(bucket) {
            buckets.insert(bucket.to_owned(), self.settings.connect(bucket)?);
        }
        Ok(Object { bucket: Arc::clone(&buckets[bucket]), key })
    }

    fn locate_file(&self, path: &Path) -> io::Result<Object> {
        let object = self.locate(path)?;
        if object.key.is_root() { Err(ErrorKind::IsADirectory.into()) } else { Ok(object) }
    }
}

/// A name in a bucket.
#[derive(Clone)]
struct Object {
    bucket: Arc<dyn ObjectStore>,
    key: Key,
}

impl Object {
    fn start<T, F>(&self, request: impl FnOnce(Object) -> F) -> io::Result<Task<T>>
    where
        T: Send + 'static,
        F: Future<Output = object_store::Result<T>> + Send + 'static,
    {
        Task::start(request(self.clone()))
    }

    /// `None` if there is no such file.
    fn length(&self) -> io::Result<Option<u64>> {
        match self.start(|it| async move { it.bucket.head(&it.key).await })?.wait() {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
            found => Ok(Some(found?.size)),
        }
    }

    fn entries(&self) -> io::Result<Vec<Entry>> {
        let found = self.start(|it| async move { it.bucket.list_with_delimiter(Some(&it.key)).await })?.wait()?;
        // Some tools mark a folder with an empty object of its own name.
        let files = found.objects.iter().filter(|file| file.location != self.key);
        let files = files.filter_map(|file| file.location.filename()).map(Entry::file);
        Ok(files.chain(found.common_prefixes.iter().filter_map(Key::filename).map(Entry::folder)).collect())
    }
}

impl FileSystem for CloudStorage {
    fn open(&self, path: &Path) -> io::Result<Box<dyn ReadableFile>> {
        Ok(Box::new(Download::open(self.locate_file(path)?)?))
    }

    fn create(&self, path: &Path, mode: WriteMode) -> io::Result<Box<dyn WritableFile>> {
        Ok(Box::new(Upload::start(self.locate_file(path)?, mode)?))
    }

    fn metadata(&self, path: &Path) -> io::Result<Metadata> {
        let object = self.locate(path)?;
        if object.key.is_root() {
            return object.entries().map(|_| Metadata::folder());
        }
        match object.length()? {
            Some(length) => Ok(Metadata::file(length)),
            None if object.entries()?.is_empty() => Err(ErrorKind::NotFound.into()),
            None => Ok(Metadata::folder()),
        }
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<Entry>> {
        self.locate(folder)?.entries()
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.locate_file(path)?.start(|it| async move { it.bucket.delete(&it.key).await })?.wait()
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let (source, target) = (self.locate_file(from)?, self.locate_file(to)?);
        if Arc::ptr_eq(&source.bucket, &target.bucket) && source.key == target.key {
            return self.metadata(from).map(drop);
        }
        self.duplicate(from, to)?;
        self.remove(from)
    }

    fn duplicate(&self, from: &Path, to: &Path) -> io::Result<()> {
        let (source, target) = (self.locate_file(from)?, self.locate_file(to)?);
        if !Arc::ptr_eq(&source.bucket, &target.bucket) || source.length()? > Some(LARGEST_SERVER_COPY) {
            return copy(self, from, self, to);
        }
        source.start(|it| async move { it.bucket.copy(&it.key, &target.key).await })?.wait()
    }
}

impl fmt::Debug for CloudStorage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CloudStorage").field("endpoint", &self.settings.endpoint).finish_non_exhaustive()
    }
}
