//! Stopping work from another thread.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

/// A flag that ends the runs that were given it. Clones share the flag, and it cannot be lowered again.
#[derive(Clone, Default)]
pub struct CancelToken(Arc<Shared>);

#[derive(Default)]
struct Shared {
    cancelled: AtomicBool,
    callbacks: Mutex<Callbacks>,
}

#[derive(Default)]
struct Callbacks {
    next_key: u64,
    waiting: BTreeMap<u64, Box<dyn FnOnce() + Send>>,
}

impl CancelToken {
    /// A token that is not cancelled.
    pub fn new() -> CancelToken {
        CancelToken::default()
    }

    /// Raises the flag and calls the registered callbacks on this thread.
    pub fn cancel(&self) {
        self.0.cancelled.store(true, Ordering::SeqCst);
        let waiting = std::mem::take(&mut self.0.callbacks.lock().waiting);
        waiting.into_values().for_each(|callback| callback());
    }

    /// Whether [`cancel`](CancelToken::cancel) has been called.
    #[inline]
    pub fn is_cancelled(&self) -> bool {
        self.0.cancelled.load(Ordering::SeqCst)
    }

    /// Has `callback` called on cancellation, or at once if that has happened, unless the result is dropped first.
    pub fn on_cancel(&self, callback: impl FnOnce() + Send + 'static) -> CancelRegistration {
        let mut callbacks = self.0.callbacks.lock();
        callbacks.next_key += 1;
        let key = callbacks.next_key;
        if self.is_cancelled() {
            drop(callbacks);
            callback();
        } else {
            callbacks.waiting.insert(key, Box::new(callback));
        }
        CancelRegistration { token: self.clone(), key }
    }
}

impl fmt::Debug for CancelToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CancelToken").field("cancelled", &self.is_cancelled()).finish()
    }
}

/// Keeps a callback of [`CancelToken::on_cancel`] registered.
#[must_use = "dropping the registration removes the callback"]
pub struct CancelRegistration {
    token: CancelToken,
    key: u64,
}

impl Drop for CancelRegistration {
    fn drop(&mut self) {
        let callback = self.token.0.callbacks.lock().waiting.remove(&self.key);
        // What the callback owns may itself hold a registration, so it is dropped outside the lock.
        drop(callback);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn callbacks_run_once_unless_withdrawn() {
        let (token, (sender, calls)) = (CancelToken::new(), mpsc::channel());
        let register = |name: &'static str| {
            let sender = sender.clone();
            token.on_cancel(move || sender.send(name).unwrap())
        };
        let _kept = register("kept");
        drop(register("withdrawn"));
        token.cancel();
        token.cancel();
        drop(register("late"));
        assert_eq!(calls.try_iter().collect::<Vec<_>>(), ["kept", "late"]);
    }
}
