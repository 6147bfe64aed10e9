//! What each pass removes, and what it must leave.

use std::time::{Duration, Instant};

use tensorweir::prelude::*;
use tensorweir::{Code, Fetches, PartialShape, Pass, Result};

use crate::{call, every_mode, switch};

const NO_FEEDS: &[&str] = &[];

fn ops_with(g: &Graph, options: &SessionOptions, feeds: &[Output<'_>], fetches: impl Fetches) -> Vec<String> {
    let placement = Session::with_options(g, options).unwrap().prepare(feeds, fetches).unwrap().placement();
    placement.into_iter().map(|placement| placement.op).filter(|op| op != "Const").collect()
}

/// The ops that are left to run, apart from constants.
fn ops_left(g: &Graph, feeds: &[Output<'_>], fetches: impl Fetches) -> Vec<String> {
    ops_with(g, &SessionOptions::new(), feeds, fetches)
}

/// The bytes of the results, or the error, which must not depend on the optimiser.
#[track_caller]
fn same_either_way(g: &Graph, feeds: &[Feed], fetches: &[Output<'_>]) -> Result<Vec<Tensor>> {
    let [plain, optimized] = [false, true].map(|optimize| {
        let session = Session::with_options(g, &SessionOptions::new().optimize(optimize).threads(1))?;
        session.run(&[], g.initializer())?;
        session.run(feeds, fetches)
    });
    let bits = |outcome: &Result<Vec<Tensor>>| {
        let bits = |tensor: &Tensor| (tensor.shape().clone(), tensor.as_bytes().unwrap().to_vec());
        outcome.clone().map(|tensors| tensors.iter().map(bits).collect::<Vec<_>>())
    };
    assert_eq!(bits(&plain), bits(&optimized));
    optimized
}

#[test]
fn constants_are_folded_unless_they_are_large_fed_random_or_fail() -> Result<()> {
    let g = tensorweir::graph();
    let base = g.constant([1_f32, 2.0, 1e-30]);
    let parts = ops::unstack(base * base, 0);
    let folded = ops::tanh(parts[0]) + parts[1];
    assert!(ops_left(&g, &[], [folded, parts[2]]).is_empty());
    same_either_way(&g, &[], &[folded, base * 1e-10])?;
    assert_eq!(ops_left(&g, &[base], parts[0]), ["Mul", "Unpack"]);
    assert_eq!(ops_left(&g, &[], ops::fill(&g, [1000, 1000], 1_f32)), ["Fill"]);
    assert!(ops_left(&g, &[], nn::dropout(base, 0.5)).contains(&"RandomUniform".to_owned()));
    let failing = ops::gather(base, 7);
    assert_eq!(same_either_way(&g, &[], &[failing + 1]).unwrap_err().node(), Some("GatherV2"));
    Ok(())
}

#[test]
fn shapes_are_folded_only_where_they_are_certain() -> Result<()> {
    let g = tensorweir::graph();
    let (x, index) = (g.placeholder::<f32>("x", [2, 3]), g.placeholder::<i32>("index", []));
    assert!(ops_left(&g, &[x], [ops::shape(x), ops::size(x) * 2, ops::rank(x)]).is_empty());

    let sizes = g.constant([3, 2]);
    let stale = ops::shape(ops::reshape(x, sizes));
    let ones = || x.feed(Tensor::full([2, 3], 1_f32));
    assert_eq!(same_either_way(&g, &[ones(), sizes.feed([6, 1])], &[stale])?, [[6, 1].into()]);

    let of_row = ops::shape(ops::gather(x, index));
    assert_eq!(ops_left(&g, &[x, index], of_row), ["GatherV2"]);
    assert_eq!(same_either_way(&g, &[ones(), index.feed(5)], &[of_row]).unwrap_err().node(), Some("GatherV2"));

    let variable = g.variable("v", [1, 2]);
    assert_eq!(ops_left(&g, &[], ops::shape(variable.read())).last().unwrap(), "Shape");

    // The function was built for another shape than it gets.
    let any = g.placeholder::<f32>("any", PartialShape::UNKNOWN);
    let measured = call(&[x], &[ops::shape(x)], &[], &[any]).output();
    for options in [SessionOptions::new(), SessionOptions::new().disable_pass(Pass::Inline)] {
        assert_eq!(Session::with_options(&g, &options)?.run(&[any.feed([0_f32; 5])], measured)?, [5].into());
    }
    Ok(())
}

#[test]
fn only_what_keeps_every_bit_is_simplified() -> Result<()> {
    let g = tensorweir::graph();
    let (x, n) = (g.placeholder::<f32>("x", [2, 3]), g.placeholder::<i32>("n", []));
    let square = x * x;
    let same_type = g.node_of("Cast").input(x).attr("DstT", DType::F32).output();
    let unchanged = [-(-x), same_type, ops::transpose(x, [0, 1]), ops::reshape(ops::reshape(x, [-1]), [2, 3])];
    assert!(ops_left(&g, &[x, n], (unchanged, (n * 1 + 0) / 1)).is_empty());
    let neutral = (square * 1 / 1 - 0) + -0.0;
    assert_eq!(ops_left(&g, &[x], neutral), ["Mul"]);
    assert_eq!(ops_left(&g, &[x], ops::reshape(ops::reshape(x, [6]), [3, 2])), ["Reshape"]);

    let kept = [x * 1, square + 0, 0 - square, square * Tensor::full([2, 2, 3], 1_f32), ops::transpose(x, [1, 0])];
    assert_eq!(ops_left(&g, &[x], kept), ["Mul", "Mul", "AddV2", "Sub", "Mul", "Transpose"]);
    let awkward = [[-0.0, 1e-40, f32::from_bits(0x7f80_0001)], [f32::NAN, f32::INFINITY, 1e-20]];
    same_either_way(&g, &[x.feed(awkward)], &[&unchanged[..], &kept, &[neutral, -square + 0]].concat())?;

    let open = g.placeholder::<f32>("open", [-1]);
    let twice = ops::reshape(g.name_scope("inner", || ops::reshape(open, [2, -1])), [-1]);
    assert_eq!(same_either_way(&g, &[open.feed([0_f32; 3])], &[twice]).unwrap_err().node(), Some("inner/Reshape"));
    Ok(())
}

#[test]
fn equal_nodes_are_merged_unless_state_bits_or_devices_differ() -> Result<()> {
    let g = tensorweir::graph();
    let x = g.placeholder::<f32>("x", []);
    assert_eq!(ops_left(&g, &[x], ops::tanh(x * 2) + ops::tanh(x * 2)), ["Mul", "Tanh", "AddV2"]);
    same_either_way(&g, &[x.feed(1_f32)], &[x * 0.0, x * -0.0])?;
    let drawn = ops_left(&g, &[x], [nn::dropout(x, 0.5), nn::dropout(x, 0.5)]);
    assert_eq!(drawn.iter().filter(|op| *op == "RandomUniform").count(), 2);
    let apart = ["/cpu:0", "/cpu:1"].map(|device| g.device(device, || ops::tanh(x)));
    assert_eq!(ops_with(&g, &SessionOptions::new().cpu_devices(2), &[x], apart), ["Tanh", "Tanh"]);
    Ok(())
}

#[test]
fn identities_go_but_what_they_waited_for_still_runs() -> Result<()> {
    let g = tensorweir::graph();
    let (x, counter) = (g.placeholder::<i32>("x", []), g.variable("counter", 0));
    let bump = ops::group(&g, [counter.assign_add(1)]);
    let y = ops::stop_gradient(g.control_dependencies([bump], || ops::identity(x)));
    assert_eq!(ops_left(&g, &[x], y), ["VarHandleOp", "AssignAddVariableOp"]);
    let unpruned = ops_with(&g, &SessionOptions::new().disable_pass(Pass::DeadNodes), &[x], y);
    assert_eq!(unpruned[2..], ["NoOp", "Identity", "StopGradient"]);
    assert_eq!(same_either_way(&g, &[x.feed(5)], &[y, counter.read()])?, [5.into(), 1.into()]);
    Ok(())
}

#[test]
fn deadness_still_travels_along_pivots_and_constants() -> Result<()> {
    let g = tensorweir::graph();
    let pred = g.placeholder::<bool>("pred", []);
    let pivots = switch(pred, pred).map(ops::identity);
    let branches = pivots.map(|pivot| g.control_dependencies([ops::identity(pivot)], || g.constant(1)));
    let merged = g.node_of("Merge").inputs([branches[0] + 1, ops::identity(branches[1] * 1)]).outputs::<2>();
    for (choice, expected) in [(false, [2, 0]), (true, [1, 1])] {
        assert_eq!(same_either_way(&g, &[pred.feed(choice)], &merged)?, expected.map(Tensor::from));
        let dead = ops::identity(branches[usize::from(!choice)]);
        assert_eq!(same_either_way(&g, &[pred.feed(choice)], &[dead]).unwrap_err().code(), Code::InvalidArgument);
    }
    Ok(())
}

#[test]
fn an_inlined_call_keeps_its_effects_its_order_and_its_errors() -> Result<()> {
    let g = tensorweir::graph();
    g.set_seed(1);
    let (x, total) = (g.placeholder::<f32>("x", [-1]), g.variable("total", 1_f32));
    let inner = call(&[x], &[ops::gather(x, 1)], &[], &[x]).named("inner").output();
    assert_eq!(ops_left(&g, &[x], inner), ["GatherV2"]);
    let (args, add) = ([x, total.handle()], total.assign_add(inner));
    let (before, results) = (total.read(), [nn::dropout(x, 0.5), ops::gather(x, 9)]);
    let outer = g.control_dependencies([total.assign(10.0)], || {
        call(&args, &results, &[add], &args).named("outer").outputs::<2>()[0]
    });
    let fetches = [before, total.read(), outer];
    assert!(!ops_left(&g, &[x], fetches).iter().any(|op| op.contains("Call")));
    let expected = same_either_way(&g, &[x.feed([2_f32, 3.0, 4.0, 5.0])], &fetches)?;
    assert_eq!(expected[..2], [1_f32.into(), 13_f32.into()]);
    for options in every_mode() {
        let session = Session::with_options(&g, &options)?;
        session.run(&[], g.initializer())?;
        assert_eq!(session.run(&[x.feed([2_f32, 3.0, 4.0, 5.0])], &fetches[..])?, expected);
    }
    let error = same_either_way(&g, &[x.feed([2_f32])], &fetches).unwrap_err();
    assert!(error.node() == Some("GatherV2") && error.to_string().ends_with("in the call \"outer\""), "{error}");

    let branched = switch(x, g.constant(true))[1];
    assert_eq!(ops_left(&g, &[x], call(&[x], &[-x], &[], &[branched]).output()), ["Switch", "PartitionedCall"]);
    Ok(())
}

#[test]
fn a_long_chain_is_planned_in_linear_time() -> Result<()> {
    let g = tensorweir::graph();
    let x = g.placeholder::<i32>("x", []);
    let link = |y, link| g.control_dependencies([x + link], || ops::identity(y) * 1 + ops::size(y));
    let (y, began) = ((0..4000).fold(x, link), Instant::now());
    assert_eq!(Session::new(&g)?.run(&[x.feed(1)], y)?, 4001.into());
    assert!(began.elapsed() < Duration::from_secs(20));
    Ok(())
}

#[test]
fn dumps_show_each_pass_and_passes_go_by_name() -> Result<()> {
    let (g, folder) = (tensorweir::graph(), tempfile::tempdir().unwrap());
    let sum = g.constant(1.5_f32) + 2;
    let options = SessionOptions::new().dump_graphs(folder.path().join("dumps")).disable_pass("simplify".parse()?);
    Session::with_options(&g, &options)?.prepare(NO_FEEDS, sum)?;
    let mut files: Vec<_> = folder.path().join("dumps").read_dir().unwrap().map(|file| file.unwrap().path()).collect();
    files.sort();
    let stages: Vec<_> = files.iter().map(|file| &file.file_stem().unwrap().to_str().unwrap()[7..]).collect();
    assert_eq!(stages, ["start", "inline", "identities", "fold", "identities", "duplicates", "dead-nodes"]);
    let text = |stage: usize| std::fs::read_to_string(&files[stage]).unwrap();
    assert!(text(0).contains("\"AddV2\" = AddV2(\"Const\", "), "{}", text(0));
    assert!(text(6).starts_with("\"AddV2\" = Const()") && text(6).ends_with("3.5\nfetch \"AddV2\"\n"), "{}", text(6));
    assert!(Pass::ALL.iter().all(|pass| pass.name().parse() == Ok(*pass)) && "other".parse::<Pass>().is_err());
    Ok(())
}
