//! The callbacks of `fit`.

use tensorweir::summary::{EventKind, EventReader};

use super::*;

#[derive(Default)]
struct Recorder {
    events: Vec<String>,
    weights: Vec<BTreeMap<String, Tensor>>,
    last_step: Option<(usize, usize)>,
}

impl Callback for Recorder {
    fn on_steps_end(&mut self, training: &Training<'_, '_>, steps: usize) -> Result<()> {
        self.events.push(format!("{}.{steps}", training.epoch()));
        if self.last_step == Some((training.epoch(), steps)) {
            training.stop();
        }
        Ok(())
    }

    fn on_epoch_end(&mut self, training: &Training<'_, '_>, _: &Logs) -> Result<()> {
        self.events.push("epoch".to_owned());
        training.model().weights().map(|weights| self.weights.push(weights))
    }
}

fn compiled<'g>(g: &'g Graph, strategy: &Strategy) -> Result<CompiledModel<'g>> {
    perceptron().compile(g, strategy, classifying(train::Adam::new(0.05)).steps_per_execution(2))
}

#[test]
fn a_callback_sees_each_run_and_can_stop() -> Result<()> {
    let (g, mut recorder) = (tensorweir::graph(), Recorder { last_step: Some((1, 4)), ..Recorder::default() });
    let history =
        compiled(&g, &Strategy::default())?.fit(&points(&g, 20).batch(4), epochs(3).callback(&mut recorder))?;
    assert_eq!((recorder.events.join(" "), history.epochs().len()), ("0.2 0.4 0.5 epoch 1.2 1.4".to_owned(), 1));
    Ok(())
}

#[test]
fn early_stopping_and_checkpoints_keep_the_best_epoch() -> Result<()> {
    let (g, folder, mut recorder) = (tensorweir::graph(), tempfile::tempdir().unwrap(), Recorder::default());
    let (mut model, data) = (compiled(&g, &Strategy::default())?, points(&g, 40).batch(8));
    // Learning makes the loss on wrong labels worse.
    let wrong = data.map(|(x, y)| (x, (y + 1) % 3));
    let options = epochs(10).validation(&wrong).callback(&mut recorder);
    let options = options.callback(EarlyStopping::new(Monitor::min("val_loss"), 2).restore_best_weights());
    let history =
        model.fit(&data, options.callback(Checkpoint::new(folder.path()).only_best(Monitor::min("val_loss"))))?;
    assert_eq!((history.epochs().len(), &model.weights()?), (3, &recorder.weights[0]));
    assert_eq!(train::latest_checkpoint(folder.path())?, Some(folder.path().join("epoch-1")));

    let demanding = EarlyStopping::new(Monitor::max("accuracy").min_delta(1.0), 0);
    assert_eq!(model.fit(&data, epochs(10).callback(demanding))?.epochs().len(), 2);
    assert_fails(model.fit(&data, epochs(1).callback(EarlyStopping::new(Monitor::min("val_loss"), 1))), "no figure");
    Ok(())
}

#[test]
fn training_resumes_under_another_strategy_as_if_it_had_not_stopped() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let train = |strategy: &Strategy, name: &str, count| {
        let g = tensorweir::graph();
        let (mut model, checkpoints) =
            (compiled(&g, strategy)?, Checkpoint::new(folder.path().join(name)).max_to_keep(Some(2)));
        let history = model.fit(&points(&g, 20).batch(8), epochs(count).callback(checkpoints.resume()))?;
        model.weights().map(|weights| (history.epochs().len(), weights))
    };
    let (two, three) = (strategy::mirrored(2)?, strategy::mirrored(3)?);
    let ((_, unbroken), (first, _), (rest, resumed)) =
        (train(&two, "a", 5)?, train(&two, "b", 2)?, train(&three, "b", 5)?);
    assert_eq!((first, rest, train(&two, "b", 5)?.0), (2, 3, 0));
    assert_same_weights(&resumed, &unbroken, &three);
    assert!(folder.path().join("b/epoch-4.index").exists() && !folder.path().join("b/epoch-3.index").exists());
    Ok(())
}

#[test]
fn tensorboard_gets_two_runs() -> Result<()> {
    let (g, folder) = (tensorweir::graph(), tempfile::tempdir().unwrap());
    let data = points(&g, 20).batch(8);
    let options = epochs(2).validation(&data).callback(TensorBoard::new(folder.path()).histograms());
    let history = compiled(&g, &strategy::mirrored(2)?)?.fit(&data, options)?;
    for (run, figure) in [("train", "loss"), ("validation", "val_loss")] {
        let file = std::fs::read_dir(folder.path().join(run)).unwrap().next().unwrap().unwrap().path();
        let events = EventReader::open(file)?.collect::<Result<Vec<_>>>()?;
        let losses =
            events.iter().filter(|event| event.tag() == Some("epoch_loss")).map(|event| event.scalar().unwrap() as f32);
        assert_eq!(Vec::from_iter(losses), history.get(figure)?);
        let has = |kind| events.iter().any(|event| event.kind() == kind);
        assert_eq!([has(EventKind::Graph), has(EventKind::Histogram)], [run == "train"; 2]);
    }
    Ok(())
}
