//! The update ops that imported graphs use, beyond those that the optimizers here build.

use tensorweir::prelude::*;
use tensorweir::{Code, PartialShape, Result};

/// Runs `op` on variables with these values, and gives their values afterwards.
fn apply(op: &str, state: &[Tensor], operands: &[Tensor]) -> Result<Vec<Tensor>> {
    let g = tensorweir::graph();
    let kind = if op.starts_with("Resource") { "VarHandleOp" } else { "VariableV2" };
    let variable = |_| {
        Variable::from_handle(g.node_of(kind).attr("dtype", DType::F64).attr("shape", PartialShape::UNKNOWN).output())
    };
    let variables = state.iter().map(variable).collect::<Result<Vec<_>>>()?;
    let setup: Vec<_> = variables.iter().zip(state).map(|(variable, value)| variable.assign(value)).collect();
    let node = variables.iter().fold(g.node_of(op), |node, variable| node.input(variable.handle()));
    let update = operands.iter().fold(node, |node, operand| node.input(operand)).operation();
    Ok(Session::new(&g)?.run(&[], (setup, update, variables))?.2)
}

#[test]
fn the_rarer_rules_give_hand_worked_results() -> Result<()> {
    let check = |op, state: &[f64], operands: &[f64], expected: &[f64]| {
        let tensors = |values: &[f64]| values.iter().copied().map(Tensor::from).collect::<Vec<_>>();
        apply(op, &tensors(state), &tensors(operands)).map(|after| assert_eq!(after, tensors(expected), "{op}"))
    };
    check("ResourceApplyKerasMomentum", &[1.0, 2.0], &[0.25, 2.0, 0.5], &[1.5, 0.5])?;
    check("ApplyAdaMax", &[1.0, 0.0, 8.0], &[0.5, 1.0, 0.5, 0.5, 0.0, 2.0], &[0.5, 1.0, 4.0])?;
    check(
        "ResourceApplyAdamWithAmsgrad",
        &[1.0, 0.0, 0.0, 16.0],
        &[0.5, 0.75, 1.0, 0.5, 0.75, 0.0, 2.0],
        &[0.75, 1.0, 1.0, 16.0],
    )?;
    check("ApplyAdagradV2", &[1.0, 5.0], &[1.0, 1.0, 2.0], &[0.5, 9.0])?;
    check("ApplyProximalGradientDescent", &[3.0], &[0.5, 1.0, 2.0, 1.0], &[1.0])?;
    check("ApplyProximalAdagrad", &[3.0, 3.0], &[1.0, 1.0, 2.0, 1.0], &[1.0, 4.0])?;
    check("ApplyFtrl", &[0.0, 0.0, 0.0], &[2.0, 1.0, 3.0, 0.0, -0.5], &[0.0, 4.0, 2.0])
}

#[test]
fn a_sparse_update_takes_repeated_rows_in_turn() -> Result<()> {
    let state = [[0.0, 0.0].into(), [0.0, 0.0].into()];
    let after = apply("SparseApplyMomentum", &state, &[1.0.into(), [1.0, 1.0].into(), [1, 1].into(), 0.5.into()])?;
    assert_eq!(after, [[0.0, -2.5], [0.0, 1.5]].map(Tensor::from));
    Ok(())
}

#[test]
fn operands_that_do_not_fit_are_refused() {
    let (pair, rate) = (|| Tensor::from([1.0, 1.0]), || Tensor::from(0.1));
    let cases = [
        (apply("ApplyGradientDescent", &[pair()], &[pair(), pair()]), "alpha must be a scalar"),
        (apply("ApplyGradientDescent", &[pair()], &[rate(), [1.0].into()]), "the gradient has shape [1]"),
        (apply("ResourceApplyAdagrad", &[pair(), [1.0].into()], &[rate(), pair()]), "accum has shape [1]"),
        (apply("SparseApplyAdagrad", &[pair(), pair()], &[rate(), pair(), [0, 2].into()]), "index 2 is not in [0, 2)"),
    ];
    for (outcome, cause) in cases {
        let error = outcome.unwrap_err();
        assert!(error.code() == Code::InvalidArgument && error.message().contains(cause), "{error}");
    }
}

#[test]
fn a_variable_given_twice_is_refused_instead_of_deadlocking() -> Result<()> {
    let g = tensorweir::graph();
    let w = g.variable("w", 1.0);
    let update =
        g.node_of("ResourceApplyAdagrad").input(w.handle()).input(w.handle()).input(0.1).input(1.0).operation();
    let error = Session::new(&g)?.run(&[], (g.initializer(), update)).unwrap_err();
    assert_eq!(error.message(), "variable \"w\" is given twice");
    Ok(())
}
