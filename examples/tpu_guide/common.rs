//! What both ways of training share: the model of TensorFlow's TPU guide, its data, and the flags.

use tensorweir::layers::{Conv2D, Dense, Flatten, Sequential};
use tensorweir::prelude::*;
use tensorweir::strategy::{self, Strategy};
use tensorweir::xla::TpuClusterResolver;
use tensorweir::{Result, io};

pub const BATCH: usize = 200;

#[derive(clap::Args)]
pub struct Flags {
    /// The filters of each convolution, and the units of the first dense layer. The guide has 256; 16 is quick on a CPU
    #[arg(long, default_value_t = 256)]
    pub width: usize,
    /// Passes over the 4,000 training digits
    #[arg(long, default_value_t = 5)]
    pub epochs: usize,
    /// Train on so many replicas on the CPU, and not with the best strategy that is available
    #[arg(long, value_name = "N")]
    mirrored: Option<usize>,
    /// Train on a TPU: local, emulated, or a grpc:// address
    #[arg(long, value_name = "NAME", conflicts_with = "mirrored")]
    tpu: Option<String>,
}

impl Flags {
    pub fn strategy(&self) -> Result<Strategy> {
        let strategy = match (self.mirrored, &self.tpu) {
            (Some(replicas), _) => strategy::mirrored(replicas)?,
            (_, Some(name)) => strategy::tpu(&TpuClusterResolver::new(name)?)?,
            _ => strategy::best_available()?,
        };
        println!("training with {strategy}");
        Ok(strategy)
    }
}

pub fn network(width: usize) -> Sequential {
    Sequential::new()
        .input::<f32>([28, 28, 1])
        .layer(Conv2D::new(width, 3).activation(nn::relu))
        .layer(Conv2D::new(width, 3).activation(nn::relu))
        .layer(Flatten)
        .layer(Dense::new(width).activation(nn::relu))
        .layer(Dense::new(128).activation(nn::relu))
        .layer(Dense::new(10))
}

/// The part `train` or `t10k` of the digits that come with `weir`.
pub fn digits<'g>(g: &'g Graph, part: &str) -> Result<Dataset<'g, (Output<'g>, Output<'g>)>> {
    let read = |kind| io::idx::read(format!("{}/tools/data/{part}-{kind}-ubyte.gz", env!("CARGO_MANIFEST_DIR")));
    let examples = Dataset::from_arrays(g, read("images-idx3")?, read("labels-idx1")?);
    let batches = if part == "train" { examples.shuffle(10_000) } else { examples }.batch(BATCH);
    Ok(batches.map(|(images, labels)| (ops::expand_dims(ops::cast(images, DType::F32) / 255, -1), labels)))
}
