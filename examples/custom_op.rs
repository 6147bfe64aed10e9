//! An op of your own, with its shape function, kernel and gradient: `cargo run --example custom_op`.

use tensorweir::custom::{Attr, GradientContext, Kernel, KernelSetup, Op, dispatch, ensure};
use tensorweir::prelude::*;
use tensorweir::{DTypes, Result};

/// The Huber loss of each element: quadratic up to `delta`, and linear beyond.
static HUBER: Op = Op::new("Huber")
    .inputs(&["error: T"])
    .outputs(&["loss: T"])
    .attrs(&[Attr::dtype("T", DTypes::REAL), Attr::float_or("delta", 1.0)])
    .shape(|cx| Ok(vec![cx.input(0).clone()]))
    .kernel(kernel)
    .gradient(gradient);

/// Runs once per plan, so attributes and the element type are settled here.
fn kernel(setup: &KernelSetup<'_>) -> Result<Kernel> {
    let delta: f32 = setup.attr("delta")?;
    ensure!(delta > 0.0, InvalidArgument, "delta must be positive, not {delta}");
    Ok(dispatch!(real, setup.attr("T")?, T => Kernel::single(move |cx| {
        // The input's buffer becomes the output, unless something else still needs it.
        let mut values = cx.take_input(0);
        for value in values.as_mut_slice::<T>()? {
            let near = value.abs().min(T::from(delta));
            *value = near * (value.abs() - near / 2.0);
        }
        Ok(values)
    })))
}

fn gradient<'g>(cx: &GradientContext<'g>) -> Result<Vec<Grad<'g>>> {
    let delta: f32 = cx.attr("delta")?;
    Ok(vec![(cx.upstream(0) * ops::maximum(ops::minimum(cx.input(0), delta), -delta)).into()])
}

#[track_caller]
fn huber(error: Output<'_>, delta: f32) -> Output<'_> {
    error.apply(&HUBER).attr("delta", delta).output()
}

fn main() -> Result<()> {
    let g = tensorweir::graph();
    let error = g.constant([-3.0_f32, 0.5, 4.0]);
    let loss = huber(error, 2.0).named("loss");
    let slope = gradients(loss, &[error])?[0].to_dense();
    let (losses, slopes) = Session::new(&g)?.run(&[], (loss, slope))?;
    assert_eq!(losses, [4.0_f32, 0.125, 6.0].into());
    assert_eq!(slopes, Some([-2.0_f32, 0.5, 2.0].into()));

    // A graph that is imported finds its ops by name, so there the op has to be registered.
    let imported = tensorweir::graph();
    imported.register(&HUBER)?;
    imported.import(&g.to_graph_def()?)?;
    println!("Huber loss: {}", Session::new(&imported)?.run(&[], "loss")?);
    Ok(())
}

#[test]
fn the_op_runs_differentiates_and_imports() -> Result<()> {
    main()
}
