//! What can end one run early, and what watches it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tensorweir_core::runtime::CancelToken;
use tensorweir_core::{Error, error};

use super::watch::Watch;
use crate::{Report, RunOptions};

#[derive(Clone)]
pub(super) struct Limits {
    pub deadline: Option<Instant>,
    pub cancel: Option<CancelToken>,
    pub watch: Option<Arc<Watch>>,
    pub report: Option<Report>,
    timeout: Duration,
}

impl Limits {
    #[inline]
    pub fn from_now(options: &RunOptions) -> Limits {
        Limits {
            deadline: options.timeout.and_then(|timeout| Instant::now().checked_add(timeout)),
            cancel: options.cancel.clone(),
            watch: Watch::of(options).map(Arc::new),
            report: options.report.clone(),
            timeout: options.timeout.unwrap_or_default(),
        }
    }

    /// The same deadline, with another token.
    pub fn cancelled_by(&self, token: &CancelToken) -> Limits {
        Limits { cancel: Some(token.clone()), watch: self.watch.clone(), report: self.report.clone(), ..*self }
    }

    #[inline]
    pub fn are_reached(&self) -> bool {
        self.is_cancelled() || self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// The error of a run that reached its limits at the point that `progress` describes.
    #[cold]
    pub fn error(&self, progress: &str) -> Error {
        if self.is_cancelled() {
            error!(Cancelled, "the run was cancelled {progress}")
        } else {
            error!(DeadlineExceeded, "the run timed out after {:?} {progress}", self.timeout)
        }
    }

    #[inline]
    fn is_cancelled(&self) -> bool {
        self.cancel.as_ref().is_some_and(CancelToken::is_cancelled)
    }
}
