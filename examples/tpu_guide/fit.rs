//! Trains the model of TensorFlow's TPU guide with `fit`: `cargo run --release --example tpu_guide_fit -- --width 16`.

mod common;

use clap::Parser;
use tensorweir::fit::{CompileOptions, FitOptions};
use tensorweir::layers::Network;
use tensorweir::{losses, metrics, train};

#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    flags: common::Flags,
    /// Write a SavedModel to this folder
    #[arg(long, value_name = "DIR")]
    export: Option<String>,
}

fn main() -> tensorweir::Result<()> {
    let Arguments { flags, export } = Arguments::parse();
    let (g, strategy, network) = (tensorweir::graph(), flags.strategy()?, common::network(flags.width));
    println!("{}", network.summary()?);

    let options = CompileOptions::new(train::Adam::new(0.001), losses::sparse_categorical_crossentropy)
        .metric(metrics::SparseCategoricalAccuracy)
        .steps_per_execution(50);
    let mut model = network.compile(&g, &strategy, options)?;
    let (training, testing) = (common::digits(&g, "train")?, common::digits(&g, "t10k")?);
    model.fit(&training, FitOptions::new().epochs(flags.epochs).validation(&testing))?;

    println!("test accuracy {:.4}", model.evaluate(&testing)?.get("accuracy")?);
    export.filter(|_| strategy.is_chief()).map_or(Ok(()), |folder| model.export(folder))
}
