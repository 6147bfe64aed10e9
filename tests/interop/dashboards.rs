//! TensorBoard's plugins serve each kind of thing that we log.

use tensorweir::prelude::*;
use tensorweir::summary::{Embedding, Experiment, FileWriter, Trial, TrialStatus};
use tensorweir::trace::Tracer;
use tensorweir::{Result, RunOptions, target};

use crate::in_script;

#[test]
#[ignore = "needs TensorFlow"]
fn tensorboard_serves_each_kind_of_entry() -> Result<()> {
    let (g, logs) = (tensorweir::graph(), tempfile::tempdir().unwrap());
    let experiment = Experiment::new().interval("rate", 0.0..=1.0).discrete("<b>", ["a\n"]).discrete("bias", [false]);
    FileWriter::new(&logs)?.add_experiment(&experiment.metric("scalar"))?;

    let (x, tracer) = (g.placeholder::<f32>("x", [1, 1]), Tracer::new());
    let product = ops::matmul(x, x);
    Session::new(&g)?.run_with(&RunOptions::new().traced_by(&tracer), &[x.feed([[2f32]])], product)?;

    let writer = FileWriter::new(logs.path().join("trial"))?;
    writer.start_trial(&Trial::new().with("rate", 0.1f32).with("<b>", "a\n").with("bias", false))?;
    writer.add_graph(&g)?;
    writer.add_trace("step", &tracer.take(), 7)?;
    writer.add_scalar("scalar", 0.5, 7)?;
    writer.add_histogram("histogram", [1, 2, 2], 7)?;
    writer.add_image("image", [[0f32, 0.5]], 7)?;
    writer.add_audio("audio", [0.5f32, -3.0], 8000.0, 7)?;
    writer.add_text("text", "**é** <script>", 7)?;
    let words = Embedding::new([[1, 2], [3, 4]]).labels("word", ["a\tb", "\n"]).labels("count", [1, 2]);
    writer.add_embedding("wörds \"a\"", &words.thumbnails([[[10u8]], [[20]]]))?;
    writer.end_trial(TrialStatus::Success)?;
    in_script("dashboards.py", "serve_each_kind", logs.path());
    Ok(())
}

#[test]
#[ignore = "needs TensorFlow"]
fn tensorflow_2_summaries_show_the_same_when_run_here() -> Result<()> {
    let (g, logs) = (tensorweir::graph(), tempfile::tempdir().unwrap());
    in_script("dashboards.py", "write_and_run_graph", logs.path());
    g.import(&GraphDef::read(logs.path().join("graph.pb"))?)?;
    let (session, x) = (Session::new(&g)?, Tensor::from_slice([1, 2, 2, 1], &[0f32, 0.25, 0.5, 1.0])?);
    for name in ["open", "write", "close"] {
        session.run(&[Feed::named("x", &x)], target(name))?;
    }
    in_script("dashboards.py", "compare_runs", logs.path());
    Ok(())
}
