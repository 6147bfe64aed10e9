//! Which nodes go into which cluster, and what stays on the host.

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use tensorweir::custom::{Kernel, Op};
use tensorweir::{Code, Function};

use super::*;

/// An op with no lowering.
fn on_host(x: Output<'_>) -> Output<'_> {
    static COPY: Op = Op::new("CopyOnHost")
        .inputs(&["x: float32"])
        .outputs(&["y: float32"])
        .shape(|cx| Ok(vec![cx.input(0).clone()]))
        .kernel(|_| Ok(Kernel::single(|cx| Ok(cx.take_input(0)))))
        .gradient(|cx| Ok(vec![on_host(cx.upstream(0)).into()]));
    x.graph().node(&COPY).input(x).output()
}

fn host_op_types(report: &Report) -> Vec<String> {
    report.host_ops().into_iter().map(|host| host.op).collect()
}

#[test]
#[ignore = "needs the CPU plugin"]
fn a_product_runs_on_a_tpu_that_says_it_is_emulated() -> Result<()> {
    let g = tensorweir::graph();
    let a = g.placeholder::<f32>("a", [2, 3]);
    let product = g.device(TPU, || ops::matmul(a, g.constant([[1f32, 2.0], [3.0, 4.0], [5.0, 6.0]])));
    let session = Session::with_options(&g, &on_tpu())?;
    let feeds = [a.feed([[1f32, 2.0, 3.0], [4.0, 5.0, 6.0]])];
    let (value, report) = reported(&session, &feeds, product)?;
    assert_eq!((value, report.launches()), ([[22f32, 28.0], [49.0, 64.0]].into(), 1));

    let (devices, callable) = (session.describe_devices(), session.prepare(&[a], product)?);
    assert!(devices.len() == 9 && devices[1..].iter().all(|device| device.to_string().contains("emulated")));
    let placed = callable.placement().into_iter().find(|placed| placed.op == "MatMul").unwrap();
    assert!(placed.to_string().contains("TPU:0 (emulated), in "), "{placed}");
    assert!(callable.to_dot().contains("TPU:0 (emulated)"));
    assert!(session.run_traced(&feeds, product)?.1.nodes().iter().any(|node| node.device.ends_with("(emulated)")));
    Ok(())
}

#[test]
fn an_absent_tpu_is_an_error() {
    let g = tensorweir::graph();
    let x = g.device(TPU, || g.constant(1) + 1);
    let error = Session::new(&g).unwrap().run(&[], x).unwrap_err();
    assert!(error.message().contains("ask for a real or emulated accelerator"), "{error}");
}

#[test]
#[ignore = "needs the CPU plugin"]
fn an_op_without_a_lowering_needs_soft_placement_and_is_reported() -> Result<()> {
    let g = tensorweir::graph();
    let x = g.placeholder::<f32>("x", [2]);
    let text = g.device(TPU, || g.node_of("AsString").named("text").input(ops::cast(x * x, DType::I32)).output());
    let feeds = [x.feed([2f32, 3.0])];
    let error = Session::with_options(&g, &on_tpu())?.run(&feeds, text).unwrap_err();
    assert!(error.node() == Some("text") && error.message().contains("allow soft placement"), "{error}");

    let session = Session::with_options(&g, &on_tpu().soft_placement(true))?;
    let (value, report) = reported(&session, &feeds, text)?;
    assert_eq!(value, ["4", "9"].into());
    assert_eq!(report.host_ops()[0].to_string(), "\"text\" (AsString): XLA has no string tensors");
    assert!(session.prepare(&[x], text)?.placement().iter().any(|placed| placed.op == "_Send"));
    Ok(())
}

#[test]
#[ignore = "needs the CPU plugin"]
fn only_a_path_through_the_host_parts_a_cluster() -> Result<()> {
    let g = tensorweir::graph();
    let (x, w) = (g.placeholder::<f32>("x", [2]), g.variable("w", [1f32, 2.0]));
    let (beside, through) = (x * x + on_host(x), on_host(x * x) * w + x * x);
    let session = Session::with_options(&g, &jit())?;
    session.run(&[], g.initializer())?;
    for (fetch, expected, launches) in [(beside, [6f32, 12.0], 1), (through, [8.0, 27.0], 2)] {
        let (value, report) = reported(&session, &[x.feed([2f32, 3.0])], fetch)?;
        assert_eq!(
            (value, report.launches(), host_op_types(&report)),
            (expected.into(), launches, vec!["CopyOnHost".into()])
        );
    }
    Ok(())
}

#[test]
#[ignore = "needs the CPU plugin"]
fn a_cluster_does_not_wait_for_a_queue_that_it_has_to_fill() -> Result<()> {
    let g = tensorweir::graph();
    let (x, queue) =
        (g.placeholder::<f32>("x", []), g.node_of("FIFOQueueV2").attr("component_types", [DType::F32]).output());
    let taken = g.node_of("QueueDequeueV2").input(queue).attr("component_types", [DType::F32]).output();
    let put = g.node_of("QueueEnqueueV2").input(queue).inputs([x * x]).operation();
    assert_eq!(Session::with_options(&g, &jit())?.run(&[x.feed(3f32)], (taken + x, put))?.0, 12f32.into());
    Ok(())
}

#[test]
#[ignore = "needs the CPU plugin"]
fn a_shape_that_depends_on_data_parts_a_cluster_or_leaves_it() -> Result<()> {
    let g = tensorweir::graph();
    let ids = g.placeholder::<i32>("ids", [20]);
    let filled = ops::fill(&g, ops::reshape(ops::max(ids), [1]), 1.5_f32) * 2;
    let others = g.node_of("ListDiff").input(ops::tile(ids, [60])).input([0]).output() + 1;
    let session = Session::with_options(&g, &jit())?;
    let feeds = [ids.feed(Vec::from_iter((0..20).map(|n| n % 4)))];
    let (value, report) = reported(&session, &feeds, filled)?;
    assert_eq!((value, report.launches(), host_op_types(&report)), ([3f32; 3].into(), 2, vec![]));
    let (value, report) = reported(&session, &feeds, others)?;
    assert_eq!((value.len(), host_op_types(&report)), (900, vec!["ListDiff".into()]));
    Ok(())
}

#[test]
#[ignore = "needs the CPU plugin"]
fn a_scope_and_a_function_choose_for_themselves() -> Result<()> {
    let g = tensorweir::graph();
    let x = g.placeholder::<f32>("x", []);
    let inside = g.jit_scope(true, || x * x);
    let (slope, outside) = (gradients(inside, &[x])?[0].to_dense().unwrap(), g.jit_scope(false, || inside - 1));
    let cube = Function::new("cube", |_, x| Ok(vec![x[0] * x[0] * x[0]])).jit(true);
    let called = cube.apply(&g, &[x])?[0];
    assert_eq!(cube.call(&[2f32.into()])?, [8f32.into()]);
    for options in [SessionOptions::new(), jit()] {
        let session = Session::with_options(&g, &options)?;
        let (values, report) = reported(&session, &[x.feed(3f32)], [outside, called])?;
        assert_eq!(
            (values, report.launches(), host_op_types(&report)),
            ([8f32, 27.0].map(Into::into), 1, vec!["Sub".into()])
        );
        let (value, report) = reported(&session, &[x.feed(3f32)], slope)?;
        assert!(value == 6f32.into() && !host_op_types(&report).contains(&"Mul".into()), "{report}");
    }
    Ok(())
}

#[test]
#[ignore = "needs the CPU plugin"]
fn a_wrong_shape_names_its_node() {
    let g = tensorweir::graph();
    let (a, b) = (g.placeholder::<f32>("a", [-1]), g.placeholder::<f32>("b", [-1]));
    let sum = g.device(TPU, || g.name_scope("culprit", || a + b));
    for options in [on_tpu(), jit().soft_placement(true)] {
        let session = Session::with_options(&g, &options).unwrap();
        let error = session.run(&[a.feed([1f32; 2]), b.feed([1f32; 3])], sum).unwrap_err();
        assert!(error.code() == Code::InvalidArgument && error.node() == Some("culprit/AddV2"), "{error}");
        assert_eq!(session.run(&[a.feed([1f32; 2]), b.feed([1f32; 2])], sum), Ok([2f32; 2].into()));
    }
}

#[test]
#[ignore = "needs the CPU plugin"]
fn bfloat16_rounds_the_operands_of_a_product_but_not_its_sum() -> Result<()> {
    let g = tensorweir::graph();
    let x = g.placeholder::<f32>("x", [1, 1001]);
    let product = g.device(TPU, || ops::matmul(x, ops::transpose(x, [1, 0])));
    let run = |options| {
        Session::with_options(&g, &options)?
            .run(&[x.feed(Tensor::full([1, 1001], 1.001_f32))], product)?
            .scalar::<f32>()
    };
    assert_eq!(run(on_tpu().bfloat16(true))?, 1001.0);
    assert!((run(on_tpu())? - 1003.003).abs() < 0.05);
    Ok(())
}

/// Variables are updated with no control edges, so any change in the order of their reads and writes would show.
fn random_graph(seed: u64, devices: &[&str], options: &SessionOptions) -> Result<Vec<Tensor>> {
    let (g, mut rng, mut places) = (tensorweir::graph(), SmallRng::seed_from_u64(seed), SmallRng::seed_from_u64(seed));
    g.set_seed(1);
    let mut device = || *devices.choose(&mut places).unwrap();
    let x = g.placeholder::<f32>("x", [4, 4]);
    let variables = ["a", "b"].map(|name| g.device(device(), || g.variable(name, Tensor::full([4, 4], 0.5_f32))));
    let (mut values, mut updates) = (vec![x], Vec::new());
    for _ in 0..rng.random_range(5..25) {
        let [a, b] = [(); 2].map(|()| *values[values.len().saturating_sub(5)..].choose(&mut rng).unwrap());
        let (variable, kind) = (*variables.choose(&mut rng).unwrap(), rng.random_range(0..9));
        g.device(device(), || match kind {
            0 => updates.push(variable.assign(ops::tanh(a))),
            1 => updates.push(variable.assign_sub(a * 0.1)),
            2 | 3 => values.push(variable.read() * a),
            4 => values.push(ops::tanh(ops::matmul(a, b))),
            5 | 6 => values.push(on_host(a)),
            7 => values.push(nn::dropout(a, 0.25)),
            _ => values.push(g.control_dependencies([b], || ops::reshape(a, ops::shape(b)))),
        });
    }
    let loss = ops::mean(ops::square(ops::add_n(&values) + variables[0]));
    updates.push(train::Momentum::new(0.01, 0.9).minimize(loss)?);
    let (session, mut results) = (Session::with_options(&g, options)?, Vec::new());
    session.run(&[], g.initializer())?;
    for _ in 0..3 {
        let fed = Tensor::build([4, 4], |cells: &mut [f32]| cells.fill_with(|| rng.random()))?;
        let (loss, variables, _) = session.run(&[x.feed(fed)], (loss, variables, &updates))?;
        results.extend(variables.into_iter().chain([loss]));
    }
    Ok(results)
}

#[test]
#[ignore = "needs the CPU plugin"]
fn random_graphs_give_the_same_results_however_they_are_clustered() -> Result<()> {
    for seed in 0..std::env::var("WEIR_TRIALS").map_or(8, |count| count.parse().unwrap()) {
        let expected = random_graph(seed, &[""], &SessionOptions::new())?;
        for (devices, options) in
            [(&[""][..], jit()), (&["", TPU, TPU, "/device:TPU:1"], on_tpu().soft_placement(true))]
        {
            let found = random_graph(seed, devices, &options)?;
            assert!(found.iter().zip(&expected).all(|(a, b)| are_close(a, b)), "seed {seed} on {devices:?}");
        }
    }
    Ok(())
}
