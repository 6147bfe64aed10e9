//! Running requests on threads of our own, so that the caller's thread may be of any kind.

use std::io;
use std::sync::{LazyLock, mpsc};

use tokio::runtime::{Builder, Runtime};
use tokio::task::AbortHandle;

use super::errors::translated;
use crate::error;

static RUNTIME: LazyLock<io::Result<Runtime>> = LazyLock::new(|| {
    let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(8));
    Builder::new_multi_thread().worker_threads(threads).thread_name("weir-storage").enable_all().build()
});

/// A request under way. Dropping it cancels it.
pub(super) struct Task<T> {
    result: mpsc::Receiver<object_store::Result<T>>,
    handle: AbortHandle,
}

impl<T: Send + 'static> Task<T> {
    pub fn start(request: impl Future<Output = object_store::Result<T>> + Send + 'static) -> io::Result<Task<T>> {
        let runtime = RUNTIME.as_ref().map_err(|cause| io::Error::new(cause.kind(), cause.to_string()))?;
        // tokio's own ways of waiting panic inside another runtime.
        let (sender, result) = mpsc::sync_channel(1);
        let handle = runtime.spawn(async move { drop(sender.send(request.await)) }).abort_handle();
        Ok(Task { result, handle })
    }

    pub fn wait(self) -> io::Result<T> {
        let result =
            self.result.recv().map_err(|_| io::Error::other(error!(Internal, "the storage client panicked")))?;
        result.map_err(|cause| translated(&cause))
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.handle.abort();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_can_be_waited_for_inside_another_runtime() {
        let nap =
            async { tokio::time::timeout(std::time::Duration::from_millis(1), std::future::pending::<()>()).await };
        let theirs = Builder::new_current_thread().build().unwrap();
        assert!(theirs.block_on(async { Task::start(async { Ok(nap.await.is_err()) })?.wait() }).unwrap());
    }
}
