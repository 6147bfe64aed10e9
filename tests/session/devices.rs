use tensorweir::prelude::*;
use tensorweir::{Callable, Code, Fetched, Result};

use crate::every_mode;

/// Without the optimiser, so that every node has a placement.
fn four_devices(g: &Graph) -> Result<Session> {
    Session::with_options(g, &SessionOptions::new().cpu_devices(4).optimize(false))
}

fn device_of<V: Fetched>(callable: &Callable<V>, node: Output<'_>) -> Option<u32> {
    callable.placement().into_iter().find(|placement| placement.node == node.operation().name())?.device.index()
}

#[test]
fn a_tensor_is_sent_once_to_each_device_that_uses_it() -> Result<()> {
    let g = tensorweir::graph();
    let x = g.placeholder::<f32>("x", []);
    let source = g.device("/cpu:1", || -x);
    let users =
        ["/cpu:2", "/device:CPU:2", "/task:0/cpu:3", "/cpu:1"].map(|device| g.device(device, || source * source));
    let callable = four_devices(&g)?.prepare(&[x], users)?;
    assert_eq!(users.map(|user| device_of(&callable, user)), [2, 2, 3, 1].map(Some));
    let transfers = callable.placement().into_iter().filter(|placement| placement.op.starts_with('_'));
    let transfers: Vec<_> =
        transfers.map(|placement| format!("{} {}", placement.op, placement.device.index().unwrap())).collect();
    assert_eq!(transfers, ["_Send 1", "_Recv 2", "_Send 1", "_Recv 3"]);
    assert_eq!(callable.call(&[3_f32.into()])?, [9_f32; 4].map(Tensor::from));
    Ok(())
}

#[test]
fn updates_and_colocated_nodes_follow_their_variable() -> Result<()> {
    let g = tensorweir::graph();
    let variable = g.device("/cpu:2", || g.variable("v", 1_f32));
    let (read, update) = g.device("/cpu:1", || (variable.read(), variable.assign_add(1.0)));
    let anchor = g.constant(1);
    let follower = g.colocate_with(anchor, || g.device("/cpu:3", || g.constant(2)));
    let callable = four_devices(&g)?.prepare(&[""; 0], (read, update, anchor, follower))?;
    let placed = callable.placement().into_iter().find(|placement| placement.node == update.name()).unwrap();
    assert_eq!(
        placed.to_string(),
        "AssignAddVariableOp (AssignAddVariableOp): /job:localhost/replica:0/task:0/device:CPU:2"
    );
    assert_eq!([read, anchor, follower].map(|node| device_of(&callable, node)), [2, 3, 3].map(Some));
    Ok(())
}

#[test]
fn an_absent_device_fails_only_the_runs_that_need_it_unless_placement_is_soft() -> Result<()> {
    let g = tensorweir::graph();
    let x = g.constant(2);
    let pinned = ["/gpu:0", "/job:ps/task:1", "/cpu:7"].map(|device| g.device(device, || -x));
    let anchor = g.device("/cpu:1", || -x);
    let torn = g.colocate_with(anchor, || g.device("/cpu:2", || -x));
    let (strict, soft) =
        (four_devices(&g)?, Session::with_options(&g, &SessionOptions::new().cpu_devices(4).soft_placement(true))?);
    for node in pinned.into_iter().chain([torn]) {
        let error = strict.run(&[], node).unwrap_err();
        assert_eq!((error.code(), error.node()), (Code::InvalidArgument, Some(&*node.operation().name())));
        assert_eq!(soft.run(&[], node)?, (-2).into());
    }
    assert_eq!(strict.run(&[], anchor)?, (-2).into());
    assert!(Session::with_options(&g, &SessionOptions::new().cpu_devices(0)).is_err());
    Ok(())
}

#[test]
fn a_variable_stays_where_it_was_first_placed() -> Result<()> {
    let g = tensorweir::graph();
    let variable = g.variable("v", 7);
    let session = four_devices(&g)?;
    session.run(&[], g.initializer())?;
    let late = g.colocate_with(variable.handle(), || g.device("/cpu:3", || g.constant(0)));
    assert!(session.run(&[], late).unwrap_err().message().contains("must be with \"v\""));
    assert_eq!(session.run(&[], variable.read())?, 7.into());
    Ok(())
}

#[test]
fn control_edges_cross_devices_and_a_failure_frees_the_other_devices() -> Result<()> {
    let g = tensorweir::graph();
    let is_fine = g.placeholder::<bool>("is_fine", []);
    let counter = g.device("/cpu:2", || g.variable("counter", 0));
    let check = g.device("/cpu:1", || ops::assert(is_fine, "not fine", &[]));
    let update = g.control_dependencies([check], || counter.assign_add(1));
    let after = g.device("/cpu:3", || g.control_dependencies([update], || counter.read() * 10));
    for options in every_mode() {
        let session = Session::with_options(&g, &options)?;
        session.run(&[], g.initializer())?;
        let error = session.run(&[is_fine.feed(false)], after).unwrap_err();
        assert!(error.node() == Some("Assert") && error.to_string().ends_with("device:CPU:1"), "{error}");
        assert_eq!(session.run(&[is_fine.feed(true)], after)?, 10.into());
    }
    Ok(())
}
