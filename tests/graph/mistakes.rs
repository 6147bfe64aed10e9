use tensorweir::Code;
use tensorweir::prelude::*;

fn here(line: u32) -> String {
    format!("built at {}:{line}:", file!())
}

#[test]
fn a_mistake_names_the_node_the_op_the_shapes_and_the_line() {
    let g = tensorweir::graph();
    let x = g.placeholder::<f32>("x", [-1, 784]);
    let w = g.variable("w", Tensor::zeros::<f32>([748, 10]));
    let (logits, line) = (g.name_scope("model", || ops::matmul(x, w)), line!());
    let loss = ops::mean(logits + 1);
    let error = Session::new(&g).unwrap_err();
    assert_eq!((error.code(), error.node()), (Code::InvalidArgument, Some("model/MatMul")));
    for part in ["op MatMul", "float32[?, 784] from \"x\"", "float32[748, 10] from \"w/read\"", &here(line)] {
        assert!(error.to_string().contains(part), "no {part:?} in {error}");
    }
    assert_eq!(loss.check(), Err(error.clone()));
    assert_eq!(gradients(loss, &[w]).unwrap_err(), error);
    assert_eq!(train::Adam::new(0.1).minimize(loss).unwrap_err(), error);
}

#[test]
fn one_mistake_does_not_end_a_live_graph() {
    let g = tensorweir::graph();
    let session = Session::new(&g).unwrap();
    let x = g.constant([1, 2]);
    let wrong = x + g.constant(1.5);
    assert_eq!(session.run(&[], wrong).unwrap_err().message(), "input y is float64, but must be int32");
    assert!(session.run(&[wrong.feed(1)], x).is_err());
    assert_eq!(session.run(&[], x + 1).unwrap(), [2, 3].into());
    assert!(g.to_graph_def().is_ok(), "a mistake that was reported is not reported again");
}

#[test]
fn every_kind_of_mistake_is_caught_at_its_own_line() {
    let (g, other) = (tensorweir::graph(), tensorweir::graph());
    let x = g.constant([1, 2]);
    let cases = [
        (x * 0.5, "0.5 does not fit int32", line!()),
        (x + other.constant(1), "belongs to another graph", line!()),
        (x.named("no spaces"), "not a valid name", line!()),
        (g.node_of("Matmul").output(), "did you mean \"MatMul\"", line!()),
        (g.node_of("Neg").input(x).attr("t", 1).output(), "has no attribute \"t\"", line!()),
        (g.node_of("Neg").input(x).input(x).output(), "was given 2 inputs", line!()),
        (nn::softmax(x), "int32", line!()),
        (x.operation().output(1), "has no output 1", line!()),
        (ops::split(x, 3, 0)[2], "3", line!()),
        (g.variable("v", [1, 2]).assign([1, 2, 3]).output(0), "shapes differ", line!()),
    ];
    for (handle, cause, line) in cases {
        let text = handle.check().unwrap_err().to_string();
        assert!(text.contains(cause) && text.contains(&here(line)), "no {cause:?} at line {line} in {text}");
    }
}

#[test]
fn export_reports_a_mistake_that_nothing_used() {
    let g = tensorweir::graph();
    let _ = ops::reshape(g.constant([1, 2, 3]), [2, 2]);
    assert_eq!(g.to_graph_def().unwrap_err().node(), Some("Reshape"));
}

#[test]
fn a_gradient_that_fails_to_run_points_at_the_forward_line() {
    let g = tensorweir::graph();
    let x = g.placeholder::<f32>("x", [-1]);
    let (y, line) = (ops::tanh(x), line!());
    let weights = g.placeholder::<f32>("weights", [-1]);
    let grad = tensorweir::weighted_gradients(&[(y, weights)], &[x]).unwrap()[0].to_dense();
    let feeds = [x.feed([1_f32, 2.0]), weights.feed([1_f32, 2.0, 3.0])];
    let error = Session::new(&g).unwrap().run(&feeds, grad).unwrap_err().to_string();
    assert!(error.contains("gradients/Tanh_grad/") && error.contains(&here(line)), "{error}");
}
