use tensorweir::prelude::*;
use tensorweir::train::{Adadelta, Adagrad, Adam, Ftrl, GradientDescent, Momentum, MovingAverage, RmsProp};
use tensorweir::{IndexedSlices, Result};

fn optimizers<'g>() -> Vec<(&'static str, Box<dyn Optimizer<'g> + 'g>)> {
    vec![
        ("descent", Box::new(GradientDescent::new(0.1))),
        ("momentum", Box::new(Momentum::new(0.1, 0.5))),
        ("nesterov", Box::new(Momentum::new(0.1, 0.5).nesterov(true))),
        ("adam", Box::new(Adam::new(0.1).beta1(0.5).beta2(0.75).epsilon(0.01))),
        ("lazy adam", Box::new(Adam::new(0.1).beta1(0.5).beta2(0.75).epsilon(0.01).lazy(true))),
        ("adagrad", Box::new(Adagrad::new(0.5).initial_accumulator(1.0))),
        ("rmsprop", Box::new(RmsProp::new(0.1).decay(0.5).momentum(0.25).epsilon(0.5))),
        ("centered", Box::new(RmsProp::new(0.1).decay(0.5).momentum(0.25).epsilon(0.5).centered(true))),
        ("adadelta", Box::new(Adadelta::new(1.0).rho(0.5).epsilon(0.01))),
        (
            "ftrl",
            Box::new(
                Ftrl::new(0.5)
                    .initial_accumulator(1.0)
                    .l1(0.001)
                    .l2(0.001)
                    .l2_shrinkage(0.001)
                    .learning_rate_power(-0.5),
            ),
        ),
    ]
}

/// One weight after these gradients, by the published formula of each rule.
fn reference(name: &str, mut w: f64, gradients: &[f64]) -> f64 {
    let (mut a, mut b, mut c) = (0.0_f64, 0.0_f64, 1.0_f64);
    for (t, &g) in (1..).zip(gradients) {
        w -= match name {
            "descent" => 0.1 * g,
            "momentum" | "nesterov" => {
                a = 0.5 * a + g;
                0.1 * if name == "nesterov" { g + 0.5 * a } else { a }
            }
            "adam" | "lazy adam" => {
                (a, b) = (0.5 * a + 0.5 * g, 0.75 * b + 0.25 * g * g);
                0.1 * (1.0 - 0.75_f64.powi(t)).sqrt() / (1.0 - 0.5_f64.powi(t)) * a / (b.sqrt() + 0.01)
            }
            "adagrad" => {
                c += g * g;
                0.5 * g / c.sqrt()
            }
            "rmsprop" | "centered" => {
                (b, c) = (if name == "centered" { 0.5 * (b + g) } else { 0.0 }, 0.5 * (c + g * g));
                a = 0.25 * a + 0.1 * g / (c - b * b + 0.5).sqrt();
                a
            }
            "adadelta" => {
                a = 0.5 * (a + g * g);
                let step = g * ((b + 0.01) / (a + 0.01)).sqrt();
                b = 0.5 * (b + step * step);
                step
            }
            _ => {
                a += g + 0.002 * w - ((c + g * g).sqrt() - c.sqrt()) / 0.5 * w;
                c += g * g;
                w + (a - a.clamp(-0.001, 0.001)) / (c.sqrt() / 0.5 + 0.002)
            }
        };
    }
    w
}

#[test]
fn each_optimizer_follows_its_formula_in_every_float_type() -> Result<()> {
    let gradients = [0.5, -1.5, 2.0];
    for (dtype, tolerance) in [(DType::F64, 1e-6), (DType::F32, 1e-5), (DType::F16, 1e-2), (DType::BF16, 5e-2)] {
        let g = tensorweir::graph();
        for (name, optimizer) in optimizers() {
            // Long enough for the vector loop and its remainder.
            let w = g.variable("w", Tensor::full([37], 1.0).convert(dtype)?);
            let grad = g.placeholder::<f64>("grad", [37]);
            let step = optimizer.apply_gradients(&[(ops::cast(grad, dtype).into(), w)])?;
            let session = Session::new(&g)?;
            session.run(&[], g.initializer())?;
            gradients.iter().try_for_each(|&value| session.run(&[grad.feed(Tensor::full([37], value))], step))?;
            let (actual, expected) = (session.run(&[], w)?.convert(DType::F64)?, reference(name, 1.0, &gradients));
            assert!(
                actual.as_slice::<f64>()?.iter().all(|w| (w - expected).abs() < tolerance),
                "{name}: {actual}, not {expected}"
            );
        }
    }
    Ok(())
}

