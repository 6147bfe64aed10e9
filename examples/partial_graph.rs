//! Testing one piece of a graph, by feeding the tensor that the piece starts from.
//! Run the tests with `cargo test --example partial_graph`.

use tensorweir::prelude::*;

/// A model whose last piece turns scores into a decision, or into -1 when no class is likely enough.
struct Classifier<'g> {
    features: Output<'g>,
    scores: Output<'g>,
    decision: Output<'g>,
}

fn classifier(g: &Graph) -> Classifier<'_> {
    let features = g.placeholder::<f32>("features", [-1, 64]);
    let weights = g.get_variable::<f32>("weights", [64, 3], Initializer::glorot_uniform());
    let scores = ops::matmul(features, weights);
    let is_sure = ops::greater(ops::reduce_max(nn::softmax(scores), 1), 0.8);
    Classifier { features, scores, decision: ops::select(is_sure, ops::argmax(scores, 1), -1) }
}

fn main() -> tensorweir::Result<()> {
    let g = tensorweir::graph();
    let model = classifier(&g);
    let session = Session::new(&g)?;
    session.run(&[], g.initializer())?;
    let feeds = [model.features.feed(Tensor::full([1, 64], 1_f32))];
    let (scores, decision) = session.run(&feeds, (model.scores, model.decision))?;
    println!("scores {scores:.2} give decision {decision}");
    Ok(())
}

#[test]
fn an_unsure_row_gets_no_class() -> tensorweir::Result<()> {
    let g = tensorweir::graph();
    let model = classifier(&g);
    // The feed cuts off all that comes before the scores: no features are needed, and the weights stay uninitialized.
    let scores = model.scores.feed([[0_f32, 9.0, 0.0], [1.0, 1.1, 0.9]]);
    assert_eq!(Session::new(&g)?.run(&[scores], model.decision)?.to_vec::<i64>()?, [1, -1]);
    Ok(())
}
