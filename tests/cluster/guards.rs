//! What a server refuses.

use std::io::Write;
use std::net::TcpStream;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use tensorweir::distributed::{self, ClusterSpec, ConnectOptions, ServerOptions};
use tensorweir::prelude::*;
use tensorweir::{Bytes, Code, Result};

use crate::{Cluster, PS};

#[test]
fn a_token_is_demanded_of_clients_and_presented_between_tasks() -> Result<()> {
    let options = ServerOptions::new().token("open sesame");
    assert!(!format!("{options:?}").contains("sesame"));
    let (cluster, g) = (Cluster::with_options(1, 1, options)?, tensorweir::graph());
    let connect = |options| distributed::connect_with(&cluster.target("worker", 0), &g, &options);
    for wrong in
        [ConnectOptions::new(), ConnectOptions::new().token("open"), ConnectOptions::new().token("open sesame!")]
    {
        assert_eq!(connect(wrong).unwrap_err().code(), Code::Unauthenticated);
    }
    assert_eq!(
        connect(ConnectOptions::new().token("open sesame"))?.run(&[], g.device(PS, || g.constant(7)))?,
        7.into()
    );
    Ok(())
}

#[test]
fn messages_and_sessions_have_limits() -> Result<()> {
    let (cluster, g) = (
        Cluster::with_options(1, 1, ServerOptions::new().max_message_bytes(100_000).max_sessions(2))?,
        tensorweir::graph(),
    );
    let x = g.placeholder::<u8>("x", [-1]);
    let (size, first, _second) = (ops::size(x), cluster.connect(&g)?, cluster.connect(&g)?);
    let send = |bytes: usize| first.run(&[x.feed(Tensor::zeros::<u8>([bytes]))], size).map_err(|error| error.code());
    assert_eq!([5_000_000, 99_000].map(send), [Err(Code::ResourceExhausted), Ok(99_000.into())]);
    assert_eq!(cluster.connect(&g).unwrap_err().code(), Code::ResourceExhausted);
    drop(first);
    cluster.connect(&g).map(drop)
}

#[test]
fn files_are_reached_only_below_the_allowed_folders() -> Result<()> {
    let (folder, g) = (tempfile::tempdir().unwrap(), tensorweir::graph());
    let [inside, outside] = ["allowed", "allowed-not"].map(|name| folder.path().join(name));
    [&inside, &outside].into_iter().for_each(|folder| std::fs::create_dir(folder).unwrap());
    let (cluster, path) =
        (Cluster::with_options(1, 1, ServerOptions::new().allow_path(&inside))?, g.placeholder::<Bytes>("path", []));
    let write = g.device(PS, || tensorweir::io::write_file(path, "line"));
    let lines =
        g.device(PS, || Dataset::from_text_lines(&g, path).prefetch(1).reduce(g.constant(0), |count, _| count + 1));
    let session = cluster.connect(&g)?;
    let outcomes = |folder: &std::path::Path| {
        let feeds = [path.feed(folder.join("text").to_str().unwrap())];
        [session.run(&feeds, write), session.run(&feeds, lines).map(drop)]
            .map(|outcome| outcome.map_err(|error| error.code()))
    };
    assert_eq!(outcomes(&inside), [Ok(()); 2]);
    assert_eq!([outcomes(&outside), outcomes(&inside.join("../allowed-not"))], [[Err(Code::PermissionDenied); 2]; 2]);
    Ok(())
}

#[test]
fn junk_on_the_port_harms_no_session() -> Result<()> {
    let (cluster, g, rng) = (Cluster::start(1, 1)?, tensorweir::graph(), &mut SmallRng::seed_from_u64(0));
    let (seven, session) = (g.device(PS, || g.constant(7)), cluster.connect(&g)?);
    for (server, start) in cluster
        .servers()
        .flat_map(|server| [&b""[..], b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"].map(|start| (server, start)))
    {
        for _ in 0..20 {
            let noise = Vec::from_iter(
                (0..rng.random_range(0..300)).map(|_| rng.random_range(0..4_u8).pow(rng.random_range(0..6))),
            );
            _ = TcpStream::connect(server.address()).unwrap().write_all(&[start, &noise].concat());
        }
    }
    assert_eq!(session.run(&[], seven)?, 7.into());
    Ok(())
}

#[test]
fn a_wrong_cluster_is_explained() {
    for (json, words) in [
        (r#"["a:1"]"#, "an object such as"),
        (r#"{"ps": "a:1"}"#, "must be a list"),
        (r#"{"ps": ["host"]}"#, "not an address"),
        (r#"{"ps": ["a:1"], "worker": {"3": "a:1"}}"#, "are both at a:1"),
        (r#"{"p s": ["a:1"]}"#, "no name for a job"),
    ] {
        assert!(ClusterSpec::from_json(json).unwrap_err().message().contains(words), "{json}");
    }
    let sparse = ClusterSpec::new().job("ps", ["a:1"]).task("worker", 3, "[::1]:2");
    assert_eq!(ClusterSpec::from_json(&sparse.to_json()), Ok(sparse.clone()));
    assert!(sparse.address("wroker", 3).unwrap_err().message().contains("worker"));
}
