use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use tensorweir::custom::{Attr, Op};
use tensorweir::prelude::*;
use tensorweir::{Code, ImportOptions, Result};
use tensorweir_core::proto::{GraphProto, Message};

fn model() -> Result<GraphDef> {
    let g = tensorweir::graph();
    let x = g.placeholder::<f32>("x", [-1, 2]);
    let w = g.device("/cpu:0", || g.variable("w", [[1_f32], [10.0]]));
    let check = ops::assert(ops::greater(ops::size(x), 0), "empty", &[]);
    g.colocate_with(w.handle(), || g.control_dependencies([check], || ops::matmul(x, w).named("y")));
    g.initializer();
    g.to_graph_def()
}

fn edited(edit: impl FnOnce(&mut GraphProto)) -> GraphDef {
    let mut proto = GraphProto::decode(&model().unwrap().to_bytes()[..]).unwrap();
    edit(&mut proto);
    GraphDef::from_bytes(proto.encode_to_vec()).unwrap()
}

fn run(graph_def: &GraphDef) -> Result<Tensor> {
    let g = tensorweir::graph();
    g.import(graph_def)?;
    let session = Session::new(&g)?;
    session.run(&[], tensorweir::target("init"))?;
    session.run(&[Feed::named("x", [[2_f32, 3.0]])], "y:0")
}

#[test]
fn a_graph_survives_export_and_import_byte_for_byte() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.pb");
    model()?.write(&path)?;
    let g = tensorweir::graph();
    g.import(&GraphDef::read(&path)?)?;
    assert_eq!(g.to_graph_def()?.to_bytes(), model()?.to_bytes());
    assert_eq!(g.variables()[0].name(), "w");
    assert_eq!(run(&GraphDef::read(&path)?)?, [[32_f32]].into());
    Ok(())
}

#[test]
fn the_order_of_nodes_and_missing_defaults_do_not_matter() -> Result<()> {
    let reversed = edited(|proto| {
        proto.node.reverse();
        proto.node.iter_mut().for_each(|node| node.attr.retain(|name, _| !name.starts_with("transpose")));
    });
    assert_eq!(run(&reversed)?, [[32_f32]].into());
    Ok(())
}

#[test]
fn a_graph_imports_twice_under_prefixes_with_separate_variables() -> Result<()> {
    let g = tensorweir::graph();
    let input = g.constant([[1_f32, 1.0]]);
    for prefix in ["a", "b"] {
        g.import_with(&model()?, &ImportOptions::new().prefix(prefix).replace("x:0", input))?;
    }
    let session = Session::new(&g)?;
    session.run(&[], g.initializer())?;
    session.run(&[], g.variables()[0].assign([[0_f32], [0.0]]))?;
    assert_eq!(session.run(&[], ["a/y", "b/y"])?, [[[0_f32]], [[11.0]]].map(Tensor::from));
    let count = g.node_count();
    assert_eq!(g.import_with(&model()?, &ImportOptions::new().prefix("a")).unwrap_err().code(), Code::AlreadyExists);
    assert_eq!(g.node_count(), count);
    Ok(())
}

#[test]
fn an_unsupported_op_fails_only_the_runs_that_need_it_and_is_exported_unchanged() -> Result<()> {
    static EXOTIC: Op = Op::new("Exotic").outputs(&["a: int32", "b: float32"]).attrs(&[Attr::int("depth")]);
    let source = tensorweir::graph();
    (source.node(&EXOTIC).named("reader").attr("depth", 3).operation().output(1) * 2).named("y");
    source.constant(5).named("other");
    let g = tensorweir::graph();
    g.import(&source.to_graph_def()?)?;
    let session = Session::new(&g)?;
    assert_eq!(session.run(&[Feed::named("reader:1", 4_f32)], ["y", "other"])?, [8_f32.into(), 5.into()]);
    let error = session.run(&[], "y").unwrap_err();
    assert_eq!(
        (error.code(), error.message(), error.node()),
        (Code::NotFound, "op Exotic is not supported", Some("reader"))
    );
    assert_eq!(g.to_graph_def()?.to_bytes(), source.to_graph_def()?.to_bytes());
    Ok(())
}

#[test]
fn a_broken_graph_is_refused_with_the_cause() {
    let position = |proto: &GraphProto| proto.node.iter().position(|node| node.name == "MatMul").unwrap();
    let with_input = |input: &str| {
        edited(|proto| {
            let matmul = position(proto);
            proto.node[matmul].input[0] = input.into();
        })
    };
    let cases = [
        (with_input("xx"), "did you mean \"x\""),
        (with_input("x:3"), "uses output 3"),
        (with_input("y"), "cycle"),
        (with_input("Size"), "input a is int32"),
        (edited(|proto| proto.node.push(proto.node[0].clone())), "two nodes are named"),
        (edited(|proto| proto.node[0].device = "cpu".into()), "not a device name"),
    ];
    for (graph_def, cause) in cases {
        let error = run(&graph_def).unwrap_err();
        assert!(error.code() == Code::InvalidArgument && error.message().contains(cause), "no {cause:?} in {error}");
    }
}

#[test]
fn damaged_bytes_give_errors_and_no_panic() {
    let (bytes, mut rng) = (model().unwrap().to_bytes(), SmallRng::seed_from_u64(3));
    let mut refused = 0;
    for _ in 0..1500 {
        let mut damaged = bytes.clone();
        damaged[rng.random_range(0..bytes.len())] ^= 1 << rng.random_range(0..8);
        if let Err(error) = GraphDef::from_bytes(damaged).and_then(|graph_def| run(&graph_def)) {
            assert_ne!(error.code(), Code::Internal, "{error}");
            refused += 1;
        }
    }
    assert!(refused > 500, "only {refused} were refused");
}
