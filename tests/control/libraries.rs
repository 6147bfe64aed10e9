//! Function libraries as other writers make them.

use tensorweir::prelude::*;
use tensorweir::{Code, Result};
use tensorweir_core::proto::{
    ArgDef, AttrProto, AttrProtoValue, FunctionDef, FunctionLibrary, GraphProto, Message, NodeDef, OpDef,
};

fn node(name: &str, op: &str, inputs: &[&str], dtype: AttrProtoValue) -> NodeDef {
    let (input, attr) =
        (inputs.iter().map(|&input| input.into()).collect(), [("T".into(), AttrProto { value: Some(dtype) })].into());
    NodeDef { name: name.into(), op: op.into(), input, attr, ..NodeDef::default() }
}

/// A function over any type `T` that applies `op` twice.
fn twice(name: &str, op: &str) -> FunctionDef {
    let arg = |name: &str| vec![ArgDef { name: name.into(), type_attr: "T".into(), ..ArgDef::default() }];
    let generic = || AttrProtoValue::Placeholder("T".into());
    FunctionDef {
        signature: OpDef { name: name.into(), input_arg: arg("x"), output_arg: arg("y"), ..OpDef::default() },
        node_def: vec![node("second", op, &["first:y:0"], generic()), node("first", op, &["x"], generic())],
        ret: [("y".into(), "second:y:0".into())].into(),
        ..FunctionDef::default()
    }
}

/// Runs a node whose op is the first function, on 2.
fn call_first(functions: &[FunctionDef]) -> Result<Tensor> {
    let source = tensorweir::graph();
    source.constant(2_i64).named("x");
    let mut proto = GraphProto::decode(&source.to_graph_def()?.to_bytes()[..]).unwrap();
    proto.node.push(node("call", &functions[0].signature.name, &["x"], AttrProtoValue::Type(DType::I64.number())));
    let function = functions.iter().map(|function| function.encode_to_vec().into()).collect();
    proto.library = Some(FunctionLibrary { function, ..FunctionLibrary::default() });
    let g = tensorweir::graph();
    g.import(&GraphDef::from_bytes(proto.encode_to_vec())?)?;
    let session = Session::new(&g)?;
    assert_eq!(session.run(&[], "x")?, 2_i64.into(), "a function's faults fail only the runs that call it");
    session.run(&[], "call")
}

#[test]
fn generic_functions_are_called_by_name() -> Result<()> {
    assert_eq!(call_first(&[twice("Outer", "Inner"), twice("Inner", "Square")])?, 65_536_i64.into());
    Ok(())
}

#[test]
fn recursion_unsupported_ops_and_explosions_are_refused() {
    let chain = |length: usize| {
        (0..length)
            .map(move |n| twice(&format!("F{n}"), &if n + 1 < length { format!("F{}", n + 1) } else { "Neg".into() }))
    };
    let calling_once = |mut function: FunctionDef| {
        function.node_def[0].op = "Neg".into();
        function
    };
    let cases = [
        (vec![twice("F", "F")], Code::Unimplemented, "calls itself"),
        (vec![twice("F", "Exotic")], Code::NotFound, "op Exotic is not supported"),
        (chain(40).collect(), Code::ResourceExhausted, "with its calls written out"),
        (chain(60).map(calling_once).collect(), Code::ResourceExhausted, "nested more than"),
    ];
    for (functions, code, cause) in cases {
        let error = call_first(&functions).unwrap_err();
        assert!(error.code() == code && error.message().contains(cause), "no {cause:?} in {error}");
    }
}

#[test]
fn an_imported_branch_without_control_outputs_runs_only_the_updates_that_a_used_result_needs() -> Result<()> {
    let source = tensorweir::graph();
    let counter = source.variable("counter", 0);
    let branch = || {
        counter.assign_add(1);
        [counter.read(), source.constant(7)]
    };
    let [counted, fixed] = ops::cond(source.constant(true), branch, || [source.constant(0); 2]);
    let mut proto = GraphProto::decode(&source.to_graph_def()?.to_bytes()[..]).unwrap();
    for bytes in &mut proto.library.as_mut().unwrap().function {
        *bytes = FunctionDef { control_ret: [].into(), ..FunctionDef::decode(bytes.clone()).unwrap() }
            .encode_to_vec()
            .into();
    }
    let g = tensorweir::graph();
    g.import(&GraphDef::from_bytes(proto.encode_to_vec())?)?;
    let (session, counter) = (Session::new(&g)?, g.variables()[0]);
    session.run(&[], g.initializer())?;
    assert_eq!(session.run(&[], (fixed.name(), counter))?, (7.into(), 0.into()));
    assert_eq!(session.run(&[], (counted.name(), counter))?, (1.into(), 1.into()));
    Ok(())
}
