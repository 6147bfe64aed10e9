use tensorweir::prelude::*;
use tensorweir::{PartialShape, Result};

#[test]
fn names_are_scoped_and_made_unique() {
    let g = tensorweir::graph();
    let x = g.placeholder::<f32>("x", []);
    let layer = || g.name_scope("layer", || g.name_scope("inner", || [x + x, x + x].map(Output::name)));
    assert_eq!(layer(), ["layer/inner/AddV2:0", "layer/inner/AddV2_1:0"]);
    assert_eq!(layer(), ["layer_1/inner/AddV2:0", "layer_1/inner/AddV2_1:0"]);
    assert_eq!(g.name_scope("a", || g.name_scope("layer/", || x.named("again"))).name(), "layer/again:0");
    assert_eq!(g.placeholder::<f32>("x", []).name(), "x_1:0");
    assert_eq!(g.tensor("x:0").unwrap(), x);
}

#[test]
fn a_variable_scope_reuses_its_variables() {
    let g = tensorweir::graph();
    let get = |scope, size| g.variable_scope(scope, || g.get_variable::<f32>("w", [size], Initializer::ones()));
    let (first, again, other) = (get("a", 2), g.name_scope("tower", || get("a", 2)), get("b", 2));
    assert_eq!((first, first.name(), other.name()), (again, "a/w".into(), "b/w".into()));
    assert_eq!(g.trainable_variables(), [first, other]);
    let error = get("a", 3).read().check().unwrap_err();
    assert_eq!(error.message(), "variable \"a/w\" exists as float32[2], and cannot be reused as float32[3]");
}

#[test]
fn device_scopes_nest_and_colocation_overrides_them() {
    let g = tensorweir::graph();
    let inner = g.device("/job:ps/cpu:0", || g.device("/cpu:1", || g.constant(1)));
    assert_eq!(inner.operation().device().to_string(), "/job:ps/device:CPU:1");
    let follower = g.device("/job:worker", || g.colocate_with(inner, || g.constant(2)));
    assert_eq!(follower.operation().device(), inner.operation().device());
    assert_eq!(g.constant(3).operation().device().to_string(), "");
    assert!(g.device("/disk:0", || g.constant(4)).check().unwrap_err().message().contains("/disk:0"));
}

#[test]
fn control_dependencies_reach_ops_but_not_the_making_of_variables() {
    let g = tensorweir::graph();
    let first = g.constant(1).operation();
    let (later, variable) = g.control_dependencies([first], || (g.constant(2), g.variable("v", 0_f32)));
    assert_eq!(later.operation().control_inputs(), [first]);
    assert_eq!(variable.initializer().control_inputs(), []);
}

#[test]
fn collections_keep_their_order() {
    let g = tensorweir::graph();
    let (a, b, group) = (g.constant(1), g.constant(2), ops::group(&g, [g.constant(3)]));
    g.add_to_collection("losses", b);
    g.add_operation_to_collection("losses", group);
    g.add_to_collection("losses", a);
    assert_eq!(g.collection("losses"), [b, a]);
    assert_eq!(g.collected_operations("losses"), [b.operation(), group, a.operation()]);
    assert_eq!(g.collection("absent"), []);
}

#[test]
fn shapes_are_inferred_through_partly_known_sizes() {
    let g = tensorweir::graph();
    let x = g.placeholder::<f32>("x", [-1, 4, 6]);
    assert_eq!(ops::matmul(ops::reshape(x, [-1, 24]), Tensor::zeros::<f32>([24, 3])).shape(), [-1, 3].into());
    assert_eq!(ops::fill(&g, ops::shape(x), 0_f32).shape(), [-1, 4, 6].into());
    assert_eq!(ops::sum(x).shape(), PartialShape::SCALAR);
    assert_eq!((g.constant([2, 3]) * 2).static_value(), Some([4, 6].into()));
}

#[test]
fn operators_take_literals_of_any_numeric_type_on_either_side() -> Result<()> {
    let g = tensorweir::graph();
    let (x, n) = (g.constant([1_f32, 2.0]), g.constant(-7_i64));
    let mut y = (2.0 * x - 1) / [2, 4];
    y += x;
    let fetches = [-y, 1 - x, n / 2, n % 2, !n, !g.constant(true), g.constant("a") + "b"];
    let expected: [Tensor; 7] = [
        [-1.5_f32, -2.75].into(),
        [0_f32, -1.0].into(),
        (-3_i64).into(),
        (-1_i64).into(),
        6_i64.into(),
        false.into(),
        "ab".into(),
    ];
    assert_eq!(Session::new(&g)?.run(&[], fetches)?, expected);
    Ok(())
}
