//! Refusing a request that has been seen before, so that a client's retry never runs anything twice.

use std::collections::VecDeque;

use foldhash::HashSet;
use parking_lot::Mutex;
use tensorweir_core::{Result, ensure};

const REMEMBERED: usize = 100_000;

#[derive(Default)]
pub struct RequestIds(Mutex<(HashSet<i64>, VecDeque<i64>)>);

impl RequestIds {
    /// Zero stands for a request with no id.
    pub fn admit(&self, id: i64) -> Result<()> {
        if id == 0 {
            return Ok(());
        }
        let (seen, in_order) = &mut *self.0.lock();
        ensure!(seen.insert(id), Aborted, "request {id} came twice, and is not carried out again");
        if in_order.len() == REMEMBERED {
            in_order.pop_front().map(|oldest| seen.remove(&oldest));
        }
        in_order.push_back(id);
        Ok(())
    }
}
