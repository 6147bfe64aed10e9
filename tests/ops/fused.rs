//! The ops that TensorFlow's optimizer makes, against those that they stand for.

use tensorweir::{Code, Graph, Output, nn, ops};

use crate::array::raw;
use crate::harness::{assert_close, eval, eval_all, failure};

fn fused_product<'g>(g: &'g Graph, names: &[&str]) -> Output<'g> {
    let inputs = [g.constant([[1f32, 2.0]]), g.constant([[1f32, -1.0], [0.0, -1.0]]), g.constant([0f32, 2.0])];
    raw("_FusedMatMul", &inputs[..2]).inputs([inputs[2]]).named("fused").attr("fused_ops", names.to_vec()).output()
}

#[test]
fn a_product_takes_its_bias_and_activation() {
    for (activation, expected) in [
        ("Relu", [1f32, 0.0]),
        ("LeakyRelu", [1.0, -0.2]),
        ("GeluExact", [0.841345, -0.158655]),
        ("GeluApproximate", [0.841192, -0.158808]),
        ("_MklSwish", [0.731059, -0.268941]),
        ("Mish", [0.865098, -0.303401]),
        ("_FusedHardSwish", [0.666667, -0.333333]),
    ] {
        assert_close(&eval(|g| fused_product(g, &["BiasAdd", activation])), [expected], 1e-5);
    }
    assert_eq!(failure(|g| fused_product(g, &["BiasAdd", "Add"])).code(), Code::InvalidArgument);
    assert!(failure(|g| fused_product(g, &["BiasAdd", "Odd"])).message().contains("\"Odd\""));
}

#[test]
fn compositions_and_layer_normalization() {
    let results = eval_all(|g| {
        let x = g.constant([[-1f32, 3.0]]);
        vec![
            raw("_UnaryOpsComposition", &[x]).named("unary").attr("op_names", vec!["Relu", "Exp"]).output(),
            ops::exp(nn::relu(x)),
            raw("_MklLayerNorm", &[x, g.constant([2f32, 3.0]), g.constant([1f32, 1.0])])
                .named("norm")
                .attr("epsilon", 0f32)
                .output(),
        ]
    });
    assert_eq!(results[0], results[1]);
    assert_close(&results[2], [[-1f32, 4.0]], 1e-5);
}
