//! Settings of a monitored session.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use tensorweir_core::runtime::CancelToken;
use tensorweir_core::{Error, Feed, Operation};

use super::{Every, Hook};
use crate::Saver;

/// How a [`MonitoredSession`](super::MonitoredSession) is set up.
#[must_use]
pub struct MonitorOptions<'g> {
    pub(super) is_chief: bool,
    pub(super) checkpoint_dir: Option<PathBuf>,
    pub(super) save_every: Every,
    pub(super) saver: Option<Saver>,
    pub(super) hooks: Vec<Box<dyn Hook + 'g>>,
    pub(super) local_init: Vec<Operation<'g>>,
    pub(super) init_feeds: Vec<Feed>,
    pub(super) max_wait: Option<Duration>,
    pub(super) cancel: CancelToken,
    pub(super) on_wait: Box<dyn FnMut(&Error) + 'g>,
}

impl Default for MonitorOptions<'_> {
    fn default() -> Self {
        MonitorOptions {
            is_chief: true,
            checkpoint_dir: None,
            save_every: Every::Period(Duration::from_secs(600)),
            saver: None,
            hooks: Vec::new(),
            local_init: Vec::new(),
            init_feeds: Vec::new(),
            max_wait: Some(Duration::from_secs(7200)),
            cancel: CancelToken::new(),
            on_wait: Box::new(|cause| eprintln!("training is waiting: {cause}")),
        }
    }
}

impl<'g> MonitorOptions<'g> {
    /// A chief without checkpoints or hooks.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether this worker initializes, restores and saves the variables. Exactly one worker of a cluster must.
    pub fn chief(self, is_chief: bool) -> Self {
        Self { is_chief, ..self }
    }

    /// Has the chief restore the latest checkpoint in this folder, and save there as `model.ckpt-{step}`.
    /// Without a folder, training starts over when a task loses its variables.
    pub fn checkpoint_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { checkpoint_dir: Some(folder.into()), ..self }
    }

    /// Sets how often to save. The default is every ten minutes.
    pub fn save_every(self, save_every: Every) -> Self {
        Self { save_every, ..self }
    }

    /// Saves and restores with this saver in place of [`Saver::new`]. Variables that it leaves out are initialized.
    pub fn saver(self, saver: Saver) -> Self {
        Self { saver: Some(saver), ..self }
    }

    /// Adds a hook.
    pub fn hook(mut self, hook: impl Hook + 'g) -> Self {
        self.hooks.push(Box::new(hook));
        self
    }

    /// Adds a node that this worker runs in each new session. Local variables, tables and iterators need none, unless
    /// an iterator depends on a placeholder.
    pub fn local_init(mut self, initializer: Operation<'g>) -> Self {
        self.local_init.push(initializer);
        self
    }

    /// Adds a feed for the initializers.
    pub fn init_feed(mut self, feed: Feed) -> Self {
        self.init_feeds.push(feed);
        self
    }

    /// Sets how long to keep trying for missing tasks or the chief, at the start and in each recovery, before failing
    /// with `DeadlineExceeded`. An attempt that has begun is finished. `None` is forever, and the default two hours.
    pub fn max_wait(self, max_wait: Option<Duration>) -> Self {
        Self { max_wait, ..self }
    }

    /// Once `token` is cancelled, waiting and the current step end, and the session says that it should stop.
    pub fn cancelled_by(self, token: &CancelToken) -> Self {
        Self { cancel: token.clone(), ..self }
    }

    /// Calls `report` with each new reason for waiting or recovering. The default prints it to standard error.
    pub fn on_wait(self, report: impl FnMut(&Error) + 'g) -> Self {
        Self { on_wait: Box::new(report), ..self }
    }
}

impl fmt::Debug for MonitorOptions<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("MonitorOptions");
        fields.field("is_chief", &self.is_chief).field("checkpoint_dir", &self.checkpoint_dir).finish_non_exhaustive()
    }
}
