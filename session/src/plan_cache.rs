//! A session's plans, by what they were asked for.

use std::cell::RefCell;
use std::sync::Arc;

use crossbeam_utils::CachePadded;
use foldhash::HashMap;
use parking_lot::RwLock;
use thread_local::ThreadLocal;

use crate::request::Request;
use crate::runnable::Runnable;

/// A program that keeps asking for new fetches must not fill the memory with plans.
const MOST_PLANS: usize = 1024;
const MOST_PLANS_OF_A_THREAD: usize = 16;

pub(crate) type Planned = Arc<CachePadded<Runnable>>;

#[derive(Default)]
pub(crate) struct PlanCache {
    all: RwLock<HashMap<Request, Runnable>>,
    /// Each thread's latest, under reference counts of their own. A write to memory that another core has just
    /// written takes as long as a small kernel.
    recent: ThreadLocal<CachePadded<RefCell<HashMap<Request, Planned>>>>,
}

impl PlanCache {
    pub fn get(&self, request: &Request) -> Option<Planned> {
        let mut recent = self.recent.get_or_default().borrow_mut();
        if let Some(runnable) = recent.get(request) {
            return Some(Arc::clone(runnable));
        }
        let runnable = Arc::new(self.all.read().get(request)?.clone().into());
        insert_within(MOST_PLANS_OF_A_THREAD, &mut recent, request, Arc::clone(&runnable));
        Some(runnable)
    }

    pub fn insert(&self, request: &Request, runnable: Runnable) -> Planned {
        insert_within(MOST_PLANS, &mut self.all.write(), request, runnable.clone());
        Arc::new(runnable.into())
    }
}

fn insert_within<T>(most: usize, plans: &mut HashMap<Request, T>, request: &Request, plan: T) {
    if plans.len() >= most {
        plans.clear();
    }
    plans.insert(request.clone(), plan);
}
