//! Preparing a node's weights once, for as long as they stay the same.

use std::sync::Arc;

use parking_lot::Mutex;
use tensorweir_cpu::Prepared;

use super::prelude::*;

/// Smaller weights are prepared as fast as they are looked up.
const LEAST_ELEMENTS: usize = 1 << 12;
/// Weights that have changed so often without being used twice are no longer kept, since that makes each update copy them.
const MOST_MISSES: u32 = 3;

/// One input of a kernel, and what has been made of it.
pub(crate) struct Steady(Option<Mutex<State>>);

#[derive(Default)]
struct State {
    /// Holding the tensor keeps its buffer from being changed or reused, so its address stands for its values.
    kept: Option<(Tensor, Arc<Prepared>)>,
    misses: u32,
}

impl Steady {
    pub fn of(setup: &KernelSetup<'_>, input: usize) -> Steady {
        Steady(setup.is_steady(input).then(Mutex::default))
    }

    /// Nothing is prepared for the first use, which may be the only one.
    pub fn prepared(&self, weights: &Tensor) -> Option<Arc<Prepared>> {
        let mut state = self.0.as_ref().filter(|_| weights.len() >= LEAST_ELEMENTS)?.lock();
        let address = |tensor: &Tensor| tensor.as_bytes().ok().map(<[u8]>::as_ptr);
        let is_same = |kept: &Tensor| address(kept) == address(weights) && kept.shape() == weights.shape();
        if let Some(prepared) = state.kept.as_ref().filter(|kept| is_same(&kept.0)).map(|kept| Arc::clone(&kept.1)) {
            state.misses = 0;
            return Some(prepared);
        }
        state.misses = state.misses.saturating_add(1);
        state.kept = (state.misses <= MOST_MISSES).then(|| (weights.clone(), Arc::default()));
        None
    }
}
