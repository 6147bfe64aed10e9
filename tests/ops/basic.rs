use tensorweir::Code;
use tensorweir::prelude::*;

use crate::gradient_check::{GradientCheck, any};
use crate::harness::{eval, eval_all, failure};

pub fn gradient_cases(check: &mut GradientCheck) {
    check.second_order(&[any([2, 3])], |x| ops::identity(x[0]));
    check.first_order(&[any([2]), any([3])], |x| ops::identity_n(x)[1]);
    check.first_order(&[any([2])], |x| ops::placeholder_with_default("x", x[0], [-1]));
    check.first_order(&[any([2])], |x| {
        x[0].graph().node_of("Print").input(x[0]).inputs([x[0]]).attr("first_n", 0).output()
    });
    check.first_order(&[any([2])], |x| x[0].graph().node_of("Snapshot").input(x[0]).output());
}

#[test]
fn gradients_match_finite_differences() {
    GradientCheck::run(gradient_cases);
}

#[test]
fn identities_pass_values_on() {
    assert_eq!(eval(|g| ops::stop_gradient(g.constant("text"))), "text".into());
    assert_eq!(eval_all(|g| ops::identity_n(&[g.constant(1), g.constant([true])])), [1.into(), [true].into()]);
}

#[test]
fn printing_passes_the_value_on() {
    assert_eq!(eval(|g| ops::print(g.constant(1), "printed: ", &[g.constant([2, 3])])), 1.into());
    let g = tensorweir::graph();
    let to_nowhere = g.node_of("PrintV2").input("text").attr("output_stream", "nowhere").operation();
    assert_eq!(Session::new(&g).unwrap().run(&[], to_nowhere).unwrap_err().code(), Code::InvalidArgument);
}

#[test]
fn a_timestamp_is_the_time_of_the_run() {
    let now = || std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    assert!([now(), eval(ops::timestamp).scalar().unwrap(), now()].is_sorted());
}

#[test]
fn a_failed_assertion_shows_its_data() {
    fn guarded(g: &Graph, holds: bool) -> Output<'_> {
        let check = ops::assert(g.constant(holds), "too large", &[g.constant([41, 42])]);
        g.control_dependencies([check], || g.constant(1))
    }
    assert_eq!(eval(|g| guarded(g, true)), 1.into());
    let error = failure(|g| guarded(g, false));
    assert_eq!(error.code(), Code::InvalidArgument);
    assert!(error.message().contains("too large") && error.message().contains("42"), "{error}");
}

#[test]
fn a_prevented_gradient_is_refused_with_its_message() {
    let g = tensorweir::graph();
    let x = g.constant(1.0);
    let y = g.node_of("PreventGradient").input(x).attr("message", "fused away").output();
    assert!(gradients(y, &[x]).unwrap_err().message().contains("fused away"));
}
