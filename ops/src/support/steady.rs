//! Preparing a node's weights once, for as long as they stay the same.

use std::ops::Deref;
use std::sync::Arc;

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;
use tensorweir_cpu::Prepared;

use super::prelude::*;
use super::thread_copies::ThreadCopies;

/// Smaller weights are prepared as fast as they are looked up.
const LEAST_ELEMENTS: usize = 1 << 12;
/// Weights that have changed so often without being used twice are no longer kept, since that makes each update copy them.
const MOST_MISSES: u32 = 3;

/// One input of a kernel, and what has been made of it.
pub(crate) struct Steady(Option<Box<(Mutex<State>, ThreadCopies<InUse>)>>);

#[derive(Default)]
struct State {
    kept: Option<Arc<Kept>>,
    misses: u32,
}

struct Kept {
    /// Holding the tensor keeps its buffer from being changed or reused, so its address stands for its values.
    weights: Tensor,
    prepared: Prepared,
}

/// Prepared weights, under one thread's own reference count.
#[derive(Clone)]
pub(crate) struct InUse(Arc<CachePadded<Arc<Kept>>>);

impl Deref for InUse {
    type Target = Prepared;

    fn deref(&self) -> &Prepared {
        &self.0.prepared
    }
}

impl Kept {
    fn is_of(&self, weights: &Tensor) -> bool {
        let address = |tensor: &Tensor| tensor.as_bytes().ok().map(<[u8]>::as_ptr);
        address(&self.weights) == address(weights) && self.weights.shape() == weights.shape()
    }
}

impl Steady {
    pub fn of(setup: &KernelSetup<'_>, input: usize) -> Steady {
        Steady(setup.is_steady(input).then(Box::default))
    }

    /// Nothing is prepared for the first use, which may be the only one.
    pub fn prepared(&self, weights: &Tensor) -> Option<InUse> {
        let (state, copies) = self.0.as_deref().filter(|_| weights.len() >= LEAST_ELEMENTS)?;
        if let Some(own) = copies.get().filter(|own| own.0.is_of(weights)) {
            return Some(own);
        }
        let mut state = state.lock();
        if let Some(kept) = state.kept.clone().filter(|kept| kept.is_of(weights)) {
            state.misses = 0;
            let own = InUse(Arc::new(kept.into()));
            copies.set(own.clone());
            return Some(own);
        }
        copies.clear();
        state.misses = state.misses.saturating_add(1);
        let keep = || Arc::new(Kept { weights: weights.clone(), prepared: Prepared::default() });
        state.kept = (state.misses <= MOST_MISSES).then(keep);
        None
    }
}
