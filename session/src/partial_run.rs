//! One run, spread over several calls.

use std::fmt;
use std::hash::Hash;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use tensorweir_core::graph::{GraphStore, NodeId, Port};
use tensorweir_core::{Error, Feed, Result, Tensor, ensure, error};

use crate::cluster::PartialRunner;
use crate::execute::{Environment, FeedCheck};
use crate::plan::{Portion, Remainder, StepGraph, Value};
use crate::request::{Collector, Fetch, Request};
use crate::runnable::Runnable;
use crate::{Fetched, Fetches, RunOptions};

/// A run that takes its feeds and gives its fetches bit by bit, from
/// [`Session::partial_run`](crate::Session::partial_run).
///
/// Each node runs at most once, in the first call whose fetches need it. A read of a variable runs with the update
/// that it follows. A node's outputs are kept until the last node or
/// fetch that uses them is done. Dropping the partial run leaves the rest undone.
pub struct PartialRun {
    store: Arc<GraphStore>,
    progress: Progress,
}

enum Progress {
    Here(Box<Ledger>),
    Remote(Box<dyn PartialRunner>),
}

/// What has been fed, fetched and run.
struct Ledger {
    store: Arc<GraphStore>,
    environment: Arc<Environment>,
    feeds: Declared<Port, usize>,
    checks: Vec<FeedCheck>,
    is_fed: Vec<bool>,
    fetches: Declared<Fetch, Value>,
    /// A placeholder that is fed has no node to run.
    targets: Declared<NodeId, Option<usize>>,
    /// Gone once a node has failed.
    remainder: Result<Remainder>,
}

/// Feeds, fetches or targets, with what each stands for in the step until it has had its turn.
struct Declared<K, V> {
    verb: &'static str,
    entries: HashMap<K, Option<V>>,
}

impl<K: Copy + Eq + Hash, V: Copy> Declared<K, V> {
    fn new(verb: &'static str, keys: &[K], values: impl IntoIterator<Item = V>) -> Declared<K, V> {
        Declared { verb, entries: keys.iter().copied().zip(values.into_iter().map(Some)).collect() }
    }

    fn look_up(&self, keys: &[K], name: impl Fn(K) -> String) -> Result<Vec<V>> {
        let look_up = |&key: &K| match self.entries.get(&key) {
            Some(&Some(value)) => Ok(value),
            Some(None) => Err(error!(InvalidArgument, "{:?} was {} already in this partial run", name(key), self.verb)),
            None => {
                Err(error!(InvalidArgument, "{:?} was not declared to be {} in this partial run", name(key), self.verb))
            }
        };
        keys.iter().map(look_up).collect()
    }

    fn is_used_up(&self) -> bool {
        self.entries.values().all(Option::is_none)
    }

    fn tick_off(&mut self, keys: &[K]) {
        self.entries.extend(keys.iter().map(|&key| (key, None)));
    }
}

/// Keeps the first of equal items.
pub(crate) fn distinct<T: Copy + Eq + Hash, C: FromIterator<T>>(items: &[T]) -> C {
    let mut seen = HashSet::default();
    items.iter().copied().filter(|&item| seen.insert(item)).collect()
}

impl PartialRun {
    /// `step` is what `request`, whose fetches are distinct, is lowered to.
    pub(crate) fn here(
        store: Arc<GraphStore>,
        environment: Arc<Environment>,
        request: &Request,
        step: StepGraph,
    ) -> PartialRun {
        let positions: HashMap<NodeId, usize> = step.targets.iter().map(|&at| (step.nodes[at].source.id, at)).collect();
        let targets = request.targets.iter().map(|target| positions.get(target).copied());
        let ledger = Ledger {
            store: Arc::clone(&store),
            environment,
            feeds: Declared::new("fed", &request.feeds, 0..),
            checks: step.feeds.iter().cloned().map(FeedCheck::of).collect(),
            is_fed: vec![false; step.feeds.len()],
            fetches: Declared::new("fetched", &request.fetches, step.fetches.iter().copied()),
            targets: Declared::new("run", &request.targets, targets),
            remainder: Ok(Remainder::new(step)),
        };
        PartialRun { store, progress: Progress::Here(Box::new(ledger)) }
    }

