//! What the stages of one pass share, and what each inherits from the stage that reads it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use parking_lot::Mutex;
use tensorweir_core::proto::DatasetOptionsProto;
use tensorweir_core::runtime::{CancelRegistration, CancelToken, ThreadPool};

use super::meter::Meter;

const DEFAULT_MEMORY_BUDGET: usize = 256 << 20;
/// A long chain of maps gains nothing from threads for each.
const DEEPEST_UNASKED_THREADS: usize = 32;

#[derive(Clone)]
pub struct Context {
    shared: Arc<Shared>,
    /// Raised when nobody wants the stage's elements any more.
    pub cancel: CancelToken,
    pub(super) meter: Arc<Meter>,
    /// Whether the stage is part of a dataset that a function made for one element.
    is_nested: bool,
    /// Tells apart the places in which one dataset is used.
    pub(super) branch: u64,
}

struct Shared {
    options: DatasetOptionsProto,
    unspent_bytes: AtomicUsize,
    may_stall: AtomicBool,
    meters: Mutex<Vec<Arc<Meter>>>,
}

impl Context {
    pub fn new(options: &DatasetOptionsProto, cancel: CancelToken) -> Context {
        let budget = options.autotune.as_ref().and_then(|autotune| usize::try_from(autotune.ram_budget?).ok());
        let shared = Shared {
            options: options.clone(),
            unspent_bytes: budget.filter(|&bytes| bytes > 0).unwrap_or(DEFAULT_MEMORY_BUDGET).into(),
            may_stall: AtomicBool::new(false),
            meters: Mutex::default(),
        };
        Context {
            shared: Arc::new(shared),
            cancel,
            meter: Arc::new(Meter::new("".into(), "", 0)),
            is_nested: false,
            branch: 0,
        }
    }

    /// The context of an input of this stage. All passes over one node share a meter.
    pub(super) fn for_stage(&self, name: &Arc<str>, kind: &'static str) -> Context {
        let mut meters = self.shared.meters.lock();
        let known = meters.iter().rfind(|meter| meter.name == *name && meter.kind == kind).cloned();
        let meter = known.unwrap_or_else(|| {
            meters.push(Arc::new(Meter::new(Arc::clone(name), kind, self.meter.depth + 1)));
            Arc::clone(&meters[meters.len() - 1])
        });
        Context { meter, ..self.clone() }
    }

    /// The context of the datasets that this stage's function makes.
    pub fn nested(&self) -> Context {
        Context { is_nested: true, ..self.clone() }
    }

    /// The context of the input at `position`, for a stage that has several.
    pub fn branch(&self, position: usize) -> Context {
        Context {
            branch: self.branch.wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(position as u64 + 1),
            ..self.clone()
        }
    }

    /// A context that is cancelled with this one while the registration is kept, and can be cancelled alone.
    pub fn cancellable(&self) -> (Context, CancelRegistration) {
        let (cancel, context) = (CancelToken::new(), self.clone());
        let child = cancel.clone();
        (Context { cancel, ..context }, self.cancel.on_cancel(move || child.cancel()))
    }

    pub(super) fn meters(&self) -> Vec<Arc<Meter>> {
        self.shared.meters.lock().clone()
    }

    /// Whether parallel stages keep their input's order, unless they say otherwise themselves.
    pub fn is_ordered(&self) -> bool {
        self.shared.options.deterministic.unwrap_or(true)
    }

    /// The most threads that a tuned stage may compute on.
    pub(super) fn cores(&self) -> usize {
        let budget = self.shared.options.autotune.as_ref().and_then(|autotune| autotune.cpu_budget?.try_into().ok());
        budget.filter(|&cores| cores > 0).unwrap_or_else(|| ThreadPool::global().threads())
    }

    /// Whether a map that has no effects may run in parallel without being asked to.
    pub fn may_parallelize(&self) -> bool {
        let is_shallow = !self.is_nested && self.meter.depth <= DEEPEST_UNASKED_THREADS;
        is_shallow && self.optimizes(|options| options.map_parallelization)
    }

    /// Whether a pipeline that has no effects may run ahead without being asked to.
    pub(super) fn may_prefetch(&self) -> bool {
        self.optimizes(|options| options.inject_prefetch)
    }

    fn optimizes(&self, choice: fn(&tensorweir_core::proto::OptimizationOptions) -> Option<bool>) -> bool {
        let DatasetOptionsProto { optimization, autotune, .. } = &self.shared.options;
        let chosen = optimization.as_ref().and_then(|options| choice(options).or(options.apply_defaults));
        chosen.unwrap_or(true) && autotune.as_ref().and_then(|autotune| autotune.enabled).unwrap_or(true)
    }

    /// Notes that the next element may depend on what is done with the last, as when it comes from a channel.
    pub fn expect_stalls(&self) {
        self.shared.may_stall.store(true, Ordering::Relaxed);
    }

    pub(super) fn may_stall(&self) -> bool {
        self.shared.may_stall.load(Ordering::Relaxed)
    }

    /// Gives `held` bytes back to the memory budget and takes up to `wanted`. It returns how many it took.
    pub(super) fn exchange_bytes(&self, held: usize, wanted: usize) -> usize {
        let mut taken = 0;
        _ = self.shared.unspent_bytes.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |unspent| {
            taken = wanted.min(unspent + held);
            Some(unspent + held - taken)
        });
        taken
    }
}
