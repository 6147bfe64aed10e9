//! `weir demo`: trains a small convolutional network to classify images.

mod cluster;
mod data;
mod model;
mod replicated;
mod trainer;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use data::Data;
use model::{LEARNING_RATE, Model};
use tensorweir::Result;
use tensorweir::custom::ensure;
use tensorweir::prelude::*;
use tensorweir::summary::{FileWriter, Trial, TrialStatus};
use tensorweir::train::Saver;
use trainer::{BATCH, Trainer, steps_per_epoch, test_accuracy};

use crate::signals::{INTERRUPTED, stop_on_signals};

/// Below this many training images, an epoch is too short for four of them to be enough.
const SMALL_DATA_SET: usize = 20_000;
const FINGERPRINT: &str = "data_fingerprint";
const TRACE_FILE: &str = "trace.json";

/// Train a convolutional network on handwritten digits
///
/// Writes TensorBoard logs, checkpoints and a frozen model.pb to the log folder. Ctrl-C saves and stops, and the same
/// command goes on from there. The built-in data is 5,000 digits of MNIST, by Yann LeCun, Corinna Cortes and
/// Christopher Burges (CC BY-SA 3.0).
#[derive(clap::Args)]
pub struct Arguments {
    /// Where to write [default: logs/demo, or logs/ and the name of the data folder]
    #[arg(long, value_name = "DIR")]
    logdir: Option<PathBuf>,
    /// A folder with the four IDX files of MNIST or Fashion-MNIST, gzipped or not
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Passes over the training images, those of earlier runs included [default: 8, or 4 for a large data set]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    epochs: Option<u32>,
    /// Share each batch among replicas, with layers and `fit`. It saves after each epoch
    #[arg(long, value_name = "NAME", conflicts_with = "ps")]
    strategy: Option<replicated::Choice>,
    #[command(flatten)]
    cluster: cluster::Arguments,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let data = arguments.data.as_deref().map_or_else(Data::embedded, Data::read)?;
    let data_name = arguments.data.as_deref().and_then(Path::file_name).unwrap_or("demo".as_ref());
    let logdir = arguments.logdir.clone().unwrap_or_else(|| Path::new("logs").join(data_name));
    let epochs = arguments.epochs.map_or(if data.train.len() < SMALL_DATA_SET { 8 } else { 4 }, u64::from);
    let total_steps = epochs * steps_per_epoch(&data);
    if let Some(position) = arguments.cluster.task {
        let task = cluster::task::Task { arguments: &arguments.cluster, logdir: &logdir, data: &data, epochs };
        return task.run(position).map(|()| ExitCode::SUCCESS);
    }
    let stop = stop_on_signals()?;
    if let Some(choice) = arguments.strategy {
        return replicated::run(choice, &data, &logdir, epochs as usize, &stop);
    }

    let graph = tensorweir::graph();
    let model = Model::build(&graph, data.train.image_size(), data.class_count(), total_steps, None)?;
    let fingerprint = graph.untrained_variable(FINGERPRINT, data.fingerprint()?);
    let (saver, session) = (Saver::new(&graph)?.max_to_keep(Some(2)), Session::new(&graph)?);
    session.run(&[], graph.initializer())?;
    if let Some(checkpoint) = train::latest_checkpoint(&logdir)? {
        let remedy = "choose another --logdir to start afresh";
        Saver::for_variables(&[fingerprint])?.restore(&session, &checkpoint).map_err(|error| error.note(remedy))?;
        let is_same_data = session.run(&[], fingerprint)?.scalar::<i64>()? == data.fingerprint()?;
        ensure!(is_same_data, FailedPrecondition, "{} was trained on other data; {remedy}", checkpoint.display());
        saver.restore(&session, &checkpoint).map_err(|error| error.note(remedy))?;
        say!("resuming from {}", checkpoint.display());
    }
    let step = session.run(&[], model.step)?.scalar::<i64>()?.max(0);
    if step as u64 >= total_steps {
        say!("the {epochs} epochs are done; raise --epochs to train on, or choose another --logdir to start afresh");
    } else {
        say!("training on {} images and testing on {}; Ctrl-C saves and stops", data.train.len(), data.test.len());
    }
    say!("to see the graph and the curves: tensorboard --logdir {}", shell_word(&logdir));

    let step = if arguments.cluster.ps.is_some() {
        tensorweir::io::storage::create_folder(&logdir)?;
        if (step as u64) < total_steps {
            cluster::launch(&arguments.cluster, &stop)?;
        }
        train::latest_checkpoint(&logdir)?.map_or(Ok(()), |checkpoint| saver.restore(&session, checkpoint))?;
        if tensorweir::io::storage::is_file(logdir.join(TRACE_FILE))? {
            say!("{} shows one step on its tasks; open it at ui.perfetto.dev", logdir.join(TRACE_FILE).display());
        }
        session.run(&[], model.step)?.scalar::<i64>()? as u64
    } else {
        let writer = FileWriter::new(&logdir)?;
        writer.resume_at(if step == 0 { 0 } else { step + 1 })?;
        writer.add_graph(&graph)?;
        let trial =
            Trial::new().with("optimizer", "Adam").with("initial_rate", LEARNING_RATE).with("batch_size", BATCH);
        writer.start_trial(&trial)?;
        let checkpoint = logdir.join("model.ckpt");
        let mut trainer =
            Trainer { data: &data, model: &model, session: &session, saver, writer, checkpoint, step: step as u64 };
        if trainer.train(epochs, &stop)? {
            trainer.writer.end_trial(TrialStatus::Success)?;
        }
        trainer.writer.flush()?;
        trainer.step
    };
    if step < total_steps {
        say!("stopped and saved at step {step} of {total_steps}; run the same command to go on");
        return Ok(ExitCode::from(INTERRUPTED));
    }
    let frozen = logdir.join("model.pb");
    train::freeze(&session, &[model.logits])?.write(&frozen)?;
    say!("wrote {}, which maps \"images\" to \"logits\"", frozen.display());
    say!("test accuracy {:.4}", test_accuracy(&session, &model, &data)?);
    Ok(ExitCode::SUCCESS)
}

/// The path as it can be pasted into a shell.
fn shell_word(path: &Path) -> String {
    let text = path.display().to_string();
    let is_plain = text.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c));
    if is_plain { text } else { format!("'{}'", text.replace('\'', r"'\''")) }
}
