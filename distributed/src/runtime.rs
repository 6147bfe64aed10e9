//! The threads that do all networking in this process, and the bridges between them and blocking code.

use std::hash::{BuildHasher, RandomState};
use std::pin::pin;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

use tensorweir_core::op::catch_panic;
use tensorweir_core::runtime::{CancelToken, ThreadPool};
use tensorweir_core::{Result, error};
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinHandle;

/// A step holds a thread while it waits, and steps that wait for each other must all get one.
const MOST_STEPS_AT_ONCE: usize = 8192;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let mut builder = Builder::new_multi_thread();
    // Most cores are for kernels, and each more thread here means more handing over of small messages.
    builder.worker_threads((ThreadPool::global().threads() / 4).clamp(1, 8)).max_blocking_threads(MOST_STEPS_AT_ONCE);
    builder.thread_name("tensorweir-net").enable_all().build().expect("the system gives no thread for networking")
});

pub fn spawn<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
    RUNTIME.spawn(work)
}

/// Starts `work` at once, on a thread where it may block.
pub fn unblocked<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> impl Future<Output = Result<T>> {
    let running = RUNTIME.spawn_blocking(|| catch_panic(work));
    async { running.await.unwrap_or_else(|cause| Err(error!(Internal, "a thread was lost: {cause}"))) }
}

/// Unlike tokio's own, it may be called inside the user's runtime.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    struct Unpark(Thread);

    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }

    let (_inside, waker) = (RUNTIME.enter(), Waker::from(Arc::new(Unpark(thread::current()))));
    let mut future = pin!(tokio::task::unconstrained(future));
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(outcome) => return outcome,
            Poll::Pending => thread::park(),
        }
    }
}

/// The outcome of `work`, unless `token` is raised first.
pub async fn unless_cancelled<T>(token: &CancelToken, work: impl Future<Output = T>) -> Option<T> {
    let (raise, raised) = tokio::sync::oneshot::channel();
    let _registration = token.on_cancel(move || _ = raise.send(()));
    tokio::select! {
        biased;
        _ = raised => None,
        outcome = work => Some(outcome),
    }
}

/// Does something when it is dropped, as a call's future is when the caller gives up.
pub struct Finally<F: FnOnce()>(Option<F>);

impl<F: FnOnce()> Finally<F> {
    pub fn new(action: F) -> Finally<F> {
        Finally(Some(action))
    }

    pub fn withdraw(mut self) {
        self.0 = None;
    }
}

impl<F: FnOnce()> Drop for Finally<F> {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(|action| action());
    }
}

/// A number for a step, a request or an incarnation. It is never zero, which means none.
pub fn random_id() -> i64 {
    RandomState::new().hash_one(()) as i64 | 1
}
