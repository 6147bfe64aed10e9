//! The phrases of docs/from-tensorflow.md.

use tensorweir::Result;
use tensorweir::prelude::*;

#[test]
fn the_table_has_only_phrases_that_are_run_here() {
    let squeezed = |text: &str| text.replace(|c: char| c.is_whitespace() || c == '\\', "");
    let (page, code) = (include_str!("../../docs/from-tensorflow.md"), squeezed(include_str!("phrases.rs")));
    let rows = page.lines().take_while(|line| *line != "## Elsewhere").filter_map(|line| line.split_once("` | "));
    let phrases = Vec::from_iter(rows.flat_map(|(_, ours)| ours.split('`').skip(1).step_by(2)));
    assert!(phrases.len() > 30);
    phrases.iter().for_each(|phrase| assert!(code.contains(&squeezed(phrase)), "{phrase}"));
}

#[test]
fn the_phrases_run() -> Result<()> {
    let (folder, batch) = (tempfile::tempdir().unwrap(), Tensor::full([3, 4], 1f32));
    let (logs, prefix, path) = (folder.path(), folder.path().join("model"), folder.path().join("frozen.pb"));
    let g = tensorweir::graph();
    let x = g.placeholder::<f32>("x", [-1, 4]);
    _ = g.constant([1, 2]);
    let b = g.variable("b", 0f32);
    let w = g.get_variable::<f32>("w", [4, 2], Initializer::glorot_uniform());
    let y = nn::relu(ops::matmul(x, w) + b);
    let loss = ops::mean(y);
    _ = ops::reduce_sum(y, 1);
    _ = ops::cast(y, DType::I32);
    _ = y.named("y");
    _ = y.shape();
    _ = ops::shape(y);
    _ = b.assign_add(1);
    _ = g.name_scope("a", || y * 2);
    _ = g.device("/cpu:0", || y * 2);
    _ = g.control_dependencies([loss], || y * 2);
    _ = ops::cond(ops::less(loss, 1), || y, || -y);
    _ = ops::while_loop(&g, g.constant(0), |i| ops::less(i, 3), |i| i + 1);
    _ = gradients(loss, &[w])?;
    g.set_seed(1);
    let step = train::Adam::new(0.01).minimize(loss)?;
    let session = Session::new(&g)?;
    session.run(&[], g.initializer())?;
    _ = session.run(&[x.feed(batch.clone())], (loss, step))?;
    _ = session.run(&[Feed::named("x", batch)], "y")?;
    _ = session.prepare(&[x], y)?;
    _ = session.run(&[], b)?.scalar::<f32>()?;
    let data = Dataset::range(&g, 0..9).shuffle(9).batch(3);
    let item = data.one_shot_iterator().get_next();
    _ = session.run(&[], item).is_err_and(|error| error.code() == tensorweir::Code::OutOfRange);
    let saver = train::Saver::new(&g)?;
    _ = saver.save_at_step(&session, prefix, 7)?;
    saver.restore(&session, logs)?;
    _ = summary::scalar("loss", loss);
    summary::FileWriter::new(logs)?.add_graph(&g)?;
    let frozen = train::freeze(&session, &[y])?;
    frozen.write(&path)?;
    tensorweir::graph().import(&frozen)?;
    _ = tensorweir::model::Model::load(&path)?;
    assert_eq!(train::latest_checkpoint(logs)?, Some(logs.join("model-7")));
    Ok(())
}
