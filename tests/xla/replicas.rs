//! Replicated computations.

use tensorweir::Code;
use tensorweir::xla::{cross_replica_sum, cross_replica_sum_in_groups, replica_id, replicate};

use super::*;

#[test]
#[ignore = "needs the CPU plugin"]
fn eight_replicas_train_as_one_device_does_on_all_their_examples() -> Result<()> {
    let train = |cores: &[usize]| {
        let g = tensorweir::graph();
        let (x, w) = (g.placeholder::<f32>("x", [16, 2]), g.variable("w", [[0.5_f32], [-1.0]]));
        let (optimizer, parts) = (train::Momentum::new(0.1, 0.9), ops::split(x, cores.len(), 0));
        let losses = replicate(&g, cores, &parts, |x| {
            let loss = ops::sum(ops::square(ops::matmul(x, w) - 1)) / 16;
            let slope = gradients(loss, &[w]).unwrap()[0].to_dense().unwrap();
            optimizer.apply_gradients(&[(cross_replica_sum(slope).into(), w)]).unwrap();
            cross_replica_sum(loss)
        });
        let session = Session::with_options(&g, &on_tpu())?;
        session.run(&[], g.initializer())?;
        let feeds = [x.feed(Tensor::from_vec([16, 2], (0..32).map(|n| (n as f32).sin()).collect())?)];
        for _ in 0..5 {
            let (losses, report) = reported(&session, &feeds, &losses)?;
            assert!(report.launches() == 1 && losses.iter().all(|loss| *loss == losses[0]), "{report}");
        }
        session.run(&[], w)
    };
    let alone = train(&[0])?;
    assert!(are_close(&train(&[0, 1, 2, 3, 4, 5, 6, 7])?, &alone) && are_close(&train(&[5, 2])?, &alone));
    Ok(())
}

#[test]
#[ignore = "needs the CPU plugin"]
fn replicas_have_ids_groups_variables_and_random_numbers_of_their_own() -> Result<()> {
    let g = tensorweir::graph();
    let own: Vec<_> = (0..4).map(|replica| g.variable(&format!("own_{replica}"), replica * 10)).collect();
    let results = replicate(&g, &[0, 1, 2, 3], &Vec::from_iter(own.iter().map(|own| own.handle())), |handle| {
        g.node_of("AssignAddVariableOp").input(handle).input(replica_id(&g)).operation();
        (
            cross_replica_sum_in_groups(replica_id(&g), [[0, 3], [2, 1]]) * replica_id(&g),
            nn::dropout(g.constant([1f32; 64]), 0.5),
        )
    });
    let session = Session::with_options(&g, &on_tpu())?;
    session.run(&[], g.initializer())?;
    let (first, second) = (session.run(&[], &results)?, session.run(&[], &results)?);
    assert_eq!(Vec::from_iter(first.iter().map(|own| own.0.clone())), [0, 3, 6, 9].map(Tensor::from));
    assert!(first[0].1 != first[1].1 && first[1].1 != second[1].1);
    assert_eq!(session.run(&[], &own)?, [0, 12, 24, 36].map(Tensor::from));
    Ok(())
}

#[test]
#[ignore = "needs the CPU plugin"]
fn a_check_that_fails_on_one_replica_stops_all() -> Result<()> {
    let g = tensorweir::graph();
    let (starts, total) = (["a", "b"].map(|name| g.placeholder::<i32>(name, [-1])), g.variable("total", 0));
    let ends = replicate(&g, &[0, 1], &starts, |start| {
        let body =
            |i| (total.assign_add(cross_replica_sum(ops::gather(g.constant([1; 4]), ops::sum(start) + i))), i + 1).1;
        ops::while_loop(&g, g.constant(0), |i| ops::less(i, 4), body)
    });
    let session = Session::with_options(&g, &on_tpu())?;
    session.run(&[], g.initializer())?;
    let run = |second: &[i32]| session.run(&[starts[0].feed([0]), starts[1].feed(second)], &ends);
    assert_eq!((run(&[2]).unwrap_err().code(), session.run(&[], total)?), (Code::InvalidArgument, 4.into()));
    let uneven = run(&[0, 0]).unwrap_err();
    assert!(uneven.message().contains("exchanges values inside"), "{uneven}");
    run(&[0])?;
    assert_eq!(session.run(&[], total)?, 12.into());
    Ok(())
}

#[test]
#[ignore = "needs the CPU plugin"]
fn mistakes_are_named() {
    let error = |cores: &[usize], step: fn(Output<'_>) -> Output<'_>| {
        let g = tensorweir::graph();
        let results = replicate(&g, cores, &[g.constant(1), g.constant(2)], step);
        Session::with_options(&g, &on_tpu()).and_then(|session| session.run(&[], &results)).unwrap_err().to_string()
    };
    assert!(error(&[0], cross_replica_sum).contains("1 cores, but arguments for 2"));
    assert!(error(&[0, 8], cross_replica_sum).contains("no core 8"));
    assert!(error(&[1, 1], cross_replica_sum).contains("given twice"));
    assert!(error(&[0, 1], |x| cross_replica_sum_in_groups(x, [[0, 0]])).contains("not equal groups"));
    assert!(error(&[0, 1], |x| x.graph().node_of("AsString").input(x).output()).contains("AsString"));
}
