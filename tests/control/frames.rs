//! Switch, Merge and frames, built by hand as an imported graph has them.

use std::time::Duration;

use tensorweir::prelude::*;
use tensorweir::{Code, Result, RunOptions};
use tensorweir_core::proto::{GraphProto, Message};

use crate::sessions;

fn switch<'g>(value: Output<'g>, choice: Output<'g>) -> [Output<'g>; 2] {
    value.graph().node_of("Switch").input(value).input(choice).outputs()
}

fn merge<'g>(inputs: [Output<'g>; 2]) -> [Output<'g>; 2] {
    inputs[0].graph().node_of("Merge").inputs(inputs).outputs()
}

/// A loop over two values, with `limit` as an invariant. A graph only grows forward, so each Merge first takes its
/// Enter twice, and `closed` turns the second into the back edge.
fn counted_loop<'g>(
    name: &str,
    value: Output<'g>,
    limit: Output<'g>,
    parallel: i32,
    body: &dyn Fn(Output<'g>, Output<'g>) -> Output<'g>,
) -> Output<'g> {
    let g = value.graph();
    let enter = |value, is_constant: bool| {
        g.node_of("Enter")
            .input(value)
            .attr("frame_name", name)
            .attr("is_constant", is_constant)
            .attr("parallel_iterations", parallel)
            .output()
    };
    let heads = [ops::zeros_like(limit), value].map(|first| merge([enter(first, false); 2])[0]);
    let goes_on = g.node_of("LoopCond").input(ops::less(heads[0], enter(limit, true))).output();
    let [[_, index], [last, current]] = heads.map(|head| switch(head, goes_on));
    for (head, next) in heads.into_iter().zip([index + 1, body(index, current)]) {
        g.name_scope(&format!("{}/", head.operation().name()), || {
            g.node_of("NextIteration").named("next").input(next).output()
        });
    }
    g.node_of("Exit").input(last).output()
}

fn closed(open: &Graph) -> Result<Graph> {
    let mut proto = GraphProto::decode(&open.to_graph_def()?.to_bytes()[..]).unwrap();
    for node in proto.node.iter_mut().filter(|node| open.operation(&format!("{}/next", node.name)).is_ok()) {
        node.input[1] = format!("{}/next", node.name);
    }
    let g = tensorweir::graph();
    g.import(&GraphDef::from_bytes(proto.encode_to_vec())?).map(|()| g)
}

#[test]
fn the_dead_side_of_a_switch_does_not_run_and_cannot_be_fetched() -> Result<()> {
    let g = tensorweir::graph();
    let (flag, counter) = (g.placeholder::<bool>("flag", []), g.variable("counter", 0));
    let [off, on] = switch(g.constant(5), flag).map(ops::identity);
    let bump = g.control_dependencies([on], || counter.assign_add(1));
    let doubled = g.device("/cpu:1", || (on * 2).named("doubled"));
    let (merged, trigger) = (merge([-off, doubled]), g.node_of("ControlTrigger").after(bump).operation());
    let count = g.control_dependencies([trigger], || counter.read());
    for session in sessions(&g)? {
        assert_eq!(session.run(&[flag.feed(false)], (merged, count))?, ([-5, 0].map(Tensor::from), 0.into()));
        assert_eq!(session.run(&[flag.feed(true)], (merged, count))?, ([10, 1].map(Tensor::from), 1.into()));
        let error = session.run(&[flag.feed(false)], doubled).unwrap_err();
        assert!(error.code() == Code::InvalidArgument && error.message().contains("not taken"), "{error}");
    }
    Ok(())
}

#[test]
fn nested_frames_run_with_any_parallelism_and_die_in_an_untaken_branch() -> Result<()> {
    for parallel in [1, 2, 10] {
        let open = tensorweir::graph();
        let limit = open.placeholder::<i32>("limit", []);
        let [skipped, taken] = switch(limit, ops::less(limit, 1000));
        let inner = |i, total| {
            counted_loop("inner", total, i, parallel, &|j, total| open.device("/cpu:2", || (total * 3 + j) % 1009))
        };
        merge([counted_loop("outer", taken, taken, parallel, &inner), -skipped])[0].named("result");
        let expected = |limit| (0..limit).flat_map(|i| 0..i).fold(limit, |total, j| (total * 3 + j) % 1009);
        for session in sessions(&closed(&open)?)? {
            for (limit, expected) in [(0, 0), (1, 1), (25, expected(25)), (i32::MAX, -i32::MAX)] {
                assert_eq!(session.run(&[Feed::named("limit", limit)], "result")?, expected.into());
            }
        }
    }
    Ok(())
}

#[test]
fn a_long_loop_times_out_and_its_insides_cannot_be_used_outside() -> Result<()> {
    let open = tensorweir::graph();
    let limit = open.constant(i32::MAX);
    let last = counted_loop("loop", limit, limit, 10, &|_, value| (value - 1).named("inside")).named("last");
    (last + open.tensor("inside")?).named("mixed");
    for session in sessions(&closed(&open)?)? {
        let brief = RunOptions::new().timeout(Duration::from_millis(20));
        assert_eq!(session.run_with(&brief, &[], "last").unwrap_err().code(), Code::DeadlineExceeded);
        assert_eq!(session.run(&[], "inside").unwrap_err().message(), "a tensor inside a loop cannot be fetched");
        assert!(session.run(&[], "mixed").unwrap_err().message().contains("different loops"));
    }
    Ok(())
}

#[test]
fn a_partial_run_pauses_after_a_frame() -> Result<()> {
    let open = tensorweir::graph();
    let (limit, offset) = (open.placeholder::<i32>("limit", []), open.placeholder::<i32>("offset", []));
    (counted_loop("loop", limit, limit, 10, &|_, value| value * 2).named("last") + offset).named("sum");
    for session in sessions(&closed(&open)?)? {
        let mut run = session.partial_run(&["limit", "offset"], ["last", "sum"])?;
        assert_eq!(run.run(&[Feed::named("limit", 3)], "last")?, 24.into());
        assert_eq!(run.run(&[Feed::named("offset", 1)], "sum")?, 25.into());
    }
    Ok(())
}
