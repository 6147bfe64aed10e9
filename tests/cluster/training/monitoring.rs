//! The monitored session's hooks, waiting and local initialization.

use std::cell::Cell;
use std::sync::Arc;

use tensorweir::custom::error;
use tensorweir::summary::{EventReader, FileWriter};
use tensorweir::train::{Every, Hook, HookContext, NanHook, StepCounterHook, SummaryHook};
use tensorweir::{CancelToken, Code};

use super::*;

#[test]
fn a_local_session_logs_saves_resumes_and_never_saves_a_nan() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let train_to = |last_step, x: f32| {
        let (g, writer) = (tensorweir::graph(), Arc::new(FileWriter::new(folder.path())?));
        let model = Model::new(&g);
        let update = train::count_step(optimizer().minimize(model.loss)?);
        let options = MonitorOptions::new()
            .checkpoint_dir(folder.path())
            .save_every(Every::Steps(1))
            .hook(StopAtStepHook::new(last_step))
            .hook(NanHook::new(model.loss)?)
            .hook(SummaryHook::new(summary::scalar("loss", model.loss), Arc::clone(&writer), Every::Steps(4))?)
            .hook(StepCounterHook::new(Arc::clone(&writer), Every::Steps(5)));
        let (mut session, mut steps) = (MonitoredSession::new(&g, options)?, 0);
        while session.run(&[model.x.feed([x]), model.ids.feed([1_i64])], update)?.is_some() {
            steps += 1;
        }
        session.close()?;
        writer.flush()?;
        let events = EventReader::open(writer.path())?.collect::<Result<Vec<_>>>()?;
        let count = |tag| events.iter().filter(|event| format!("{event:?}").contains(tag)).count();
        Ok::<_, tensorweir::Error>([steps, count("loss"), count("global_step/sec")])
    };
    assert_eq!(train_to(10, 1.0)?, [10, 3, 2]);
    assert_eq!(train_to(12, 1.0)?, [2, 1, 0]);
    assert!(train_to(20, f32::NAN).unwrap_err().message().contains("diverged"));
    assert!(train::latest_checkpoint(folder.path())?.unwrap().ends_with("model.ckpt-12"));
    Ok(())
}

#[test]
fn recovery_restarts_iterators_and_local_variables_and_the_end_of_data_stops() -> Result<()> {
    struct FailsAt(i64);

    impl Hook for FailsAt {
        fn after_run(&mut self, cx: &mut HookContext, _: &[Tensor]) -> Result<()> {
            if cx.step() == self.0 { Err(error!(Unavailable, "a task is gone")) } else { Ok(()) }
        }
    }

    let g = tensorweir::graph();
    let (next, total) = (Dataset::range(&g, 1..4).iterator().get_next(), g.local_variable("total", 0_i64));
    let update = train::count_step(total.assign_add(next));
    let (mut session, mut totals) = (MonitoredSession::new(&g, MonitorOptions::new().hook(FailsAt(2)))?, Vec::new());
    while let Some(((), total)) = session.run(&[], (update, total))? {
        totals.push(total.scalar::<i64>()?);
    }
    assert_eq!((totals, session.step(), session.should_stop()), (vec![1, 3, 1, 3, 6], 5, true));
    Ok(())
}

#[test]
fn waiting_for_the_chief_ends_at_the_limit_or_on_cancellation() {
    let (g, token, reports) = (tensorweir::graph(), CancelToken::new(), Cell::new(0));
    g.variable("weight", 1f32);
    let worker = || MonitorOptions::new().chief(false);
    let limited = worker().max_wait(Some(Duration::from_millis(50))).on_wait(|_| reports.set(reports.get() + 1));
    let error = MonitoredSession::new(&g, limited).unwrap_err();
    assert!(error.code() == Code::DeadlineExceeded && error.message().contains("the chief"), "{error}");
    assert_eq!(reports.get(), 1);
    let cancelled = worker().max_wait(None).cancelled_by(&token).on_wait(|_| token.cancel());
    assert_eq!(MonitoredSession::new(&g, cancelled).unwrap_err().code(), Code::Cancelled);
}

#[test]
fn initializers_get_their_feeds() -> Result<()> {
    let g = tensorweir::graph();
    let pretrained = g.placeholder::<f32>("pretrained", [2]);
    let weights = g.variable("weights", pretrained);
    let mut session = MonitoredSession::new(&g, MonitorOptions::new().init_feed(pretrained.feed([3f32, 4.0])))?;
    assert_eq!(session.run(&[], weights)?, Some(Tensor::from([3f32, 4.0])));
    Ok(())
}
