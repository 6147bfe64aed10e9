//! Checks against real TensorFlow and TensorBoard. They are opt-in:
//! `WEIR_PYTHON=venv/bin/python cargo test --test interop -- --ignored`, with the packages of `requirements.txt`.

mod dashboards;
mod layers;
mod models;
mod pipelines;
mod record_files;
mod records;

use std::fmt::Write;
use std::path::Path;
use std::process::Command;

use tensorweir::Result;
use tensorweir::custom::{Differentiation, registry};
use tensorweir::io::npy;
use tensorweir::nn::Padding;
use tensorweir::prelude::*;
use tensorweir::summary::FileWriter;
use tensorweir::train::Saver;

/// Calls a function of `tensorflow_side.py` on a folder.
fn in_tensorflow(function: &str, folder: &Path) {
    in_script("tensorflow_side.py", function, folder);
}

fn in_script(script: &str, function: &str, folder: &Path) {
    let python = std::env::var("WEIR_PYTHON").unwrap_or("python3".into());
    let script = format!("{}/tests/interop/{script}", env!("CARGO_MANIFEST_DIR"));
    let output = Command::new(python).args([&script, function]).arg(folder).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
#[ignore = "needs TensorFlow"]
fn every_op_is_declared_as_tensorflow_declares_it() {
    let (folder, mut table) = (tempfile::tempdir().unwrap(), String::new());
    for op in registry().ops() {
        let attrs = op.declared_attrs().iter().map(|attr| {
            let default = attr.default_value().map(|value| value.to_string()).unwrap_or_default();
            format!("\t{}={default}", attr.name())
        });
        let has_gradient = matches!(op.differentiation(), Differentiation::By(_));
        let (inputs, outputs) = (op.signature().0.join(";"), op.signature().1.join(";"));
        writeln!(table, "{}\t{inputs}\t{outputs}\t{has_gradient}{}", op.name(), attrs.collect::<String>()).unwrap();
    }
    std::fs::write(folder.path().join("ops.tsv"), table).unwrap();
    in_tensorflow("compare_op_declarations", folder.path());
}

/// A convolution and an embedding, from seeded random weights and inputs.
fn logits(g: &Graph) -> Output<'_> {
    let weights = |name, shape: &[usize]| g.get_variable::<f32>(name, shape, Initializer::glorot_normal());
    let images = g.untrained_variable("images", random::uniform(g, [6, 8, 8, 2], DType::F32)).read();
    let features = nn::relu(nn::conv2d(images, weights("filter", &[3, 3, 2, 4]), 1, Padding::Same));
    let features = ops::reshape(nn::max_pool(features, 2, 2, Padding::Valid), [-1, 64]);
    ops::matmul(features, weights("dense", &[64, 3])) + weights("table", &[9, 3]).gather([7, 0, 7, 2, 2, 5])
}

#[test]
#[ignore = "needs TensorFlow"]
fn tensorflow_trains_our_graph_to_the_same_weights_and_reads_our_files() -> Result<()> {
    let (g, folder) = (tensorweir::graph(), tempfile::tempdir().unwrap());
    let folder = folder.path();
    g.set_seed(5);
    let optimizers: [&dyn Optimizer; 7] = [
        &train::GradientDescent::new(0.1),
        &train::Momentum::new(0.1, 0.9).nesterov(true),
        &train::Adam::new(0.01).epsilon(1e-3),
        &train::Adagrad::new(0.1),
        &train::RmsProp::new(0.01).centered(true),
        &train::Adadelta::new(1.0).epsilon(1e-4),
        &train::Ftrl::new(0.1).l1(0.01),
    ];
    let (mut steps, mut outputs) = (Vec::new(), Vec::new());
    for (number, optimizer) in optimizers.into_iter().enumerate() {
        let logits = g.variable_scope(&format!("model{number}"), || logits(&g));
        let loss = ops::mean(nn::sparse_softmax_cross_entropy(logits, [0, 1, 2, 2, 1, 0]));
        summary::scalar("loss", loss);
        steps.push(optimizer.minimize(loss)?);
        outputs.push(logits);
    }
    let step = g.name_scope("train", || train::count_step(ops::group(&g, steps)));
    let (logits, init) = (ops::stack(&outputs, 0).named("logits"), g.initializer());
    summary::histogram("logits", logits);
    let (summaries, saver, session) = (summary::merge_all(&g), Saver::new(&g)?, Session::new(&g)?);
    session.run(&[], init)?;
    let writer = FileWriter::new(folder)?;
    writer.add_graph(&g)?;
    (0..3).try_for_each(|number| writer.add_summary(&session.run(&[], (summaries, step))?.0, number))?;
    writer.flush()?;
    saver.save_at_step(&session, folder.join("model.ckpt"), 3)?;
    g.to_graph_def()?.write(folder.join("graph.pb"))?;
    train::freeze(&session, &[logits])?.write(folder.join("frozen.pb"))?;
    npy::write(folder.join("logits.npy"), &session.run(&[], logits)?)?;
    in_tensorflow("read_our_files", folder);
    Ok(())
}

