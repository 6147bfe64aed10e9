//! Variables on devices.

use tensorweir::Code;

use super::*;

#[test]
#[ignore = "needs the CPU plugin"]
fn a_training_step_is_one_executable_and_the_host_still_sees_its_variables() -> Result<()> {
    let (g, folder) = (tensorweir::graph(), tempfile::tempdir().unwrap());
    let x = g.placeholder::<f32>("x", [8, 3]);
    let (w, loss, step) = g.device(TPU, || {
        let w = g.get_variable::<f32>("w", [3, 1], Initializer::normal(0.0, 1.0));
        let loss = ops::mean(ops::square(ops::matmul(nn::dropout(x, 0.01), w) - 1));
        train::Adam::new(0.1).minimize(loss).map(|step| (w, loss, step))
    })?;
    let (saver, session) = (train::Saver::new(&g)?, Session::with_options(&g, &on_tpu())?);
    session.run(&[], g.initializer())?;
    let feeds = [x.feed(Tensor::full([8, 3], 1f32))];
    for number in 0..100 {
        let (_, report) = reported(&session, &feeds, (loss, step))?;
        assert!(
            report.launches() == 1 && report.compilations() <= usize::from(number == 0) && report.host_ops().is_empty(),
            "{report}"
        );
    }
    let trained = session.run(&[], w)?;
    assert!((trained.to_vec::<f32>()?.iter().sum::<f32>() - 1.0).abs() < 0.2, "{trained}");
    let checkpoint = folder.path().join("model");
    saver.save(&session, &checkpoint)?;
    session.run(&feeds, step)?;
    assert_ne!(session.run(&[], w)?, trained);
    saver.restore(&session, checkpoint)?;
    assert_eq!(session.run(&[], g.device(TPU, || w.read() * 2))?, session.run(&[], g.constant(trained) * 2)?);
    Ok(())
}

#[test]
#[ignore = "needs the CPU plugin"]
fn a_failed_check_keeps_the_updates_before_it_and_skips_those_after_it() -> Result<()> {
    let g = tensorweir::graph();
    let (index, [before, after]) =
        (g.placeholder::<i32>("index", []), ["before", "after"].map(|name| g.variable(name, 0)));
    let picked = g.control_dependencies([before.assign_add(1)], || {
        g.name_scope("culprit", || ops::gather(g.constant([5, 7]), index))
    });
    let (step, session) = (after.assign_add(picked), Session::with_options(&g, &jit())?);
    let error = session.run(&[index.feed(0)], step).unwrap_err();
    assert!(error.code() == Code::FailedPrecondition && error.message().contains("\"before\""), "{error}");
    session.run(&[], g.initializer())?;
    assert_eq!(reported(&session, &[index.feed(1)], step)?.1.launches(), 1);
    let error = session.run(&[index.feed(2)], step).unwrap_err();
    assert!(error.code() == Code::InvalidArgument && error.node() == Some("culprit/GatherV2"), "{error}");
    assert_eq!(session.run(&[], [before, after])?, [2, 7].map(Into::into));
    Ok(())
}

#[test]
#[ignore = "needs the CPU plugin"]
fn threads_that_read_and_update_on_the_host_and_on_devices_lose_nothing() -> Result<()> {
    let g = tensorweir::graph();
    let (x, total) = (g.placeholder::<f32>("x", [4096]), g.variable("total", Tensor::zeros::<f32>([4096])));
    let updates = [true, true, false].map(|compiles| g.jit_scope(compiles, || total.assign_add(x)).target().unwrap());
    let spread = g.jit_scope(true, || ops::max(total.read()) - ops::min(total.read())).endpoint()?;
    let (session, feeds) = (Session::new(&g)?, [x.feed(Tensor::full([4096], 1f32))]);
    session.run(&[], g.initializer())?;
    std::thread::scope(|scope| {
        let (session, feeds) = (&session, &feeds);
        for update in updates {
            scope.spawn(move || (0..300).for_each(|_| session.run(feeds, update).unwrap()));
            scope.spawn(move || (0..300).for_each(|_| assert_eq!(session.run(&[], spread), Ok(0f32.into()))));
        }
    });
    assert_eq!(session.run(&[], total)?, Tensor::full([4096], 900f32));
    Ok(())
}

/// The CPU plugin has another way with products of some size, on some processors.
#[test]
#[ignore = "needs the CPU plugin"]
fn a_large_product_sees_each_new_value_of_its_weights() -> Result<()> {
    let g = tensorweir::graph();
    let x = g.placeholder::<f32>("x", [200, 784]);
    let weights = g.variable("weights", Tensor::full([784, 256], 1f32 / 784.0));
    let loss = ops::mean(ops::square(ops::matmul(x, weights.read())));
    let step = train::GradientDescent::new(0.03).minimize(loss)?;
    let loss_of_step = g.control_dependencies([step], || ops::identity(loss));
    let feeds = [x.feed(Tensor::full([200, 784], 1f32))];
    assert_as_on_host(&g, &[&feeds[..]; 4], &[loss_of_step]);
    Ok(())
}
