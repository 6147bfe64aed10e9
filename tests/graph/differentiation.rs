use tensorweir::custom::{Kernel, Op};
use tensorweir::prelude::*;
use tensorweir::{Code, Result};

fn dense<'g>(y: Output<'g>, x: Output<'g>) -> Output<'g> {
    gradients(y, &[x]).unwrap()[0].to_dense().unwrap()
}

#[test]
fn paths_add_up_and_broadcasts_are_summed() -> Result<()> {
    let g = tensorweir::graph();
    let (x, b) = (g.constant([[1.0, 2.0], [3.0, 4.0]]), g.constant([10.0, 20.0]));
    let y = x * x + x * b;
    let (dx, db) = Session::new(&g)?.run(&[], (dense(y, x), dense(y, b)))?;
    assert_eq!((dx, db), ([[12.0, 24.0], [16.0, 28.0]].into(), [4.0, 6.0].into()));
    Ok(())
}

#[test]
fn gradients_differentiate_again() -> Result<()> {
    let g = tensorweir::graph();
    let x = g.constant(2.0);
    let first = dense(x * x * x * x, x);
    let second = dense(first, x);
    assert_eq!(Session::new(&g)?.run(&[], [first, second, dense(second, x)])?, [32.0, 48.0, 48.0].map(Tensor::from));
    Ok(())
}

#[test]
fn nothing_flows_through_stop_gradient_or_integers() -> Result<()> {
    let g = tensorweir::graph();
    let (x, unrelated) = (g.constant(3.0), g.constant(1.0));
    let rounded = ops::cast(ops::cast(x, DType::I32), DType::F64);
    assert!(gradients(ops::stop_gradient(x) + rounded, &[x, unrelated])?.iter().all(Grad::is_absent));
    assert_eq!(Session::new(&g)?.run(&[], dense(x * ops::stop_gradient(x), x))?, 3.0.into());
    assert_eq!(gradients(g.constant(1), &[x]).unwrap_err().code(), Code::InvalidArgument);
    Ok(())
}

#[test]
fn look_ups_give_slices_until_a_dense_gradient_joins_them() -> Result<()> {
    let g = tensorweir::graph();
    let table = g.variable("table", Tensor::zeros::<f32>([4, 2]));
    let looked_up = ops::sum(ops::gather(table.read(), [3, 0])) + ops::sum(table.gather([3_i64]));
    let Grad::Slices(slices) = gradients(looked_up, &[table])?[0] else { panic!("the gradient is not slices") };
    let Grad::Dense(whole) = gradients(looked_up + ops::sum(table.read()), &[table])?[0] else { panic!("not dense") };
    let session = Session::new(&g)?;
    session.run(&[], g.initializer())?;
    let (values, sparse, whole) = session.run(&[], (slices.values, slices.to_dense(), whole))?;
    assert_eq!(*values.shape(), [3, 2]);
    assert_eq!(sparse, [[1_f32; 2], [0.0; 2], [0.0; 2], [2.0; 2]].into());
    assert_eq!(whole, [[2_f32; 2], [1.0; 2], [1.0; 2], [3.0; 2]].into());
    Ok(())
}

#[test]
fn gradients_of_variables_match_finite_differences() -> Result<()> {
    let g = tensorweir::graph();
    let resource = g.variable("resource", [0.3, -1.2]);
    let reference = g.node_of("VariableV2").attr("dtype", DType::F64).attr("shape", resource.shape()).output();
    let (alias, reference) = (g.node_of("RefIdentity").input(reference).output(), Variable::from_handle(reference)?);
    let picked = resource.gather([1])
        * g.node_of("ResourceGatherNd").input(resource.handle()).input([[0]]).attr("dtype", DType::F64).output();
    let loss = ops::sum(ops::tanh(resource.read() * alias) + picked);
    let session = Session::new(&g)?;
    session.run(&[], (resource.initializer(), reference.assign([0.7, 0.1])))?;
    for (variable, grad) in [resource, reference].into_iter().zip(gradients(loss, &[resource, reference])?) {
        let analytic = session.run(&[], grad.to_dense().unwrap())?.to_vec::<f64>()?;
        for (step, analytic) in [[1e-6, 0.0], [0.0, 1e-6]].into_iter().zip(analytic) {
            let before = session.run(&[], loss)?.scalar::<f64>()?;
            session.run(&[], variable.assign_add(step))?;
            let measured = (session.run(&[], loss)?.scalar::<f64>()? - before) / 1e-6;
            assert!((measured - analytic).abs() < 1e-4, "{variable:?}: {analytic}, measured {measured}");
        }
    }
    Ok(())
}

#[test]
fn an_op_without_a_gradient_is_named_only_if_it_is_on_the_path() {
    static OPAQUE: Op = Op::new("Opaque")
        .inputs(&["x: float64"])
        .outputs(&["y: float64"])
        .kernel(|_| Ok(Kernel::single(|cx| Ok(cx.take_input(0)))));
    let g = tensorweir::graph();
    let (x, w) = (g.constant(1.0), g.constant(2.0));
    let y = x.apply(&OPAQUE).named("black_box").output() * w;
    assert!(gradients(y, &[w]).is_ok());
    let error = gradients(y, &[x]).unwrap_err();
    assert_eq!((error.code(), error.node()), (Code::Unimplemented, Some("black_box")));
}

#[test]
fn a_very_long_chain_needs_no_deep_stack() -> Result<()> {
    let g = tensorweir::graph();
    let x = g.placeholder::<f32>("x", []);
    let y = (0..20_001).fold(x, |y, _| -y);
    assert_eq!(Session::new(&g)?.run(&[x.feed(2_f32)], [y, dense(y, x)])?, [-2_f32, -1.0].map(Tensor::from));
    Ok(())
}
