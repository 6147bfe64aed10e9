//! Giving variables their first values, on one machine or in a cluster.

use std::time::{Duration, Instant};

use tensorweir_core::wording::listing;
use tensorweir_core::{Code, Graph, Result, Tensor, ensure, error};
use tensorweir_ops::lookup::TABLE_INITIALIZERS;
use tensorweir_ops::state::{LOCAL_VARIABLES, Variables};
use tensorweir_session::Session;

use super::Strategy;

const PAUSE: Duration = Duration::from_millis(100);

impl Strategy {
    /// Initializes the lookup tables, and each variable that has no value yet. To start from a checkpoint, restore it first.
    ///
    /// In a cluster it waits for missing tasks, and a worker that is not the chief waits until the chief has given the
    /// shared variables their values. After [`max_wait`](Strategy::max_wait) it fails with `DeadlineExceeded`.
    pub fn initialize(&self, graph: &Graph, session: &Session) -> Result<()> {
        let (variables, locals) = (graph.variables(), graph.collection(LOCAL_VARIABLES));
        let have_values: Vec<_> = variables.iter().map(|variable| variable.is_initialized()).collect();
        let attempt = || {
            let flags = variables.iter().zip(session.run(&[], &have_values)?);
            let missing = flags.filter(|(_, flag)| *flag == Tensor::from(false)).map(|(variable, _)| *variable);
            let (own, awaited): (Vec<_>, Vec<_>) =
                missing.partition(|variable| self.is_chief() || locals.contains(&variable.handle()));
            let names = listing(awaited.iter().map(|variable| variable.name()), 3);
            ensure!(awaited.is_empty(), Unavailable, "the chief has not initialized {names} yet");
            let initializers: Vec<_> = own.into_iter().map(|variable| variable.initializer()).collect();
            session.run(&[], (initializers, graph.collected_operations(TABLE_INITIALIZERS))).map(drop)
        };
        let (start, mut reported) = (Instant::now(), None);
        loop {
            let cause = match attempt() {
                Err(cause) if cause.code() == Code::Unavailable && self.cluster.is_some() => cause.message().to_owned(),
                outcome => return outcome,
            };
            if start.elapsed() >= self.max_wait {
                return Err(error!(DeadlineExceeded, "the cluster was not ready after {:?}: {cause}", self.max_wait));
            }
            if start.elapsed() > 10 * PAUSE && reported.as_ref() != Some(&cause) {
                eprintln!("training is waiting: {}", reported.insert(cause));
            }
            std::thread::sleep(PAUSE);
        }
    }
}
