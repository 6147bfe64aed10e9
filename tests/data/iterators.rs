//! Iterators inside the graph.

use tensorweir::data::{AUTOTUNE, MapOptions};
use tensorweir::prelude::*;
use tensorweir::train::Saver;
use tensorweir::{Bytes, Code, Result};

#[test]
fn an_iterator_needs_its_initializer_and_restarts_with_new_feeds() -> Result<()> {
    let g = tensorweir::graph();
    let (rows, scale) = (g.placeholder::<i32>("rows", [-1]), g.placeholder::<i32>("scale", []));
    let iterator = Dataset::from_tensor_slices(&g, rows).map(|n| n * scale).iterator();
    let (next, session) = (iterator.get_next(), Session::new(&g)?);
    assert_eq!(session.run(&[], next).unwrap_err().code(), Code::FailedPrecondition);
    for factor in [2, 10] {
        session.run(&[rows.feed([1, 2]), scale.feed(factor)], iterator.initializer())?;
        assert_eq!(session.run(&[], (next, next + 1))?, (factor.into(), (factor + 1).into()));
        assert_eq!(session.run(&[], next)?, (2 * factor).into());
        assert_eq!([(); 2].map(|()| session.run(&[], next).unwrap_err().code()), [Code::OutOfRange; 2]);
    }
    Ok(())
}

#[test]
fn one_model_reads_two_datasets_by_initializer_or_by_handle() -> Result<()> {
    let g = tensorweir::graph();
    let (training, validation) = (Dataset::range(&g, 0..9), Dataset::range(&g, 100..109));
    let iterators = [&training, &validation].map(Dataset::one_shot_iterator);
    let choice = g.placeholder::<Bytes>("choice", []);
    let (chosen, session) = (iterators[0].selected_by(choice).get_next(), Session::new(&g)?);
    let handles = session.run(&[], iterators.each_ref().map(|iterator| iterator.string_handle()))?;
    let take =
        |which: usize| session.run(&[choice.feed(handles[which].clone())], chosen).unwrap().scalar::<i64>().unwrap();
    assert_eq!([0, 1, 0, 1].map(take), [0, 100, 1, 101]);
    session.run(&[], iterators[0].initializer_from(&validation))?;
    assert_eq!(take(0), 100);
    Ok(())
}

#[test]
fn an_exported_pipeline_runs_after_import() -> Result<()> {
    let g = tensorweir::graph();
    let squares = Dataset::range(&g, 0..4).flat_map(|n| Dataset::from_tensors(&g, n * n).repeat(2)).batch(5);
    squares.one_shot_iterator().get_next().named("next");
    let copy = tensorweir::graph();
    copy.import(&GraphDef::from_bytes(g.to_graph_def()?.to_bytes())?)?;
    assert_eq!(Session::new(&copy)?.run(&[], "next")?, [0_i64, 0, 1, 1, 4].into());
    Ok(())
}

#[test]
fn training_resumes_in_the_middle_of_an_unseeded_epoch() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let train = |steps: usize, resumes: bool| -> Result<(Vec<Tensor>, Tensor)> {
        let g = tensorweir::graph();
        let doubled = Dataset::range(&g, 0..50).shuffle(20).map_with(MapOptions::parallel(3), |n| n * 2);
        let iterator = doubled.batch(4).repeat(3).prefetch(AUTOTUNE).iterator();
        iterator.save_with_checkpoints();
        let (batch, history) = (iterator.get_next(), g.variable("history", 0_i64));
        let step = history.assign(history.read() * 3 % 1_000_003 + ops::sum(batch));
        let (saver, session) = (Saver::new(&g)?, Session::new(&g)?);
        session.run(&[], (g.initializer(), iterator.initializer()))?;
        if resumes {
            saver.restore(&session, folder.path())?;
        } else {
            (0..steps).try_for_each(|_| session.run(&[], step))?;
            saver.save(&session, folder.path().join("model"))?;
        }
        let rest = std::iter::from_fn(|| session.run(&[], (batch, step)).ok()).map(|(batch, ())| batch).collect();
        Ok((rest, session.run(&[], history)?))
    };
    for steps in [0, 5, 13, 39] {
        let uninterrupted = train(steps, false)?;
        assert_eq!(uninterrupted.0.len(), 39 - steps);
        assert_eq!(train(steps, true)?, uninterrupted);
    }
    Ok(())
}

#[test]
fn a_position_fits_only_its_own_pipeline_and_survives_no_damage() -> Result<()> {
    let (g, numbers) = (tensorweir::graph(), 0..30);
    let numbers = Dataset::range(&g, numbers);
    let lanes = numbers.shuffle(3).flat_map(|n| Dataset::range_by(&g, 0, n, 1)).batch(2).unbatch();
    let (pipeline, other) = Session::new(&g)?.run(&[], (&lanes, numbers.shuffle(3).batch(2)))?;
    let mut pass = pipeline.iter();
    pass.nth(2);
    let position = pass.position()?;
    assert!(other.resume(position.clone()).unwrap_err().message().contains("another pipeline"));
    for length in (0..position.len()).step_by(position.len() / 50 + 1) {
        assert_eq!(pipeline.resume(position.slice(..length)).unwrap_err().code(), Code::InvalidArgument);
    }
    Ok(())
}
