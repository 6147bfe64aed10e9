//! Sessions by their handles, which end some time after the connection that last used them.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;
use tensorweir_core::{DeviceSpec, Result, ensure, error};

/// Lives as long as a caller's connection.
pub type Presence = Weak<()>;

pub struct Leases<T> {
    task: DeviceSpec,
    most: usize,
    entries: Mutex<HashMap<String, Lease<T>>>,
}

struct Lease<T> {
    value: Arc<T>,
    holder: Presence,
    orphaned_at: Option<Instant>,
}

impl<T> Leases<T> {
    pub fn new(task: &DeviceSpec, most: usize) -> Leases<T> {
        Leases { task: task.clone(), most, entries: Mutex::default() }
    }

    pub fn insert(&self, handle: &str, value: T, holder: &Presence) -> Result<Arc<T>> {
        // Declared first, so that a session is never dropped under the lock.
        let mut _evicted = None;
        let mut entries = self.entries.lock();
        ensure!(!entries.contains_key(handle), InvalidArgument, "session {handle:?} exists already on {}", self.task);
        if entries.len() >= self.most {
            let orphans = entries.iter().filter(|(_, lease)| lease.holder.strong_count() == 0);
            let oldest = orphans.min_by_key(|(_, lease)| lease.orphaned_at.unwrap_or_else(Instant::now));
            let oldest = oldest.map(|(handle, _)| handle.clone());
            _evicted = oldest.and_then(|oldest| entries.remove(&oldest));
            ensure!(
                _evicted.is_some(),
                ResourceExhausted,
                "{} has its limit of {} sessions open",
                self.task,
                self.most
            );
        }
        let value = Arc::new(value);
        entries
            .insert(handle.to_owned(), Lease { value: Arc::clone(&value), holder: holder.clone(), orphaned_at: None });
        Ok(value)
    }

    /// An unknown handle is `Aborted`, which tells a client to begin anew.
    pub fn get(&self, handle: &str, holder: &Presence) -> Result<Arc<T>> {
        let mut entries = self.entries.lock();
        let unknown = || {
            error!(
                Aborted,
                "{} does not know session {handle:?}: it has restarted, or the session was closed", self.task
            )
        };
        let lease = entries.get_mut(handle).ok_or_else(unknown)?;
        (lease.holder, lease.orphaned_at) = (holder.clone(), None);
        Ok(Arc::clone(&lease.value))
    }

    pub fn remove(&self, handle: &str) -> Option<Arc<T>> {
        self.entries.lock().remove(handle).map(|lease| lease.value)
    }

    pub fn remove_if(&self, is_over: impl Fn(&T) -> bool) -> Vec<Arc<T>> {
        self.entries.lock().extract_if(|_, lease| is_over(&lease.value)).map(|(_, lease)| lease.value).collect()
    }

    pub fn remove_orphans(&self, timeout: Duration) -> Vec<Arc<T>> {
        let is_expired = |_: &String, lease: &mut Lease<T>| {
            lease.holder.strong_count() == 0 && lease.orphaned_at.get_or_insert_with(Instant::now).elapsed() >= timeout
        };
        self.entries.lock().extract_if(is_expired).map(|(_, lease)| lease.value).collect()
    }

    pub fn count(&self) -> usize {
        self.entries.lock().len()
    }
}
