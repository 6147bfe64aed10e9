mod accumulator;
mod queue;

use std::time::Duration;

use tensorweir::prelude::*;
use tensorweir::{Code, Fetches, RunOptions};

/// Sessions with one thread and with several.
fn sessions(g: &Graph) -> [Session; 2] {
    [1, 3].map(|threads| Session::with_options(g, &SessionOptions::new().threads(threads)).unwrap())
}

#[track_caller]
fn assert_waits(session: &Session, fetches: impl Fetches) {
    let outcome = session.run_with(&RunOptions::new().timeout(Duration::from_millis(30)), &[], fetches);
    assert_eq!(outcome.err().map(|error| error.code()), Some(Code::DeadlineExceeded));
}
