//! Every lowering against its op's kernel: the same values, and the same failures.
//!
//! `WEIR_COMPILATIONS` sets how many trials of each op are to succeed in XLA, and `WEIR_OP` picks ops by a list of names.

#[path = "../xla/closeness.rs"]
mod closeness;

use closeness::are_close;
use tensorweir::xla::Report;

use super::*;

const COMPILATIONS: usize = 3;
/// The kernels refuse such sizes at once, while XLA would set about compiling them.
const MOST_ELEMENTS: usize = 1 << 20;

/// Gives whether XLA has computed the op, or a description of how it differs.
fn compare(op: &'static Op, seed: u64) -> Result<bool, String> {
    let graph = tensorweir::graph();
    let mut trial = Trial::new(&graph, op, seed);
    let Ok(node) = trial.build(op).check() else { return Ok(false) };
    let is_plain = |output: &Output<'_>| !matches!(output.dtype(), DType::Resource | DType::Variant);
    let outputs: Vec<_> = node.outputs().into_iter().filter(is_plain).collect();
    let report = Report::new();
    let run = |jit: bool| {
        let session = Session::with_options(&graph, &SessionOptions::new().jit(jit))?;
        session.run(&[], &trial.setup)?;
        let options = if jit { RunOptions::new().reported_to(&report) } else { RunOptions::new() };
        let (values, ()) = session.run_with(&options, &trial.feeds, (&outputs, node))?;
        Ok::<_, tensorweir::Error>([values, session.run(&[], &trial.variables)?].concat())
    };
    let has_extremes = trial
        .operands
        .iter()
        .filter_map(|operand| operand.to_i64s().ok())
        .flatten()
        .any(|n| n.unsigned_abs() > 1 << 20);
    let is_huge =
        |output: &Output<'_>| output.shape().element_count().get().map_or(has_extremes, |count| count > MOST_ELEMENTS);
    if outputs.iter().any(is_huge) {
        return Ok(false);
    }
    // XLA multiplies by the zeros around an image, where a kernel may skip them.
    let is_infinite = |operand: &Tensor| {
        operand.convert(DType::F64).is_ok_and(|all| all.to_vec::<f64>().unwrap().iter().any(|x| !x.is_finite()))
    };
    if op.name().contains("Conv") && trial.operands.iter().any(is_infinite) {
        return Ok(false);
    }
    let expected = run(false);
    if expected.as_ref().is_err_and(|error| error.code() == Code::ResourceExhausted) {
        return Ok(false);
    }
    let is_unseeded = ["seed", "seed2"].iter().all(|name| trial.attrs.get::<i64>(name) == Ok(0));
    let fault = match (run(true), expected) {
        (Err(found), Err(expected)) if found.code() == expected.code() => return Ok(false),
        (Err(found), _) => format!("XLA fails with {found}"),
        (Ok(_), Err(expected)) => format!("only the kernel fails, with {}", expected.message()),
        (Ok(found), Ok(expected)) => {
            let stumble =
                report.host_ops().into_iter().find(|host| host.reason.starts_with("its cluster has not compiled"));
            // A list of unknown length or element shape is meant to stay on the host.
            let stumble = stumble.filter(|_| node.inputs().iter().all(|input| input.dtype() != DType::Variant));
            match (stumble, found.iter().zip(&expected).find(|(a, b)| !is_unseeded && !are_close(a, b))) {
                (Some(host), _) => host.reason,
                (_, Some((found, expected))) => {
                    format!("XLA gives {}, not {}", found.summary(24), expected.summary(24))
                }
                _ => return Ok(report.launches() > 0 && !(trial.feeds.is_empty() && trial.variables.is_empty())),
            }
        }
    };
    Err(format!("{fault}\n    for {}", trial.describe(op, seed)))
}

#[test]
#[ignore = "needs the CPU plugin"]
fn each_lowering_agrees_with_its_kernel() {
    tensorweir::xla::Accelerator::cpu().unwrap();
    let wanted = std::env::var("WEIR_COMPILATIONS").map_or(COMPILATIONS, |count| count.parse().unwrap());
    let chosen = std::env::var("WEIR_OP").ok();
    let is_chosen = |op: &&Op| {
        op.runs_in_xla() && chosen.as_ref().is_none_or(|names| names.split(',').any(|name| name == op.name()))
    };
    let has_kernel = |op: &&Op| !op.name().contains("Replica");
    let ops: Vec<_> = registry().ops().into_iter().filter(is_chosen).filter(has_kernel).collect();
    let compiled = |&op: &&'static Op| {
        let outcomes = (first_seed(op)..).take(100 * wanted).map(|seed| compare(op, seed));
        outcomes.filter(|outcome| *outcome != Ok(false)).take(wanted).try_fold(0, |count, ran| ran.map(|_| count + 1))
    };
    let outcomes = on_two_threads(&ops, compiled);
    let faults: Vec<_> = outcomes.iter().filter_map(|outcome| outcome.clone().err()).collect();
    let untried: Vec<_> =
        ops.iter().zip(&outcomes).filter(|(_, count)| **count == Ok(0)).map(|(op, _)| op.name()).collect();
    println!("no trial ran in XLA for {untried:?}");
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(chosen.is_some() || untried.len() <= ops.len() / 3, "too many ops were never compiled");
}
