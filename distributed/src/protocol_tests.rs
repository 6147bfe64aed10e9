//! Calls that other programs make and our own client does not.

use std::sync::Arc;

use tensorweir_core::{Code, Result};
use tensorweir_ops::state::Variables;

use crate::grpc::Security;
use crate::options::Patience;
use crate::peer::Peer;
use crate::proto::*;
use crate::runtime::block_on;
use crate::{ClusterSpec, Server, ServerOptions, connect};

/// A server, and a caller without credentials.
fn start(options: &ServerOptions) -> Result<(Server, Peer)> {
    let server = Server::start(&ClusterSpec::new().job("ps", ["127.0.0.1:0"]), "ps", 0, options)?;
    let address = server.address().to_string();
    Ok((server, Peer::new("the server", &address, &Security::default(), Patience::default(), &Arc::default())))
}

#[test]
fn health_checks_need_no_token_and_know_only_our_services() -> Result<()> {
    let (_server, caller) = start(&ServerOptions::new().token("secret"))?;
    let check = |service: &str| {
        let request = HealthRequest { service: service.to_owned() };
        block_on(caller.call::<HealthResponse>("/grpc.health.v1.Health/Check", request)).map(|(it, _)| it.status)
    };
    for service in ["", "tensorflow.MasterService", "tensorflow.WorkerService"] {
        assert_eq!(check(service)?, 1, "{service:?} is not SERVING");
    }
    assert_eq!(check("tensorflow.Other").unwrap_err().code(), Code::NotFound);
    assert_eq!(block_on(caller.devices_now()).unwrap_err().code(), Code::Unauthenticated);
    Ok(())
}

#[test]
fn a_repeated_step_is_refused_and_applies_no_update() -> Result<()> {
    let ((server, caller), g) = (start(&ServerOptions::new())?, tensorweir_ops::graph());
    let count = g.variable("count", 0);
    let (update, observer) = (count.assign_add(1).name(), connect(&server.target(), &g)?);
    observer.run(&[], g.initializer())?;
    let request = CreateSessionRequest { graph_def: g.to_graph_def()?.into_proto(), ..Default::default() };
    let (opened, _): (CreateSessionResponse, _) =
        block_on(caller.call("/tensorflow.MasterService/CreateSession", request))?;
    let step = |request_id| {
        let (session_handle, target) = (opened.session_handle.clone(), vec![update.clone()]);
        let request = RunStepRequest { session_handle, target, request_id, ..Default::default() };
        block_on(caller.call::<Empty>("/tensorflow.MasterService/RunStep", request)).map(drop)
    };
    step(41)?;
    step(42)?;
    assert_eq!(step(41).unwrap_err().code(), Code::Aborted);
    assert_eq!(observer.run(&[], count)?, 2.into());

    // Zero is what a client that gives no ids sends every time.
    step(0)?;
    step(0)?;
    assert_eq!(observer.run(&[], count)?, 4.into());
    Ok(())
}
