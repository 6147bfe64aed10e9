use tensorweir::Result;
use tensorweir::prelude::*;

#[test]
fn a_frozen_graph_has_only_what_its_outputs_need_and_no_variables() -> Result<()> {
    let g = tensorweir::graph();
    let ids = g.placeholder::<i32>("ids", [-1]);
    let table = g.device("/cpu:1", || g.get_variable::<f32>("table", [5, 3], Initializer::normal(0.0, 1.0)));
    let weights = g.get_variable::<f32>("weights", [3, 2], Initializer::glorot_uniform());
    let logits = ops::matmul(table.gather(ids), weights).named("logits");
    let step = train::Adam::new(0.1).minimize(ops::sum(logits))?;
    let session = Session::with_options(&g, &SessionOptions::new().cpu_devices(2))?;
    assert!(train::freeze(&session, &[logits]).unwrap_err().message().contains("uninitialized"));
    session.run(&[], g.initializer())?;
    session.run(&[ids.feed([1, 4])], step)?;

    let frozen = train::freeze(&session, &[logits])?;
    assert!(frozen.nodes().all(|(_, op)| ["Placeholder", "Const", "Identity", "GatherV2", "MatMul"].contains(&op)));
    let served = tensorweir::graph();
    served.import(&GraphDef::from_bytes(frozen.to_bytes())?)?;
    let feeds = [Feed::named("ids", [4, 0])];
    assert_eq!(Session::new(&served)?.run(&feeds, "logits")?, session.run(&feeds, "logits")?);

    let after_training = g.control_dependencies([step], || ops::identity(logits));
    assert!(train::freeze(&session, &[after_training]).unwrap_err().message().contains("changes a variable"));
    Ok(())
}
