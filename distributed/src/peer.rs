//! Another task: connecting to it when needed, and noticing when it dies or freezes.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use prost::Message;
use tensorweir_core::runtime::CancelToken;
use tensorweir_core::{Code, Error, Result, error};
use tokio::time::{sleep, timeout};

use crate::grpc::{Backing, Connection, Meter, Outgoing, Security};
use crate::options::Patience;
use crate::proto::{DeviceAttributes, Empty, GetStatusResponse};
use crate::runtime::{Finally, spawn, unless_cancelled};

const GET_STATUS: &str = "/tensorflow.WorkerService/GetStatus";
const CONNECTING: Duration = Duration::from_secs(5);
/// A task that owes answers and has been silent for this long is asked for its status.
const SILENCE: Duration = Duration::from_secs(2);
/// TensorFlow's client repeats a call that ends in UNAVAILABLE ten times at once. Those do not each wait again.
const REPEATS_WITHIN: Duration = Duration::from_secs(1);

pub struct Peer {
    /// How errors name it.
    label: String,
    address: String,
    security: Security,
    patience: Patience,
    meter: Arc<Meter>,
    link: tokio::sync::Mutex<Option<Arc<Link>>>,
    gave_up_at: Mutex<Option<Instant>>,
    dropped: CancelToken,
}

struct Link {
    connection: Connection,
    calls_open: AtomicUsize,
    has_answered: AtomicBool,
    /// Set when the connection is over.
    cause_of_end: OnceLock<String>,
}

impl Peer {
    pub fn new(name: &str, address: &str, security: &Security, patience: Patience, meter: &Arc<Meter>) -> Peer {
        Peer {
            label: format!("{name} at {address}"),
            address: address.to_owned(),
            security: security.clone(),
            patience,
            meter: Arc::clone(meter),
            link: Default::default(),
            gave_up_at: Mutex::default(),
            dropped: CancelToken::new(),
        }
    }

    /// A call is never repeated, so nothing happens twice.
    pub async fn call<R: Message + Default>(
        &self,
        method: &'static str,
        request: impl Message,
    ) -> Result<(R, Backing)> {
        let message = Outgoing::of(&request)?;
        drop(request);
        let link = self.link().await?;
        link.calls_open.fetch_add(1, Ordering::Relaxed);
        let _closed = Finally::new(|| _ = link.calls_open.fetch_sub(1, Ordering::Relaxed));
        let answer = link.connection.call(method, message, &self.meter).await.map_err(|cause| {
            let text = cause.to_string();
            let is_over = cause.is_io() || cause.is_go_away();
            self.unavailable(if is_over {
                link.cause_of_end.get_or_init(|| text)
            } else {
                link.cause_of_end.get().unwrap_or(&text)
            })
        })?;
        link.has_answered.store(true, Ordering::Relaxed);
        let named =
            |error: Error| if error.code() == Code::Unauthenticated { error.context(&self.label) } else { error };
        answer.map_err(named)?.decode()
    }

    /// Makes a call whose answer does not matter, without waiting for it.
    pub fn tell(self: &Arc<Self>, method: &'static str, request: impl Message + 'static) {
        let peer = Arc::clone(self);
        spawn(async move { peer.call::<Empty>(method, request).await.map(drop) });
    }

    /// The task's devices. It waits a while for a task that does not listen yet.
    pub async fn devices(&self) -> Result<Vec<DeviceAttributes>> {
        let is_repeat = self.gave_up_at.lock().is_some_and(|moment| moment.elapsed() < REPEATS_WITHIN);
        let (began, patience) = (Instant::now(), if is_repeat { Duration::ZERO } else { self.patience.at_start });
        let mut attempt = self.devices_now().await;
        while attempt.as_ref().is_err_and(|error| error.code() == Code::Unavailable) && began.elapsed() < patience {
            sleep((began.elapsed() / 4).clamp(Duration::from_millis(10), Duration::from_millis(200))).await;
            let time_left = patience.saturating_sub(began.elapsed()) + Duration::from_secs(1);
            attempt = timeout(time_left, self.devices_now()).await.unwrap_or(attempt);
        }
        if !is_repeat {
            *self.gave_up_at.lock() = attempt.is_err().then(Instant::now);
        }
        attempt
    }

    pub async fn devices_now(&self) -> Result<Vec<DeviceAttributes>> {
        Ok(self.call::<GetStatusResponse>(GET_STATUS, Empty {}).await?.0.device_attributes)
    }

    fn unavailable(&self, cause: &str) -> Error {
        error!(Unavailable, "{} cannot be reached: {cause}", self.label)
    }

    async fn link(&self) -> Result<Arc<Link>> {
        let connect = async {
            let mut current = self.link.lock().await;
            if let Some(link) = current.as_ref().filter(|link| link.cause_of_end.get().is_none()) {
                return Ok(Arc::clone(link));
            }
            let (connection, driver) = Connection::open(&self.address, &self.security).await?;
            let link =
                Link { connection, calls_open: 0.into(), has_answered: false.into(), cause_of_end: OnceLock::new() };
            let link = Arc::clone(current.insert(Arc::new(link)));
            self.drive(Arc::clone(&link), driver);
            Ok(link)
        };
        let late = |_| Err(error!(Unavailable, "no connection within {CONNECTING:?}"));
        timeout(CONNECTING, connect).await.unwrap_or_else(late).map_err(|error: Error| match error.code() {
            Code::Unavailable => self.unavailable(error.message()),
            _ => error.context(&self.label),
        })
    }

    /// Ending the connection fails all its calls.
    fn drive(&self, link: Arc<Link>, driver: impl Future<Output = String> + Send + 'static) {
        let (label, dropped, patience) = (self.label.clone(), self.dropped.clone(), self.patience.when_silent);
        spawn(async move {
            let mut driver = std::pin::pin!(driver);
            let cause = tokio::select! {
                cause = &mut driver => cause,
                frozen = unless_cancelled(&dropped, link.watch(patience)) => match frozen {
                    Some(()) => format!("it has not answered for {patience:?}"),
                    None => return,
                },
            };
            let has_lost_calls = link.calls_open.load(Ordering::Relaxed) > 0;
            let cause = link.cause_of_end.get_or_init(|| cause);
            if has_lost_calls {
                tracing::warn!(peer = label, cause, "lost a task")
            } else {
                tracing::debug!(peer = label, cause, "connection ended")
            }
        });
    }
}

impl Link {
    /// Ends when the task is frozen. A call may take any time, so long as the task answers others meanwhile.
    async fn watch(&self, patience: Duration) {
        loop {
            sleep(SILENCE.min(patience)).await;
            if self.has_answered.swap(false, Ordering::Relaxed) || self.calls_open.load(Ordering::Relaxed) == 0 {
                continue;
            }
            let probe =
                async { self.connection.call(GET_STATUS, Outgoing::of(&Empty {}).ok()?, &Meter::default()).await.ok() };
            if timeout(patience, probe).await.is_err() && !self.has_answered.load(Ordering::Relaxed) {
                return;
            }
        }
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        self.dropped.cancel();
    }
}