    pub(crate) fn remote(store: Arc<GraphStore>, runner: Box<dyn PartialRunner>) -> PartialRun {
        PartialRun { store, progress: Progress::Remote(runner) }
    }

    /// Whether every fetch and target has had its turn, or a node has failed.
    #[doc(hidden)]
    pub fn is_over(&self) -> bool {
        let Progress::Here(ledger) = &self.progress else { return false };
        ledger.remainder.is_err() || (ledger.fetches.is_used_up() && ledger.targets.is_used_up())
    }

    /// Gives some of the declared feeds, and computes some of the declared fetches.
    ///
    /// # Errors
    /// `InvalidArgument` for a feed or fetch that was not declared or has had its turn, and for a fetch that needs a
    /// feed that has not been given. `Unimplemented` if the call would have to stop between a Switch and its Merge, or
    /// inside a loop's frame. Such a call changes nothing. Once a node has failed, later calls fail with `Aborted`.
    pub fn run<F: Fetches>(&mut self, feeds: &[Feed], fetches: F) -> Result<F::Values> {
        self.run_with(&RunOptions::new(), feeds, fetches)
    }

    /// Like [`run`](PartialRun::run), with a timeout or cancellation for this call.
    pub fn run_with<F: Fetches>(&mut self, options: &RunOptions, feeds: &[Feed], fetches: F) -> Result<F::Values> {
        let mut collector = Collector { store: &self.store, request: Request::default() };
        feeds.iter().try_for_each(|feed| collector.feed(feed))?;
        let layout = fetches.collect(&mut collector)?;
        let values = match &mut self.progress {
            Progress::Here(ledger) => ledger.advance(options, feeds, &collector.request)?,
            Progress::Remote(runner) => {
                let values = feeds.iter().map(|feed| feed.value().clone()).collect();
                runner.run(collector.request.by_names(&self.store, false)?, values, options)?
            }
        };
        Ok(F::Values::assemble(&layout, &mut values.into_iter()))
    }
}

impl Ledger {
    fn advance(&mut self, options: &RunOptions, feeds: &[Feed], request: &Request) -> Result<Vec<Tensor>> {
        let remainder = self.remainder.as_mut().map_err(|ended| ended.clone())?;
        let name = |port| self.store.read().tensor_name(port);
        let (positions, mut is_fed) = (self.feeds.look_up(&request.feeds, name)?, self.is_fed.clone());
        for ((&position, &port), feed) in positions.iter().zip(&request.feeds).zip(feeds) {
            ensure!(!std::mem::replace(&mut is_fed[position], true), InvalidArgument, "{:?} is fed twice", name(port));
            self.checks[position].check(feed.value())?;
        }
        let asked: Vec<Fetch> = distinct(&request.fetches);
        let fetches = self.fetches.look_up(&asked, |fetch| name(fetch.port))?;
        let targets = self.targets.look_up(&request.targets, |id| self.store.read()[id].name.to_string())?;
        let targets: Vec<usize> = targets.into_iter().flatten().collect();
        let needed = remainder.needed_for(&fetches, &targets, |position| is_fed[position])?;

        self.is_fed = is_fed;
        self.feeds.tick_off(&request.feeds);
        self.fetches.tick_off(&asked);
        self.targets.tick_off(&request.targets);
        positions.into_iter().zip(feeds).for_each(|(position, feed)| remainder.feed(position, feed.value().clone()));
        let Portion { step, for_later } = remainder.cut(&needed, &fetches);
        // A step that runs once would gain nothing from the optimiser.
        let outcome = Runnable::new(step, &self.store, &self.environment)
            .and_then(|runnable| runnable.run(&|_| unreachable!("the feeds are constants"), options));
        let mut values = match outcome {
            Ok(values) => values,
            Err(error) => return Err(self.end(error)),
        };
        let kept = values.split_off(asked.len());
        for_later.into_iter().zip(kept).for_each(|(later, value)| remainder.keep(later, value));
        let values: HashMap<Fetch, Tensor> = asked.into_iter().zip(values).collect();
        Ok(request.fetches.iter().map(|fetch| values[fetch].clone()).collect())
    }

    fn end(&mut self, cause: Error) -> Error {
        self.remainder = Err(error!(Aborted, "an earlier call of this partial run failed: {}", cause.message()));
        cause
    }
}

impl fmt::Debug for PartialRun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PartialRun").finish_non_exhaustive()
    }
}
