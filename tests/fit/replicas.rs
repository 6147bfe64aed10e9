//! Steps on several replicas.

use tensorweir::strategy::{Aggregation, SyncOnRead};
use tensorweir::{RunOptions, xla};

use super::*;

on_cpus_and_tpu!(
    any_number_of_replicas_trains_as_one_device,
    replicas_know_and_reach_each_other,
    the_mean_of_a_partial_batch_uses_the_true_count,
    copies_are_combined_when_read_or_saved,
    summed_gradients_can_be_clipped,
);

fn any_number_of_replicas_trains_as_one_device(eight: Strategy) -> Result<()> {
    // The last batch has 5 examples, which leaves some of eight replicas with one or none.
    let train = |strategy: &Strategy| {
        let g = tensorweir::graph();
        let network = perceptron().layer(BatchNorm::new().synchronized().momentum(0.5));
        let rate = train::schedule::cosine_decay(strategy.scope(&g, || train::global_step(&g)).read(), 0.1, 0.0, 6);
        let options = classifying(train::Momentum::new(rate, 0.9)).steps_per_execution(strategy.num_replicas_in_sync());
        let mut model = network.compile(&g, strategy, options)?;
        let history = model.fit(&points(&g, 37).batch(16), epochs(2))?;
        let mut values = model.weights()?;
        // Batch normalization takes away what this bias adds, so only rounding moves it.
        values.remove("dense_1/bias");
        values.extend(["loss", "accuracy"].map(|name| (name.to_owned(), history.get(name).unwrap().into())));
        Ok::<_, tensorweir::Error>(values)
    };
    let alone = train(&Strategy::default())?;
    assert_eq!(alone.len(), 9);
    for count in [1, 2, 8] {
        let strategy = first_cores(&eight, count)?;
        assert_same_weights(&train(&strategy)?, &alone, &strategy);
    }
    Ok(())
}

fn replicas_know_and_reach_each_other(eight: Strategy) -> Result<()> {
    let (g, strategy) = (tensorweir::graph(), eight.on_cores(&[5, 2, 7])?);
    g.set_seed(3);
    let args = strategy.per_replica(&g, |number| g.constant([number as f32 + 1.0]));
    let results = strategy.run(&args, |replica, x| {
        let (id, all) = (replica.id(), replica.all_gather(x));
        let slope = gradients(ops::sum(all * [1f32, 10.0, 100.0]), &[x])?[0].to_dense().unwrap();
        let wide = replica.all_reduce(ReduceOp::Sum, ops::cast(id, DType::I64));
        Ok([id, replica.all_reduce(ReduceOp::Mean, x), wide, all, slope, nn::dropout(g.constant([1f32; 64]), 0.5)])
    })?;
    let ids = strategy.gather(&results.map(|own| ops::expand_dims(own[0], 0)), 0);
    let (values, ids) = strategy.session(&g)?.run(&[], (&results, ids))?;
    assert_eq!((strategy.num_replicas_in_sync(), results.local_results().len(), ids), (3, 3, [0, 1, 2].into()));
    assert_eq!(values[1][..5], [1.into(), [2f32].into(), 3_i64.into(), [1f32, 2.0, 3.0].into(), [30f32].into()]);
    assert!(values[0][5] != values[1][5] && values[1][5] != values[2][5]);
    Ok(())
}

fn the_mean_of_a_partial_batch_uses_the_true_count(eight: Strategy) -> Result<()> {
    let (g, strategy) = (tensorweir::graph(), first_cores(&eight, 2)?);
    let iterator = strategy.distribute_dataset(&Dataset::range(&g, 0..6).batch(8)).iterator();
    let parts = strategy.run(&iterator.get_next(), |_, x| Ok((x, compute_average_loss(ops::cast(x, DType::F32)))))?;
    let (rows, shares) = (parts.map(|own| own.0), parts.map(|own| own.1));
    let reduced = [
        strategy.reduce(ReduceOp::Mean, &rows, Some(0)),
        strategy.reduce(ReduceOp::Sum, &rows, Some(-1)),
        strategy.reduce(ReduceOp::Sum, &shares, None),
        strategy.reduce(ReduceOp::Mean, &shares, None),
    ];
    let session = strategy.session(&g)?;
    session.run(&[], iterator.initializer())?;
    let (rows, reduced) = session.run(&[], (&rows, reduced))?;
    assert_eq!(rows, [Tensor::from([0_i64, 1, 2, 3]), [4_i64, 5].into()]);
    assert_eq!(reduced, [2.5.into(), 15_i64.into(), 2.5_f32.into(), 1.25_f32.into()]);
    Ok(())
}

