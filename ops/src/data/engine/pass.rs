//! One pass over a whole pipeline, as its consumer sees it.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use tensorweir_core::runtime::CancelToken;

use super::meter::nanos_since;
use super::threads::with_stack_for;
use super::{Ahead, Amount, Context, Next, Pace, Stage, Statistics, Tape};
use crate::support::prelude::*;

const POSITION_VERSION: u64 = 1;

/// The elements come from a thread of its own, so a run that waits for one holds no thread and can time out.
/// Dropping it stops all work.
pub struct Pass {
    stage: Stage,
    cx: Context,
    ahead: Ahead,
    first_request: OnceLock<Instant>,
    waited_nanos: Arc<AtomicU64>,
}

impl Pass {
    /// Nothing is read until the first element is asked for.
    pub fn new(stage: &Stage) -> Result<Pass> {
        let cx = Context::new(stage.options(), CancelToken::new());
        let buffer = match stage.kind() {
            // With one element at hand, a run need not wait for this pass's thread to fetch it from the prefetch.
            "prefetch" => Amount::Fixed(1),
            _ if stage.is_pure() && cx.may_prefetch() => Amount::Tuned,
            _ => Amount::Fixed(0),
        };
        let ahead =
            with_stack_for(stage.depth(), || Ahead::open(&cx, stage, None, true, Pace::prefetching(&cx, buffer)))?;
        Ok(Pass { stage: stage.clone(), cx, ahead, first_request: OnceLock::new(), waited_nanos: Arc::default() })
    }

    /// A pass that goes on from a [`position`](Pass::position) of one over the same pipeline.
    pub fn resumed(stage: &Stage, position: Bytes) -> Result<Pass> {
        let pass = Pass::new(stage)?;
        Tape::restore(position, |tape| pass.transfer(tape)).map(|()| pass)
    }

    /// The dataset.
    pub fn stage(&self) -> &Stage {
        &self.stage
    }

    /// Waits for the next element.
    pub fn take(&self) -> Result<Option<Vec<Tensor>>> {
        let began = self.note_request();
        let next = self.ahead.take();
        self.waited_nanos.fetch_add(nanos_since(began), Relaxed);
        next
    }

    /// See [`Ahead::ask`].
    pub(crate) fn ask(&self, withdrawn: &CancelToken, answer: impl FnOnce(Next) + Send + 'static) {
        let (began, waited_nanos) = (self.note_request(), Arc::clone(&self.waited_nanos));
        self.ahead.ask(withdrawn, move |next| {
            waited_nanos.fetch_add(nanos_since(began), Relaxed);
            answer(next);
        });
    }

    /// All that is needed to go on from here, the contents of buffers included.
    pub fn position(&self) -> Result<Bytes> {
        Tape::save(|tape| self.transfer(tape))
    }

    /// Where the time has gone so far.
    pub fn statistics(&self) -> Statistics {
        let mut meters = self.cx.meters();
        meters.sort_by_key(|meter| std::cmp::Reverse(meter.depth));
        Statistics {
            elapsed: self.first_request.get().map(Instant::elapsed).unwrap_or_default(),
            waited: Duration::from_nanos(self.waited_nanos.load(Relaxed)),
            stages: meters.iter().map(|meter| meter.reading()).collect(),
        }
    }

    /// Ends all work, even while others still hold the pass.
    pub(crate) fn stop(&self) {
        self.ahead.stop();
    }

    fn note_request(&self) -> Instant {
        let now = Instant::now();
        self.first_request.get_or_init(|| now);
        now
    }

    fn transfer(&self, tape: &mut Tape) -> Result<()> {
        let version = tape.value(POSITION_VERSION)?;
        ensure!(version == POSITION_VERSION, InvalidArgument, "the position has the unknown format {version}");
        with_stack_for(self.stage.depth(), || self.ahead.transfer_pipeline(tape, &self.stage))
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        self.stop();
    }
}
