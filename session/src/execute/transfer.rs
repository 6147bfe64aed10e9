//! Send and Recv, and the keys by which they find each other.

use std::sync::Arc;

use tensorweir_core::Result;

use crate::cluster::Route;
use crate::plan::{IS_ALIVE, StepNode};

pub(super) struct Transfer {
    pub is_send: bool,
    /// Whether this is a Recv whose tensor may be dead.
    pub may_bring_dead: bool,
    route: Route,
    key_outside_loops: Arc<str>,
}

impl Transfer {
    pub fn of(node: &StepNode) -> Result<Option<Transfer>> {
        let is_send = match node.op().name() {
            "_Send" | "_HostSend" => true,
            "_Recv" | "_HostRecv" => false,
            _ => return Ok(None),
        };
        let is_set = |name| node.attrs().value(name) == Some(&true.into());
        let (route, may_bring_dead) =
            (Route::of(node.attrs())?, !(is_send || is_set(IS_ALIVE) || is_set("client_terminated")));
        Ok(Some(Transfer { is_send, may_bring_dead, key_outside_loops: route.key().into(), route }))
    }

    pub fn key(&self, (frame, iteration): (u64, usize)) -> Arc<str> {
        if frame == 0 { Arc::clone(&self.key_outside_loops) } else { self.route.key_in(frame, iteration).into() }
    }
}

/// The number of a loop's execution, which every task, TensorFlow's too, derives in the same way.
pub(super) fn frame_id((parent, iteration): (u64, usize), name_hash: u64) -> u64 {
    let combine = |a: u64, b: u64| a ^ b.wrapping_add(0x9e37_79b9_7f4a_7800).wrapping_add(a << 10).wrapping_add(a >> 4);
    combine(parent, combine(iteration as u64, name_hash))
}

/// MurmurHash64A, with TensorFlow's seed.
pub(super) fn hash_of_name(name: &str) -> u64 {
    const FACTOR: u64 = 0xc6a4_a793_5bd1_e995;
    let shuffle = |value: u64| value ^ value >> 47;
    let (words, rest) = name.as_bytes().as_chunks();
    let mut hash = words.iter().fold(0xDE_CAFC_AFFE ^ (name.len() as u64).wrapping_mul(FACTOR), |hash, &word| {
        (hash ^ shuffle(u64::from_le_bytes(word).wrapping_mul(FACTOR)).wrapping_mul(FACTOR)).wrapping_mul(FACTOR)
    });
    if !rest.is_empty() {
        hash = (hash ^ rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte))).wrapping_mul(FACTOR);
    }
    shuffle(shuffle(hash).wrapping_mul(FACTOR))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_has_the_number_that_tensorflow_gives_it() {
        assert_eq!(frame_id((0, 0), hash_of_name("while/while_context")), 18_186_195_969_791_715_286);
    }
}
