//! TensorFlow runs our input pipelines to the same values.

use tensorweir::Result;
use tensorweir::data::{InterleaveOptions, ShuffleOptions};
use tensorweir::io::{Compression, Example, FeatureSpec, ShardedWriter, npy, parse_single_example};
use tensorweir::prelude::*;

use crate::in_script;

#[test]
#[ignore = "needs TensorFlow"]
fn tensorflow_runs_our_pipeline_to_the_same_batches() -> Result<()> {
    let (g, folder) = (tensorweir::graph(), tempfile::tempdir().unwrap());
    let folder = folder.path();
    let mut writer = ShardedWriter::create(folder.join("part"), 3, Compression::None)?;
    (1..=20_i64)
        .try_for_each(|id| writer.write(&Example::new().with("ids", vec![id; 1 + id as usize % 4]).encode()))?;
    writer.finish()?;
    let batches = Dataset::list_files(&g, folder.join("part*").to_str().unwrap())
        .interleave(InterleaveOptions::cycle(2).parallel(2), |path| Dataset::from_tf_records(&g, path))
        .map(|record| parse_single_example(record, &[("ids", FeatureSpec::var_len::<i64>())]).sparse("ids"))
        .shuffle_with(7, ShuffleOptions::new().seed(3))
        .repeat(2)
        .map(|ids| ids.values)
        .padded_batch(4);
    let iterator = batches.iterator();
    let nexts = [batches.one_shot_iterator().get_next(), iterator.get_next()];
    let both = ops::stack(&nexts, 0).named("both");
    std::fs::write(folder.join("initializer.txt"), iterator.initializer().name()).unwrap();
    g.to_graph_def()?.write(folder.join("graph.pb"))?;
    let session = Session::new(&g)?;
    session.run(&[], iterator.initializer())?;
    (0..10).try_for_each(|step| npy::write(folder.join(format!("{step}.npy")), &session.run(&[], both)?))?;
    in_script("pipelines.py", "run_our_pipeline", folder);
    Ok(())
}
