//! What the dataflow executor and the rendezvous synchronise with. In this crate's unit tests these are shuttle's, which
//! chooses how the threads interleave.

#[cfg(test)]
pub(crate) use modelled::*;
#[cfg(not(test))]
pub(crate) use real::*;

#[cfg(not(test))]
mod real {
    pub use std::sync::atomic::AtomicBool;

    pub use parking_lot::{Mutex, MutexGuard};
    pub use tensorweir_core::runtime::ThreadPool as Helpers;

    #[inline]
    pub fn helpers_in(pool: &Helpers) -> &Helpers {
        pool
    }
}

#[cfg(test)]
mod modelled {
    use std::ops::{Deref, DerefMut};
    use std::time::Instant;

    pub use shuttle::sync::atomic::AtomicBool;
    use tensorweir_core::runtime::ThreadPool;

    pub struct Mutex<T>(shuttle::sync::Mutex<T>);

    pub struct MutexGuard<'a, T>(&'a Mutex<T>, Option<shuttle::sync::MutexGuard<'a, T>>);

    impl<T> Mutex<T> {
        pub fn new(value: T) -> Mutex<T> {
            Mutex(shuttle::sync::Mutex::new(value))
        }

        pub fn lock(&self) -> MutexGuard<'_, T> {
            MutexGuard(self, self.0.lock().ok())
        }
    }

    impl<T> MutexGuard<'_, T> {
        pub fn unlocked<R>(guard: &mut Self, work: impl FnOnce() -> R) -> R {
            guard.1 = None;
            let result = work();
            *guard = guard.0.lock();
            result
        }
    }

    impl<T> Deref for MutexGuard<'_, T> {
        type Target = T;

        fn deref(&self) -> &T {
            self.1.as_ref().unwrap()
        }
    }

    impl<T> DerefMut for MutexGuard<'_, T> {
        fn deref_mut(&mut self) -> &mut T {
            self.1.as_mut().unwrap()
        }
    }

    /// A pool that never wakes a thread without being told to, so that a lost wake-up is a deadlock.
    pub struct Helpers;

    shuttle::lazy_static! {
        static ref NEWS: (shuttle::sync::Mutex<()>, shuttle::sync::Condvar) = Default::default();
    }

    pub fn helpers_in(_: &ThreadPool) -> Helpers {
        Helpers
    }

    impl Helpers {
        pub fn offer_task(&self, task: impl FnOnce() + Send + 'static) {
            shuttle::thread::spawn(task);
        }

        pub fn help_until(&self, _: Option<Instant>, ready: impl Fn() -> bool) {
            drop(NEWS.1.wait_while(NEWS.0.lock().unwrap(), |()| !ready()));
        }

        pub fn wake(&self) {
            drop(NEWS.0.lock());
            NEWS.1.notify_all();
        }
    }
}
