use tensorweir::prelude::*;
use tensorweir::{Code, PartialShape, Result};

use crate::every_mode;

fn reference_variable<'g>(g: &'g Graph, name: &str) -> Variable<'g> {
    let node = g.node_of("VariableV2").named(name).attr("dtype", DType::I32).attr("shape", PartialShape::from([2]));
    Variable::from_handle(node.output()).unwrap()
}

#[test]
fn accesses_to_a_variable_happen_in_the_order_they_were_built() -> Result<()> {
    let g = tensorweir::graph();
    for variable in [g.variable("resource", [0, 0]), reference_variable(&g, "reference")] {
        let start = variable.assign([1, 2]);
        let first = variable.read();
        let updates =
            [variable.assign_add([10, 10]), variable.assign(variable.read() * 2), variable.assign_sub([1, 1])];
        let fetches = (first, variable.read(), variable, start, updates);
        for options in every_mode() {
            let session = Session::with_options(&g, &options)?;
            for _ in 0..20 {
                let (first, last, fetched, ..) = session.run(&[], fetches)?;
                assert_eq!([first, last, fetched], [[1, 2], [21, 23], [21, 23]].map(Tensor::from));
            }
        }
    }
    Ok(())
}

#[test]
fn sessions_keep_separate_state_and_clones_share_it() -> Result<()> {
    let g = tensorweir::graph();
    let counter = g.variable("counter", 0);
    let (first, second) = (Session::new(&g)?, Session::new(&g)?);
    first.run(&[], g.initializer())?;
    first.clone().run(&[], counter.assign_add(5))?;
    assert_eq!(first.run(&[], (counter, counter.is_initialized()))?, (5.into(), true.into()));
    assert_eq!(second.run(&[], counter.is_initialized())?, false.into());
    Ok(())
}

#[test]
fn the_graph_grows_after_the_first_run() -> Result<()> {
    let g = tensorweir::graph();
    let old = g.variable("old", 3);
    let session = Session::new(&g)?;
    session.run(&[], g.initializer())?;
    let new = g.variable("new", old.read() * 2);
    session.run(&[], new.initializer())?;
    assert_eq!(session.run(&[], new.read() + old)?, 9.into());
    let fresh = Session::new(&g)?;
    fresh.run(&[], g.initializer())?;
    assert_eq!(fresh.run(&[], new)?, 6.into(), "an initializer may read an older variable");
    Ok(())
}

#[test]
fn a_failed_run_keeps_earlier_effects_and_skips_later_ones() -> Result<()> {
    let g = tensorweir::graph();
    let (index, started, finished) = (g.placeholder::<i32>("index", []), g.variable("a", 0), g.variable("b", 0));
    let work = g.control_dependencies([started.assign_add(1)], || {
        finished.assign_add(ops::gather(g.constant([10, 20]), index))
    });
    for options in every_mode() {
        let session = Session::with_options(&g, &options)?;
        session.run(&[], g.initializer())?;
        assert_eq!(session.run(&[index.feed(2)], work).unwrap_err().code(), Code::InvalidArgument);
        assert_eq!(session.run(&[index.feed(1)], (work, started, finished))?, ((), 2.into(), 20.into()));
    }
    Ok(())
}

#[test]
fn a_reference_keeps_its_shape_and_an_open_resource_may_change_it() -> Result<()> {
    let g = tensorweir::graph();
    let x = g.placeholder::<i32>("x", [-1]);
    let (fixed, open) = (reference_variable(&g, "fixed"), g.variable("open", x));
    let session = Session::new(&g)?;
    let five = [x.feed([1, 2, 3, 4, 5])];
    assert_eq!(session.run(&five, fixed.assign(x)).unwrap_err().message(), "variable \"fixed\" has shape [2], not [5]");
    session.run(&[x.feed([1])], open.initializer())?;
    assert_eq!(session.run(&five, (open.assign(x), open))?.1, [1, 2, 3, 4, 5].into());
    assert_eq!(session.run(&[x.feed([1])], open.assign_add(x)).unwrap_err().code(), Code::InvalidArgument);
    let error = session.run(&[fixed.handle().feed([1, 2])], fixed.assign_add([1, 1])).unwrap_err();
    assert!(error.message().contains("cannot be fed"), "{error}");
    Ok(())
}

#[test]
fn seeded_streams_repeat_in_each_session_and_advance_in_each_run() -> Result<()> {
    let g = tensorweir::graph();
    g.set_seed(11);
    let draws = [random::normal(&g, [50_000], DType::F32), random::normal(&g, [50_000], DType::F32)];
    let two_runs =
        |options| Session::with_options(&g, &options).and_then(|s| Ok([s.run(&[], draws)?, s.run(&[], draws)?]));
    let [[a, b], [later, _]] = two_runs(SessionOptions::new().threads(1))?;
    assert!(a != b && a != later);
    for options in every_mode() {
        let [first, second] = two_runs(options)?;
        assert!(first[0] == a && first[1] == b && second[0] == later);
    }
    Ok(())
}
