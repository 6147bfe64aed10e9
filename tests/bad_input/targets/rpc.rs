//! The target for a server: a series of calls, each a byte that picks the method and then the request.

use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use h2::client::SendRequest;
use tensorweir::distributed::{ClusterSpec, Server, ServerOptions};
use tensorweir::prelude::*;
use tensorweir::{Bytes, Code, Result};
use tokio::runtime::{Builder, Runtime};

use super::{NEXT_FILE, parts};

/// A request may rightly wait for ever.
const PATIENCE: Duration = Duration::from_millis(30);
/// With this bit in its first byte, a call brings its own gRPC prefix.
const IS_FRAMED: u8 = 0x80;

/// Each method, with the field in which it takes the handle that the last `CreateSession` gave, if it does.
const METHODS: &[(&str, Option<u8>)] = &[
    ("tensorflow.MasterService/CreateSession", None),
    ("tensorflow.MasterService/ExtendSession", Some(1)),
    ("tensorflow.MasterService/RunStep", Some(1)),
    ("tensorflow.MasterService/PartialRunSetup", Some(1)),
    ("tensorflow.MasterService/MakeCallable", Some(1)),
    ("tensorflow.MasterService/RunCallable", Some(1)),
    ("tensorflow.MasterService/ReleaseCallable", Some(1)),
    ("tensorflow.MasterService/ListDevices", Some(1)),
    ("tensorflow.MasterService/CloseSession", Some(1)),
    ("tensorflow.MasterService/Reset", None),
    ("tensorflow.WorkerService/CreateWorkerSession", None),
    ("tensorflow.WorkerService/RegisterGraph", None),
    ("tensorflow.WorkerService/RunGraph", None),
    ("tensorflow.WorkerService/RecvTensor", None),
    ("tensorweir.Worker/RecvBatch", None),
    ("tensorflow.WorkerService/CleanupGraph", None),
    ("tensorflow.WorkerService/DeregisterGraph", None),
    ("tensorflow.WorkerService/DeleteWorkerSession", None),
    ("tensorflow.WorkerService/CleanupAll", None),
    ("tensorflow.WorkerService/GetStatus", None),
    ("grpc.health.v1.Health/Check", None),
];

fn field(number: u8, content: impl AsRef<[u8]>) -> Vec<u8> {
    let mut bytes = vec![number << 3 | 2];
    prost::encode_length_delimiter(content.as_ref().len(), &mut bytes).unwrap();
    [&bytes, content.as_ref()].concat()
}

/// Gives the answer, unless the call was refused.
async fn call(client: &SendRequest<Bytes>, method: &str, body: Vec<u8>) -> Option<Vec<u8>> {
    let request = http::Request::post(format!("http://server/{method}")).header("content-type", "application/grpc");
    let (response, mut stream) = client.clone().ready().await.ok()?.send_request(request.body(()).ok()?, false).ok()?;
    stream.send_data(body.into(), true).ok()?;
    let (head, mut body) = response.await.ok()?.into_parts();
    let status = head.headers.get("grpc-status").and_then(|status| status.to_str().ok()?.parse().ok());
    let message = head.headers.get("grpc-message").and_then(|text| text.to_str().ok()).unwrap_or_default();
    assert!(status != Some(Code::Internal as i32) || !message.contains("panicked"), "{method}: {message}");
    let mut answer = Vec::new();
    while let Some(chunk) = body.data().await {
        answer.extend(chunk.ok()?);
    }
    answer.get(5..).map(<[u8]>::to_vec)
}

fn framed(message: &[u8]) -> Vec<u8> {
    [&[0], &(message.len() as u32).to_be_bytes()[..], message].concat()
}

/// The first field of an answer, if that is a short string.
fn handle_in(answer: &[u8]) -> Option<&[u8]> {
    let [0x0a, length, rest @ ..] = answer else { return None };
    rest.get(..usize::from(*length))
}

