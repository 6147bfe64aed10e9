//! Trains the model of TensorFlow's TPU guide with a loop of its own, several steps in each run:
//! `cargo run --release --example tpu_guide_loop -- --width 16`.

mod common;

use clap::Parser;
use common::BATCH;
use tensorweir::layers::{Call, Layer};
use tensorweir::metrics::{Mean, SparseCategoricalAccuracy, Tally};
use tensorweir::prelude::*;
use tensorweir::strategy::{self, compute_average_loss};
use tensorweir::xla::{self, TpuCompiler};
use tensorweir::{Result, losses};

const STEPS_PER_RUN: i32 = 8;

#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    flags: common::Flags,
    /// Only compile the step for all cores of a TPU such as v2:2x2, which needs `weir plugin install tpu`
    #[arg(long, value_name = "TPU")]
    compile_for: Option<String>,
}

fn main() -> Result<()> {
    let Arguments { flags, compile_for } = Arguments::parse();
    let compiler = compile_for.as_deref().map(TpuCompiler::new).transpose()?;
    let strategy =
        compiler.as_ref().map_or_else(|| flags.strategy(), |own| Ok(strategy::for_topology(own.topology())))?;
    let (g, network, optimizer) = (tensorweir::graph(), common::network(flags.width), train::Adam::new(0.001));
    let (loss, accuracy) = strategy.scope(&g, || (Mean::new(&g, "loss"), Tally::new(&g, SparseCategoricalAccuracy)));

    let train_step = |_, (images, labels)| {
        let losses = losses::sparse_categorical_crossentropy(network.call(&Call::training(&g), images), labels);
        loss.update(losses);
        optimizer.minimize(compute_average_loss(losses)).map(drop)
    };
    if let Some(compiler) = compiler {
        let (images, labels) =
            (g.placeholder::<f32>("images", [BATCH as i64, 28, 28, 1]), g.placeholder::<i32>("labels", [BATCH as i64]));
        let step = strategy.run(&strategy.split(&(images, labels)), train_step)?.operation();
        let feeds = [(images, [BATCH, 28, 28, 1].into()), (labels, [BATCH].into())];
        for cluster in xla::compile_for_tpu(&g, &compiler, &SessionOptions::new(), &feeds, step)?.clusters {
            println!("{} on cores {:?}: {:?}", cluster.name, cluster.cores, cluster.memory);
        }
        return Ok(());
    }
    let training =
        strategy.run_steps(&strategy.distribute_dataset(&common::digits(&g, "train")?), STEPS_PER_RUN, train_step)?;
    let testing = strategy.run_steps(
        &strategy.distribute_dataset(&common::digits(&g, "t10k")?),
        i32::MAX,
        |_, (images, labels)| accuracy.update(network.call(&Call::inference(&g), images), labels).check().map(drop),
    )?;
    let (reset, figures) = ([loss.reset(), accuracy.reset()], [loss.result(), accuracy.result()]);

    let session = strategy.session(&g)?;
    strategy.initialize(&g, &session)?;
    session.run(&[], [training.initializer(), testing.initializer()])?;
    for epoch in 1..=flags.epochs {
        session.run(&[], reset)?;
        // Fewer steps mean that the pass over the data has ended.
        while session.run(&[], training.taken())?.scalar::<i32>()? == STEPS_PER_RUN {}
        session.run(&[], testing.taken())?;
        let [loss, accuracy] = session.run(&[], figures)?;
        println!("epoch {epoch}: loss {loss:.4}, test accuracy {accuracy:.4}");
    }
    Ok(())
}