fn copies_are_combined_when_read_or_saved(eight: Strategy) -> Result<()> {
    fn build<'g>(g: &'g Graph, strategy: &Strategy) -> [SyncOnRead<'g>; 3] {
        let kinds = [("sum", Aggregation::Sum), ("mean", Aggregation::Mean), ("first", Aggregation::FirstReplica)];
        strategy.scope(g, || kinds.map(|(name, aggregation)| SyncOnRead::get(g, name, 10f32, aggregation)))
    }
    let (g, strategy, folder) = (tensorweir::graph(), first_cores(&eight, 4)?, tempfile::tempdir().unwrap());
    let variables = build(&g, &strategy);
    let inside = strategy.run(&strategy.per_replica(&g, |_| ()), |replica, ()| {
        variables.iter().for_each(|own| _ = own.local().assign_add(ops::cast(replica.id() + 1, DType::F32)));
        Ok(variables.each_ref().map(SyncOnRead::read))
    })?;
    let (saver, session) = (train::Saver::new(&g)?, started(&strategy, &g)?);
    let expected = [20f32, 12.5, 11.0].map(Tensor::from);
    assert_eq!(session.run(&[], &inside)?, vec![expected.clone(); 4]);
    assert_eq!(session.run(&[], variables.each_ref().map(SyncOnRead::read))?, expected);
    saver.save(&session, folder.path().join("model"))?;
    assert_eq!(train::load_checkpoint(folder.path().join("model"))?.names().count(), 3);

    let (g, strategy) = (tensorweir::graph(), first_cores(&eight, 3)?);
    let (variables, session) = (build(&g, &strategy), strategy.session(&g)?);
    train::Saver::new(&g)?.restore(&session, folder.path())?;
    assert_eq!(session.run(&[], variables.each_ref().map(SyncOnRead::read))?, expected);
    Ok(())
}

fn summed_gradients_can_be_clipped(eight: Strategy) -> Result<()> {
    let g = tensorweir::graph();
    let (x, w) = (g.placeholder::<f32>("x", [8]), eight.scope(&g, || g.variable("w", 0f32)));
    let step = eight.run(&eight.split(&x), |replica, x| {
        let summed = replica.sum_gradients(&[(gradients(ops::sum(x * w), &[w])?[0], w)]);
        let clipped = ops::clip_by_value(summed[0].0.to_dense().unwrap(), -5, 5);
        replica.already_summed(|| train::GradientDescent::new(1).apply_gradients(&[(clipped.into(), w)])).map(drop)
    })?;
    let (session, report) = (started(&eight, &g)?, xla::Report::new());
    session.run_with(&RunOptions::new().reported_to(&report), &[x.feed([1f32; 8])], step.operation())?;
    session.run(&[x.feed([0.25_f32; 8])], step.operation())?;
    assert_eq!(session.run(&[], w)?, (-7f32).into());
    assert_eq!(
        report.launches(),
        usize::from(eight.to_string() == "8 replicas on TPU (emulated)"),
        "{eight}: {report}"
    );
    Ok(())
}

#[test]
fn mistakes_are_named() -> Result<()> {
    let (g, two) = (tensorweir::graph(), strategy::mirrored(2)?);
    let nothing = two.per_replica(&g, |_| ());
    assert_fails(strategy::mirrored(0), "1 to 1024 replicas");
    assert_fails(two.clone().on_cores(&[0, 2]), "no core 2");
    assert_fails(two.clone().on_cores(&[1, 1]), "given twice");
    assert_fails(Strategy::default().run(&nothing, |_, ()| Ok(())), "1 replicas, but 2 arguments");
    assert_fails(two.run(&nothing, |_, ()| two.run(&nothing, |_, ()| Ok(())).map(drop)), "inside another");
    let stray = metrics::Mean::new(&g, "stray");
    assert_fails(two.run(&nothing, |_, ()| Ok(_ = stray.update(g.constant(1)))), "made for 1 replicas, not 2");
    assert_fails(two.run(&two.split(&g.constant(1)), |_, x| Ok(x)), "is a scalar");

    let g = tensorweir::graph();
    let flags = two.per_replica(&g, |_| g.constant(true));
    let branching = two.run(&flags, |replica, flag| Ok(ops::cond(flag, || replica.id(), || g.constant(0))))?;
    assert_fails(two.session(&g)?.run(&[], &branching), "inside a branch or loop");
    assert_fails(Session::new(&g)?.run(&[], &two.run(&flags, |_, flag| Ok(flag))?), "no device CPU:1");
    Ok(())
}

#[test]
fn a_branch_changes_a_mirrored_variable_once() -> Result<()> {
    let (g, three) = (tensorweir::graph(), strategy::mirrored(3)?);
    let total = g.variable("total", 1);
    let step = three.run(&three.per_replica(&g, |_| ()), |_, ()| {
        ops::cond(ops::less(total.read(), 3), || _ = total.assign_add(1), || ());
        Ok(total.read())
    })?;
    let session = started(&three, &g)?;
    for expected in [2, 3, 3] {
        assert_eq!(session.run(&[], &step)?, vec![Tensor::from(expected); 3]);
    }
    Ok(())
}
