//! Fills every tab of TensorBoard with a small search over classifiers of handwritten digits:
//! `cargo run --release --example tensorboard [FOLDER]`, then `tensorboard --logdir logs/tour`.

use std::f32::consts::TAU;
use std::path::{Path, PathBuf};

use tensorweir::prelude::*;
use tensorweir::summary::{Embedding, Experiment, FileWriter, Trial, TrialStatus};
use tensorweir::trace::Tracer;
use tensorweir::{Result, RunOptions};

const RATES: [f64; 2] = [0.001, 0.01];
const WIDTHS: [usize; 2] = [16, 64];
const BATCH: usize = 100;
const STEPS: i64 = 200;
const SAMPLE_RATE: f32 = 8000.0;

fn main() -> Result<()> {
    let logs = std::env::args_os().nth(1).map_or(PathBuf::from("logs/tour"), PathBuf::from);
    let writer = FileWriter::new(&logs)?;
    let experiment = Experiment::new().discrete("learning_rate", RATES).discrete("units", WIDTHS);
    writer.add_experiment(&experiment.metric("test/accuracy").metric("train/loss"))?;
    writer.flush()?;
    for rate in RATES {
        for units in WIDTHS {
            run_trial(&logs.join(format!("rate{rate}-units{units}")), rate, units)?;
        }
    }
    println!("tensorboard --logdir {}", logs.display());
    Ok(())
}

fn run_trial(folder: &Path, rate: f64, units: usize) -> Result<()> {
    let g = tensorweir::graph();
    g.set_seed(1);
    let images = g.placeholder::<u8>("images", [-1, 28, 28]);
    let labels = g.placeholder::<i64>("labels", [-1]);
    let pixels = g.name_scope("scale", || ops::cast(ops::reshape(images, [-1, 784]), DType::F32) / 255.0);
    let hidden = dense("hidden", pixels, [784, units], nn::relu);
    let logits = dense("output", hidden, [units, 10], |logits| logits);
    let loss = g.name_scope("loss", || ops::mean(nn::sparse_softmax_cross_entropy(logits, labels)));
    let accuracy =
        g.name_scope("accuracy", || ops::mean(ops::cast(ops::equal(ops::argmax(logits, 1), labels), DType::F32)));
    let update = train::Adam::new(rate).minimize(loss)?;
    g.name_scope("train", || {
        summary::scalar("loss", loss);
        summary::image("digits", ops::reshape(images, [-1, 28, 28, 1]), 2);
    });
    let summaries = summary::merge_all(&g);

    let (session, writer) = (Session::new(&g)?, FileWriter::new(folder)?);
    session.run(&[], g.initializer())?;
    writer.start_trial(&Trial::new().with("learning_rate", rate).with("units", units))?;
    writer.add_graph(&g)?;

    let ((train_images, train_labels), (test_images, test_labels)) = (digits("train")?, digits("t10k")?);
    let test_feeds = [images.feed(&test_images), labels.feed(&test_labels)];
    let (tracer, mut scores) = (Tracer::new(), Vec::new());
    for (step, first) in (0..=STEPS).zip((0..train_labels.len()).step_by(BATCH).cycle()) {
        let batch = first..first + BATCH;
        let feeds = [images.feed(train_images.rows(batch.clone())?), labels.feed(train_labels.rows(batch)?)];
        if step == STEPS {
            session.run_with(&RunOptions::new().traced_by(&tracer), &feeds, update)?;
            writer.add_trace("last step", &tracer.take(), step)?;
        } else {
            session.run(&feeds, update)?;
        }
        if step % 10 == 0 {
            writer.add_summary(&session.run(&feeds, summaries)?, step)?;
            let score = session.run(&test_feeds, accuracy)?.scalar()?;
            writer.add_scalar("test/accuracy", score, step)?;
            scores.push(score);
        }
    }

    let score = scores.last().copied().unwrap_or_default();
    let report = format!("| Units | Rate | Accuracy |\n|---|---|---|\n| {units} | {rate} | **{score:.3}** |");
    writer.add_text("report", &report, STEPS)?;
    writer.add_audio("accuracy as pitch", scores.into_iter().flat_map(tone).collect::<Vec<_>>(), SAMPLE_RATE, STEPS)?;
    let features = Embedding::new(session.run(&test_feeds, hidden)?);
    writer.add_embedding("hidden", &features.labels("digit", test_labels.to_i64s()?).thumbnails(test_images))?;
    writer.end_trial(TrialStatus::Success)
}

fn dense<'g>(name: &str, x: Output<'g>, shape: [usize; 2], activate: fn(Output<'g>) -> Output<'g>) -> Output<'g> {
    let g = x.graph();
    g.variable_scope(name, || {
        let kernel = g.get_variable::<f32>("kernel", shape, Initializer::glorot_uniform());
        let bias = g.get_variable::<f32>("bias", [shape[1]], Initializer::zeros());
        summary::histogram("kernel", kernel.read());
        activate(ops::matmul(x, kernel) + bias)
    })
}

/// A tenth of a second, the higher the better the score.
fn tone(score: f32) -> impl Iterator<Item = f32> {
    let hertz = 220.0 + 660.0 * score;
    (0..SAMPLE_RATE as usize / 10).map(move |frame| 0.3 * (TAU * hertz * frame as f32 / SAMPLE_RATE).sin())
}

fn digits(part: &str) -> Result<(Tensor, Tensor)> {
    let data = Path::new(env!("CARGO_MANIFEST_DIR")).join("tools/data");
    let read = |kind| tensorweir::io::idx::read(data.join(format!("{part}-{kind}-ubyte.gz")));
    Ok((read("images-idx3")?, read("labels-idx1")?.convert(DType::I64)?))
}
