//! Multiplies two matrices on `/device:TPU:0`, and sums across all cores.
//!
//! `cargo run --example tpu -- emulated` needs only `weir plugin install cpu`. With no argument it takes the TPU that
//! `TPU_NAME` names, or else this machine's.

use tensorweir::prelude::*;
use tensorweir::xla::{self, TpuClusterResolver};

fn main() -> tensorweir::Result<()> {
    let resolver = TpuClusterResolver::new(&std::env::args().nth(1).unwrap_or_default())?;
    let topology = xla::initialize_tpu_system(&resolver)?;

    let g = tensorweir::graph();
    let (a, b) = (g.placeholder::<f32>("a", [2, 3]), g.constant([[1f32, 2.0], [3.0, 4.0], [5.0, 6.0]]));
    let product = g.device("/device:TPU:0", || ops::matmul(a, b));
    let cores = Vec::from_iter(0..topology.cores().len());
    let numbers: Vec<_> = cores.iter().map(|&core| g.constant(core as f32)).collect();
    let sums = xla::replicate(&g, &cores, &numbers, xla::cross_replica_sum);

    let session = resolver.session(&g)?;
    session.describe_devices().iter().for_each(|device| println!("{device}"));
    println!("{}", session.run(&[a.feed([[1f32, 2.0, 3.0], [4.0, 5.0, 6.0]])], product)?);
    println!("the numbers of the cores add up to {}", session.run(&[], sums[0])?);
    Ok(())
}
