//! Tracing, checking for NaN, and drawing a plan.

use std::collections::BTreeSet;

use serde_json::Value;
use tensorweir::prelude::*;
use tensorweir::trace::{Activity, Tracer};
use tensorweir::{Code, Result, RunOptions, Scheduling};

fn two_devices(g: &Graph, scheduling: Scheduling) -> Result<Session> {
    Session::with_options(g, &SessionOptions::new().cpu_devices(2).threads(3).scheduling(scheduling))
}

/// A feed, and what becomes of it on its way to the second device and back.
fn round_trip(g: &Graph) -> (Output<'_>, Output<'_>) {
    let x = g.placeholder::<f32>("x", [2, 3]);
    let near = g.device("/cpu:0", || ops::exp(x));
    let far = g.device("/cpu:1", || ops::reduce_sum(near, [1]));
    (x, g.device("/cpu:0", || ops::log(far)))
}

#[test]
fn a_trace_has_each_node_and_transfer_once_in_a_possible_order() -> Result<()> {
    for scheduling in [Scheduling::Sequential, Scheduling::Parallel, Scheduling::Auto] {
        let g = tensorweir::graph();
        let ((x, y), session) = (round_trip(&g), two_devices(&g, scheduling)?);
        let feeds = [x.feed(Tensor::zeros::<f32>([2, 3]))];
        let (value, trace) = session.run_traced(&feeds, y)?;
        assert_eq!(value, session.run(&feeds, y)?);
        let computed: Vec<_> = trace.nodes().iter().filter(|node| !node.op.starts_with('_')).collect();
        let seen: Vec<_> =
            computed.iter().map(|node| (&*node.op, node.device.ends_with("CPU:1"), node.bytes)).collect();
        assert_eq!(seen, [("Exp", false, 24), ("Sum", true, 8), ("Log", false, 8)]);
        assert!(computed.windows(2).all(|pair| pair[0].start + pair[0].duration <= pair[1].start));
        let transfers: Vec<_> =
            trace.transfers().iter().map(|way| (way.send.device != way.receive.device, way.receive.bytes)).collect();
        assert_eq!(transfers, [(true, 24), (true, 8)]);
    }
    Ok(())
}

#[test]
fn a_tracer_sees_into_loops_and_keeps_what_a_failed_run_did() -> Result<()> {
    let (g, tracer) = (tensorweir::graph(), Tracer::new());
    let limit = g.placeholder::<i32>("limit", []);
    let count = ops::while_loop(&g, g.constant(0), |n| ops::less(n, limit), |n| n + 1);
    let (broken, options) = (ops::floor_div(count, count - 5), RunOptions::new().traced_by(&tracer));
    Session::new(&g)?.run_with(&options, &[limit.feed(5)], broken).unwrap_err();
    let trace = tracer.take();
    let count_of = |op| trace.nodes().iter().filter(|node| node.op == op).count();
    assert_eq!([count_of("Less"), count_of("AddV2"), count_of("FloorDiv")], [6, 5, 0]);
    assert_eq!(trace.nodes().iter().filter(|node| node.activity == Activity::Calling).count(), 1);
    assert!(tracer.take().nodes().is_empty());
    Ok(())
}

#[test]
fn each_arrow_of_a_chrome_trace_starts_in_a_send_and_ends_in_a_recv() -> Result<()> {
    let (g, folder) = (tensorweir::graph(), tempfile::tempdir().unwrap());
    let ((x, y), path) = (round_trip(&g), folder.path().join("trace.json"));
    let (_, trace) = two_devices(&g, Scheduling::Auto)?.run_traced(&[x.feed(Tensor::zeros::<f32>([2, 3]))], y)?;
    trace.write_chrome_trace(&path)?;
    let file: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    let events =
        |phase: &'static str| file["traceEvents"].as_array().unwrap().iter().filter(move |event| event["ph"] == phase);
    let number = |event: &Value, key: &str| event[key].as_f64().unwrap();
    for (phase, op) in [("s", "_Send"), ("f", "_Recv")] {
        assert_eq!(events(phase).map(|arrow| arrow["id"].to_string()).collect::<BTreeSet<_>>().len(), 2);
        for arrow in events(phase) {
            let holds =
                |slice: &&Value| (0.0..=number(slice, "dur")).contains(&(number(arrow, "ts") - number(slice, "ts")));
            let mut on_its_row =
                events("X").filter(|slice| slice["pid"] == arrow["pid"] && slice["tid"] == arrow["tid"]);
            assert!(on_its_row.any(|slice| holds(&slice) && slice["name"] == op), "{arrow}");
        }
    }
    Ok(())
}

#[test]
fn the_first_value_that_is_not_finite_is_named_wherever_it_arises() -> Result<()> {
    let g = tensorweir::graph();
    let x = g.placeholder::<f32>("x", [2, 2]);
    let halves = ops::cast(x * 1e4, DType::F16);
    let (_, squared) =
        ops::while_loop(&g, (g.constant(0), x), |(n, _)| ops::less(n, 9), |(n, x)| (n + 1, ops::square(x)));
    let (folded, clipped) = (x + ops::sqrt(g.constant(-1f32)), ops::minimum(x, f32::INFINITY));
    let (session, checked) = (Session::new(&g)?, RunOptions::new().check_numerics(true));
    let run = |corner: f32, fetch| session.run_with(&checked, &[x.feed([[1.0, 1.0], [corner, 1.0]])], fetch);
    for (corner, fetch, words) in [
        (f32::NAN, clipped, "the feed for \"x\" is NaN at [1, 0]; 1 of its 4"),
        (10.0, halves, "output 0 of \"Cast\" is inf at [1, 0]"),
        (10.0, squared, "in iteration 5"),
        (1.0, folded, "\"Sqrt\" is NaN"),
    ] {
        let error = run(corner, fetch).unwrap_err();
        assert!(error.code() == Code::InvalidArgument && error.to_string().contains(words), "{error}");
    }
    assert_eq!(run(2.0, clipped)?, [[1f32, 1.0], [2.0, 1.0]].into());
    Ok(())
}

#[test]
fn a_drawing_has_a_box_for_each_device_and_only_the_needed_nodes() -> Result<()> {
    let g = tensorweir::graph();
    let (x, y) = round_trip(&g);
    ops::tanh(y);
    let dot = two_devices(&g, Scheduling::Auto)?.prepare(&[x], y)?.to_dot();
    assert_eq!(
        ["subgraph cluster", "color=red", "Tanh", "-> fetch0"].map(|text| dot.matches(text).count()),
        [2, 2, 0, 1]
    );
    assert!(dot.contains("label=\" float32[2, 3]\""), "{dot}");
    Ok(())
}
