//! The demo under a distribution strategy, written with layers and `fit`.

use std::path::Path;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};

use tensorweir::Result;
use tensorweir::custom::ensure;
use tensorweir::fit::{Callback, Checkpoint, CompileOptions, CompiledModel, FitOptions, TensorBoard, Training};
use tensorweir::layers::{Call, Conv2D, Dense, Flatten, Input, Layer, MaxPooling2D, Network, Sequential};
use tensorweir::prelude::*;
use tensorweir::strategy::{self, Aggregation, Strategy, SyncOnRead};
use tensorweir::xla::TpuClusterResolver;
use tensorweir::{losses, metrics};

use super::data::{Data, Examples};
use super::model::LEARNING_RATE;
use super::shell_word;
use crate::signals::INTERRUPTED;

/// Eight cores share it evenly, so that a step is one executable.
const BATCH: usize = 80;
const MIRRORED_REPLICAS: usize = 2;
const STEPS_PER_EXECUTION: usize = 10;
/// Not the name that the demo without a strategy uses, whose steps are of another size.
const FINGERPRINT: &str = "replicated_data_fingerprint";

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Choice {
    /// Two replicas on this machine's CPU
    Mirrored,
    /// The cores of this machine's TPU, or of the one that TPU_NAME names
    Tpu,
    /// Eight emulated TPU cores, on XLA's CPU plugin
    TpuEmulated,
}

#[derive(Clone, Copy)]
struct Classifier {
    image_size: [usize; 2],
    classes: usize,
    fingerprint: i64,
}

impl Network for Classifier {
    fn inputs(&self) -> Vec<Input> {
        vec![Input::new::<f32>("images", [self.image_size[0] as i64, self.image_size[1] as i64, 1])]
    }

    fn forward<'g>(&self, cx: &Call<'g>, inputs: &[Output<'g>]) -> Output<'g> {
        SyncOnRead::get(cx.graph(), FINGERPRINT, self.fingerprint, Aggregation::FirstReplica);
        let convolution = |filters| {
            Conv2D::new(filters, 3)
                .padding(nn::Padding::Same)
                .initializer(Initializer::he_uniform())
                .activation(nn::relu)
        };
        let layers = Sequential::new().layer(convolution(32)).layer(MaxPooling2D::new(2));
        let layers = layers.layer(convolution(64)).layer(MaxPooling2D::new(2)).layer(Flatten);
        layers.layer(Dense::new(128).activation(nn::relu)).layer(Dense::new(self.classes)).call(cx, inputs[0])
    }
}

struct StopOnSignal<'a>(&'a AtomicBool);

impl Callback for StopOnSignal<'_> {
    fn on_steps_end(&mut self, training: &Training<'_, '_>, _: usize) -> Result<()> {
        if self.0.load(Ordering::Relaxed) {
            training.stop();
        }
        Ok(())
    }
}

pub fn run(choice: Choice, data: &Data, logdir: &Path, epochs: usize, stop: &AtomicBool) -> Result<ExitCode> {
    let strategy = match choice {
        Choice::Mirrored => strategy::mirrored(MIRRORED_REPLICAS)?,
        Choice::Tpu => strategy::tpu(&TpuClusterResolver::new("")?)?,
        Choice::TpuEmulated => strategy::tpu(&TpuClusterResolver::new("emulated")?)?,
    };
    let network = Classifier {
        image_size: data.train.image_size(),
        classes: data.class_count(),
        fingerprint: data.fingerprint()?,
    };
    if let Some(checkpoint) = train::latest_checkpoint(logdir)? {
        let is_ours = train::load_checkpoint(&checkpoint)?.tensor(FINGERPRINT).ok() == Some(network.fingerprint.into());
        let (file, remedy) = (checkpoint.display(), "choose another --logdir to start afresh");
        ensure!(is_ours, FailedPrecondition, "{file} was trained on other data, or without --strategy; {remedy}");
        say!("resuming from {file}");
    }
    say!("training on {} images and testing on {}, with {strategy}", data.train.len(), data.test.len());
    say!("to see the graph and the curves: tensorboard --logdir {}", shell_word(logdir));

    let g = tensorweir::graph();
    g.set_seed(1);
    let steps = (epochs * data.train.len().div_ceil(BATCH)) as u64;
    let rate =
        strategy.scope(&g, || train::schedule::cosine_decay(train::global_step(&g).read(), LEARNING_RATE, 0.0, steps));
    let options = CompileOptions::new(train::Adam::new(rate), losses::sparse_categorical_crossentropy);
    let options = options.metric(metrics::SparseCategoricalAccuracy).steps_per_execution(STEPS_PER_EXECUTION);
    let mut model = network.compile(&g, &strategy, options)?;
    let (training, testing) = (batches(&g, &data.train, data.train.len()), batches(&g, &data.test, 1));
    let options = FitOptions::new().epochs(epochs).validation(&testing).callback(StopOnSignal(stop));
    let options = options.callback(Checkpoint::new(logdir).max_to_keep(Some(2)).resume());
    model.fit(&training, options.callback(TensorBoard::new(logdir).histograms()))?;
    if stop.load(Ordering::Relaxed) {
        say!("stopped; run the same command to go on after the last whole epoch");
        return Ok(ExitCode::from(INTERRUPTED));
    }
    let frozen = logdir.join("model.pb");
    freeze(&network, &model)?.write(&frozen)?;
    say!("wrote {}, which maps \"images\" to \"logits\"", frozen.display());
    say!("test accuracy {:.4}", model.evaluate(&testing)?.get("accuracy")?);
    Ok(ExitCode::SUCCESS)
}

fn batches<'g>(g: &'g Graph, examples: &Examples, shuffled: usize) -> Dataset<'g, (Output<'g>, Output<'g>)> {
    let (images, labels) = examples.arrays();
    let batches = Dataset::from_arrays(g, images, labels).shuffle(shuffled).batch(BATCH);
    batches.map(|(images, labels)| (ops::expand_dims(ops::cast(images, DType::F32) / 255, -1), labels))
}

/// The network for one CPU, with the weights as constants.
fn freeze(network: &Classifier, model: &CompiledModel<'_>) -> Result<GraphDef> {
    let (g, [height, width], weights) = (tensorweir::graph(), network.image_size, model.weights()?);
    let images = g.placeholder::<f32>("images", [-1, height as i64, width as i64, 1]);
    let logits = network.forward(&Call::inference(&g), &[images]).named("logits");
    let session = Strategy::default().session(&g)?;
    let assignments =
        g.trainable_variables().into_iter().map(|variable| variable.assign(weights[&variable.name()].clone()));
    session.run(&[], Vec::from_iter(assignments))?;
    train::freeze(&session, &[logits])
}
