use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tensorweir::prelude::*;
use tensorweir::{Code, Function, Result, SharedVariable, TensorSpec};

fn signatures<A: Clone + PartialEq + std::fmt::Debug>(function: &Function<A>) -> Vec<String> {
    function.traces().iter().map(ToString::to_string).collect()
}

#[test]
fn a_function_is_traced_once_for_each_signature() -> Result<()> {
    let traces = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&traces);
    let scale = Function::with_argument("scale", move |_, x, &factor: &i32| {
        counter.fetch_add(1, Ordering::Relaxed);
        Ok(vec![x[0] * factor])
    });
    for (input, factor, expected) in [
        (Tensor::from(1), 2, Tensor::from(2)),
        (5.into(), 2, 10.into()),
        (5.into(), 3, 15.into()),
        ([0.5].into(), 2, [1.0].into()),
    ] {
        assert_eq!(scale.clone().call_with(&[input], &factor)?, [expected]);
    }
    assert_eq!(traces.load(Ordering::Relaxed), 3);
    assert_eq!(
        signatures(&scale),
        ["scale(int32[]; 2) -> (int32[])", "scale(int32[]; 3) -> (int32[])", "scale(float64[1]; 2) -> (float64[1])"]
    );
    let text = scale.traces()[0].graph_def()?.to_string();
    assert!(text.contains("op: \"Mul\"") && text.contains("int_val: 2"), "{text}");
    Ok(())
}

#[test]
fn a_declared_signature_serves_all_sizes_and_refuses_the_rest() -> Result<()> {
    let total = Function::new("total", |_, x| Ok(vec![ops::sum(x[0])])).signature([TensorSpec::new(DType::I32, [-1])]);
    for count in 0..8 {
        assert_eq!(total.call(&[vec![1; count].into()])?, [(count as i32).into()]);
    }
    assert_eq!(signatures(&total), ["total(int32[?]) -> (int32[])"]);
    assert_eq!(total.call(&[[[1]].into()]).unwrap_err().message(), "total takes (int32[?]), not (int32[1, 1])");
    assert!(total.call_eagerly(&[1.5.into()], &()).is_err());
    Ok(())
}

#[test]
fn captured_variables_change_in_program_order_eagerly_and_traced() -> Result<()> {
    let (a, b) = (SharedVariable::new("a", 1), SharedVariable::new("a", 10));
    let (first, second) = (a.clone(), b.clone());
    let swap = Function::new("swap", move |g, x| {
        let (a, b) = (first.in_graph(g), second.in_graph(g));
        let before = a.read();
        a.assign(b.read() * x[0]);
        b.assign_add(a.read() + before);
        Ok(vec![before])
    });
    assert_eq!(swap.call(&[2.into()])?, [1.into()]);
    assert_eq!(swap.call_eagerly(&[1.into()], &())?, [20.into()]);
    assert_eq!([a.value()?, b.value()?], [31, 82].map(Tensor::from));
    a.assign(7)?;
    let twice = Function::new("twice", move |g, x| swap.apply(g, &swap.apply(g, x)?));
    assert_eq!(twice.call(&[0.into()])?, [0.into()]);
    assert_eq!([a.value()?, b.value()?], [623, 712].map(Tensor::from));
    assert!(a.assign([1, 2]).is_err());
    Ok(())
}

#[test]
fn an_unneeded_op_runs_only_eagerly_but_an_assertion_always_runs() -> Result<()> {
    let guarded = Function::new("guarded", |_, x| {
        ops::gather(x[0], 5);
        ops::assert(ops::greater(ops::sum(x[0]), 0), "not positive", &[]);
        Ok(vec![x[0]])
    });
    assert_eq!(guarded.call(&[[1].into()])?, [[1].into()]);
    assert!(guarded.call(&[[-1].into()]).unwrap_err().message().contains("not positive"));
    assert_eq!(guarded.call_eagerly(&[[1].into()], &()).unwrap_err().node(), Some("guarded/GatherV2"));
    Ok(())
}

#[test]
fn values_can_be_looked_at_only_eagerly() -> Result<()> {
    let look = Function::new("look", |g, x| Ok(vec![g.constant(format!("{}", ops::square(x[0]).value()?))]));
    assert_eq!(look.call_eagerly(&[[1.5, 2.0].into()], &())?, [Tensor::from([2.25, 4.0]).to_string().into()]);
    assert_eq!(look.call(&[1.5.into()]).unwrap_err().code(), Code::FailedPrecondition);
    assert!(look.traces().is_empty());
    Ok(())
}

#[test]
fn a_training_step_keeps_its_own_variables_across_traces_and_modes() -> Result<()> {
    let predict =
        Function::new("predict", |g, x| Ok(vec![x[0] * g.get_variable::<f32>("slope", [], Initializer::zeros())]));
    let model = predict.clone();
    let step = Function::new("step", move |g, x| {
        let loss = ops::mean(ops::square(model.apply(g, x)?[0] - 3.0 * x[0]));
        train::Momentum::new(0.1, 0.5).minimize(loss)?;
        Ok(vec![loss])
    });
    for round in 0..30 {
        let x = [Tensor::from(vec![1_f32; 1 + round % 2])];
        if round % 3 == 0 { step.call_eagerly(&x, &()) } else { step.call(&x) }?;
    }
    assert_eq!(format!("{:.2}", predict.call(&[1_f32.into()])?[0]), "3.00");
    assert_eq!(step.traces().iter().map(|trace| trace.variables().len()).collect::<Vec<_>>(), [2, 2]);
    Ok(())
}

#[test]
fn a_function_is_called_from_a_session_and_from_many_threads() -> Result<()> {
    let calls = SharedVariable::new("calls", 0).untrained();
    let counter = calls.clone();
    let cube = Function::new("cube", move |g, x| {
        counter.in_graph(g).assign_add(1);
        Ok(vec![x[0] * x[0] * x[0]])
    });
    let g = tensorweir::graph();
    let x = g.constant(2.0);
    let y = cube.apply(&g, &[x])?[0];
    let session = Session::new(&g)?;
    session.run(&[], g.initializer())?;
    assert_eq!(session.run(&[], (y, gradients(y, &[x])?[0].to_dense()))?, (8.0.into(), Some(12.0.into())));
    std::thread::scope(|scope| {
        for n in 0..4 {
            let cube = &cube;
            scope
                .spawn(move || (0..25).for_each(|_| assert_eq!(cube.call(&[n.into()]).unwrap(), [(n * n * n).into()])));
        }
    });
    assert_eq!(calls.value()?, 101.into());
    assert!(g.to_graph_def()?.nodes().any(|node| node == ("calls", "VarHandleOp")));
    Ok(())
}

#[test]
fn frequent_retracing_warns_once() -> Result<()> {
    const CHILD: &str = "WEIR_TEST_RETRACING";
    if std::env::var_os(CHILD).is_some() {
        let negate = Function::new("negate", |_, x| Ok(vec![-x[0]]));
        return (0..9).try_for_each(|count| negate.call(&[vec![1; count].into()]).map(drop));
    }
    let mut child = std::process::Command::new(std::env::current_exe().unwrap());
    let output = child.args(["frequent_retracing_warns_once", "--nocapture"]).env(CHILD, "1").output().unwrap();
    let warnings = String::from_utf8(output.stderr).unwrap();
    assert_eq!(
        warnings.matches("5 of the last 10 calls traced the function anew, last as negate(int32[4])").count(),
        1
    );
    assert_eq!(warnings.matches("warning").count(), 1, "{warnings}");
    Ok(())
}