#[test]
#[ignore = "needs TensorFlow"]
fn we_go_on_training_from_tensorflows_graph_and_checkpoint() -> Result<()> {
    let (g, folder) = (tensorweir::graph(), tempfile::tempdir().unwrap());
    let folder = folder.path();
    in_tensorflow("write_a_half_trained_model", folder);
    g.import(&GraphDef::read(folder.join("graph.pb"))?)?;
    let session = Session::new(&g)?;
    Saver::new(&g)?.restore(&session, folder)?;
    (0..3).try_for_each(|_| session.run(&[], tensorweir::target("train")))?;

    let served = tensorweir::graph();
    served.import(&train::freeze(&session, &[g.tensor("loss")?])?)?;
    let (ours, theirs) = (Session::new(&served)?.run(&[], "loss")?, npy::read(folder.join("loss.npy"))?);
    assert!((ours.scalar::<f32>()? - theirs.scalar::<f32>()?).abs() < 1e-5, "{ours} and {theirs}");
    Ok(())
}

#[test]
#[ignore = "needs TensorFlow"]
fn tensorflow_runs_our_loops_branches_and_calls_with_their_gradients_from_either_form() -> Result<()> {
    let (g, folder) = (tensorweir::graph(), tempfile::tempdir().unwrap());
    let (rows, decay, steps) = (
        g.constant([[0.5_f32, -1.0], [-2.0, 0.25], [1.0, 1.0]]),
        g.variable("decay", [0.5_f32, 0.9]),
        g.variable("steps", 0_f32),
    );
    let squash = tensorweir::Function::new("squash", |_, x| Ok(vec![ops::tanh(x[0] * x[0])]));
    let states = ops::scan(&g, rows, g.constant([1_f32, 1.0]), |state, row| {
        steps.assign_add(1);
        ops::cond(
            ops::greater(ops::sum(row), 0),
            || squash.apply(&g, &[state * decay]).unwrap()[0],
            || state * decay + row,
        )
    });
    let last = ops::switch_case(g.constant(1), &[&|| -states], || ops::sin(states));
    let grads = [gradients(last, &[rows])?, gradients(last, &[decay])?].concat().into_iter().filter_map(Grad::to_dense);
    let count = g.control_dependencies([last], || steps.read());
    let all = ops::concat(&grads.chain([last, count]).map(|value| ops::reshape(value, [-1])).collect::<Vec<_>>(), 0)
        .named("all");
    let session = Session::new(&g)?;
    session.run(&[], g.initializer())?;
    npy::write(folder.path().join("all.npy"), &session.run(&[], all)?)?;
    g.to_graph_def()?.write(folder.path().join("graph.pb"))?;
    std::fs::write(folder.path().join("graph.pbtxt"), g.to_graph_def()?.to_string()).unwrap();
    in_tensorflow("run_our_control_flow", folder.path());
    Ok(())
}