pub fn calls(bytes: &[u8], _: &Path) -> Result<()> {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Builder::new_current_thread().enable_all().build().unwrap());
    let server = Server::start(&ClusterSpec::new().job("ps", ["127.0.0.1:0"]), "ps", 0, &ServerOptions::new())?;
    RUNTIME.block_on(async {
        let socket = tokio::net::TcpStream::connect(server.address()).await.unwrap();
        socket.set_nodelay(true).unwrap();
        let (client, connection) = h2::client::handshake(socket).await.unwrap();
        let connection = tokio::spawn(connection);
        let (mut session, mut graph, mut partial_run) = (Vec::new(), Vec::new(), Vec::new());
        for (&choice, request) in parts(bytes).filter_map(<[u8]>::split_first).take(16) {
            let (method, session_field) = METHODS[usize::from(choice & !IS_FRAMED) % METHODS.len()];
            // Handles come first, so that the request can replace them.
            let mut handles = session_field.map(|number| field(number, &session)).unwrap_or_default();
            match method.rsplit('/').next() {
                Some("RunGraph" | "DeregisterGraph") => handles.extend(field(1, &graph)),
                Some("RunStep") => handles.extend(field(6, &partial_run)),
                _ => {}
            }
            let body = if choice & IS_FRAMED == 0 { framed(&[&handles, request].concat()) } else { request.to_vec() };
            let answer = tokio::time::timeout(PATIENCE, call(&client, method, body)).await.ok().flatten();
            match (method.rsplit('/').next(), answer.as_deref().and_then(handle_in)) {
                (Some("CreateSession"), Some(handle)) => session = handle.to_vec(),
                (Some("RegisterGraph"), Some(handle)) => graph = handle.to_vec(),
                (Some("PartialRunSetup"), Some(handle)) => partial_run = handle.to_vec(),
                _ => {}
            }
        }
        let alive = call(&client, "tensorflow.WorkerService/GetStatus", framed(&[])).await;
        assert!(alive.is_some(), "the server has stopped answering");
        connection.abort();
    });
    Ok(())
}

/// What a client and a master say to a server.
pub fn conversations() -> Result<Vec<Vec<u8>>> {
    let g = tensorweir::graph();
    let total = g.variable("total", 0f32);
    total.assign(ops::sum(g.placeholder::<f32>("x", [-1])));
    let (_, y) =
        ops::while_loop(&g, (g.constant(0), g.tensor("x")?), |(i, _)| ops::less(i, 2), |(i, y)| (i + 1, y * y));
    y.named("y");
    let graph = g.to_graph_def()?.to_bytes();
    let device = "/job:ps/replica:0/task:0/device:CPU:0";
    let ends = format!(
        "attr {{ key: 'send_device' value {{ s: '{device}' }} }} attr {{ key: 'recv_device' value {{ s: '{device}' }} }}
         attr {{ key: 'send_device_incarnation' value {{ i: 1 }} }} attr {{ key: 'client_terminated' value {{ b: true }} }}"
    );
    let part = GraphDef::from_bytes(format!(
        "node {{ name: 'x' op: '_Recv' device: '{device}' {ends} attr {{ key: 'tensor_name' value {{ s: 'x' }} }}
                 attr {{ key: 'tensor_type' value {{ type: DT_FLOAT }} }} }}
         node {{ name: 'y' op: '_Send' input: 'x' device: '{device}' {ends} attr {{ key: 'tensor_name' value {{ s: 'y' }} }}
                 attr {{ key: 'T' value {{ type: DT_FLOAT }} }} }}"
    ))?;
    let key = |name: &str| format!("{device};0000000000000001;{device};{name};0:0");
    let value = Tensor::from([1f32, 2.0]).to_proto_bytes()?;
    let fed = |name: &str| [field(1, name), field(2, &value)].concat();
    let step = [field(2, fed("x:0")), field(3, "y:0")].concat();
    let names = |first: u8| [field(first, "x:0"), field(first + 1, "y:0")].concat();
    let (one_in_1, one_in_2) = (vec![1 << 3, 1], vec![2 << 3, 1]);
    let run_graph = [one_in_2.clone(), field(3, fed(&key("x"))), field(4, key("y"))].concat();
    let conversations: [&[(u8, Vec<u8>)]; 5] = [
        &[(0, field(1, &graph)), (2, step.clone()), (7, vec![]), (8, vec![]), (9, field(1, "container"))],
        &[(0, vec![]), (1, field(2, &graph)), (3, names(2)), (2, step)],
        &[(0, field(1, &graph)), (4, field(2, names(1))), (5, field(3, &value)), (6, one_in_2.clone())],
        &[(11, field(2, part.to_bytes())), (12, run_graph), (15, one_in_1.clone()), (16, vec![]), (18, vec![])],
        &[
            (10, field(1, "session")),
            (13, [one_in_1.clone(), field(2, key("y"))].concat()),
            (14, [one_in_1, one_in_2, field(3, key("y"))].concat()),
            (17, field(1, "session")),
            (20 | IS_FRAMED, framed(&[])),
        ],
    ];
    let joined = |calls: &[(u8, Vec<u8>)]| {
        Vec::from_iter(calls.iter().map(|(method, request)| [&[*method], &request[..]].concat())).join(NEXT_FILE)
    };
    Ok(conversations.map(joined).to_vec())
}