#[test]
fn a_sparse_update_adds_repeated_rows_and_leaves_the_others() -> Result<()> {
    let g = tensorweir::graph();
    for (name, optimizer) in optimizers() {
        let table = g.variable("table", [[1.0], [1.0], [1.0]]);
        let indices = g.placeholder::<i64>("indices", [2]);
        let slices = IndexedSlices::new(g.constant([[0.25], [0.5]]), indices, g.constant([3, 1]));
        let step = optimizer.apply_gradients(&[(slices.into(), table)])?;
        let session = Session::new(&g)?;
        session.run(&[], g.initializer())?;
        [[0_i64, 0], [0, 1], [0, 0]].iter().try_for_each(|rows| session.run(&[indices.feed(*rows)], step))?;
        let rows = session.run(&[], table)?.to_vec::<f64>()?;
        assert!(
            (rows[0] - reference(name, 1.0, &[0.75, 0.25, 0.75])).abs() < 1e-6 && rows[2] == 1.0,
            "{name}: {rows:?}"
        );
        let seen_by_row_1: &[f64] = match name {
            "adam" => &[0.0, 0.5, 0.0],
            "lazy adam" => &[0.0, 0.5],
            _ => &[0.5],
        };
        assert!((rows[1] - reference(name, 1.0, seen_by_row_1)).abs() < 1e-6, "{name}: {rows:?}");
        assert!(session.run(&[indices.feed([0_i64, 3])], step).is_err(), "{name}");
    }
    Ok(())
}

#[test]
fn each_optimizer_fits_a_line() -> Result<()> {
    let g = tensorweir::graph();
    for (name, optimizer) in optimizers() {
        let (slope, offset) = (g.variable("slope", 0_f32), g.variable("offset", 0_f32));
        let x = g.constant([-1_f32, 0.0, 1.0]);
        let loss = ops::mean(ops::square(x * slope + offset - [-1, 1, 3]));
        let step = optimizer.minimize(loss)?;
        let session = Session::new(&g)?;
        session.run(&[], g.initializer())?;
        (0..150).try_for_each(|_| session.run(&[], step))?;
        assert!(session.run(&[], loss)?.scalar::<f32>()? < 0.05, "{name}");
    }
    Ok(())
}

#[test]
fn slots_have_tensorflows_names_and_are_made_once() -> Result<()> {
    let g = tensorweir::graph();
    let w = g.device("/cpu:0", || g.variable("w", [1_f32]));
    let adam = Adam::new(0.1);
    g.name_scope("train", || adam.minimize(ops::sum(w.read())))?;
    adam.minimize_over(ops::sum(ops::square(w.read())), &[w])?;
    let names: Vec<_> = adam.variables().into_iter().map(Variable::name).collect();
    assert_eq!(names, ["beta1_power", "beta2_power", "w/Adam", "w/Adam_1"]);
    assert!(adam.variables().iter().all(|slot| slot.handle().operation().device() == w.handle().operation().device()));
    assert_eq!(g.trainable_variables(), [w]);
    Ok(())
}

#[test]
fn a_loss_that_reaches_no_variable_is_refused() {
    let g = tensorweir::graph();
    let minimize = || GradientDescent::new(0.1).minimize(g.constant(1.0)).unwrap_err();
    assert_eq!(minimize().message(), "there are no variables to train");
    g.variable("w", 1.0);
    assert!(minimize().message().starts_with("no gradient reaches any of the variables [\"w\"]"));
}

#[test]
fn clipping_scales_dense_and_sparse_gradients_together() -> Result<()> {
    let g = tensorweir::graph();
    let repeated_row = IndexedSlices::new(g.constant([1_f32, 3.0]), g.constant([1, 1]), g.constant([2]));
    let grads = [g.constant([3_f32]).into(), Grad::Absent, repeated_row.into()];
    let session = Session::new(&g)?;
    let clipped = |limit| {
        session
            .run(&[], train::clip_by_global_norm(&g, &grads, limit).into_iter().map(Grad::to_dense).collect::<Vec<_>>())
    };
    assert_eq!(session.run(&[], train::global_norm(&g, &grads))?, 5_f32.into());
    assert_eq!(clipped(2.5)?, [Some([1.5_f32].into()), None, Some([0_f32, 2.0].into())]);
    assert_eq!(clipped(10.0)?, [Some([3_f32].into()), None, Some([0_f32, 4.0].into())]);
    assert_eq!(session.run(&[], train::clip_by_norm(grads[0], 0.75).to_dense())?, Some([0.75_f32].into()));
    Ok(())
}

#[test]
fn moving_averages_and_the_global_step_follow_each_update() -> Result<()> {
    let g = tensorweir::graph();
    let w = g.variable("w", 8.0);
    let step = train::count_step(w.assign_add(8));
    let (plain, warm) = (MovingAverage::new(0.75), MovingAverage::new(0.75).warm_up(train::global_step(&g).read()));
    let updates = [plain.update(&g, &[w]), warm.update(&g, &[w])];
    let session = Session::new(&g)?;
    session.run(&[], g.initializer())?;
    let (.., plain, warm, count) =
        session.run(&[], (step, updates, plain.average(w), warm.average(w), train::global_step(&g)))?;
    assert_eq!((plain, count), (Some(10.0.into()), 1_i64.into()));
    assert!((warm.unwrap().scalar::<f64>()? - (16.0 - 8.0 * 2.0 / 11.0)).abs() < 1e-12);
    Ok(())
}
