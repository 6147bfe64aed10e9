//! `weir inspect`.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use tensorweir::Result;
use tensorweir::io::RecordWriter;
use tensorweir::prelude::*;

use crate::{folder_with_model, weir};

/// Two MetaGraphs, of which one has two signatures and a function with an unknown op.
const SAVED_MODEL: &str = r#"saved_model_schema_version: 1
meta_graphs { meta_info_def { tags: "train" } graph_def { node { name: "n" op: "NoOp" } } }
meta_graphs {
  meta_info_def { tags: "serve" }
  graph_def {
    node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
    node { name: "z" op: "Placeholder" attr { key: "dtype" value { type: DT_QINT8 } } }
    node { name: "y" op: "Neg" input: "x" attr { key: "T" value { type: DT_FLOAT } } }
    node { name: "call" op: "PartitionedCall" input: "x" attr { key: "f" value { func { name: "f" } } }
      attr { key: "Tin" value { list { type: DT_FLOAT } } } attr { key: "Tout" value { list { type: DT_FLOAT } } } }
    library { function {
      signature { name: "f" input_arg { name: "a" type: DT_FLOAT } output_arg { name: "b" type: DT_FLOAT } }
      node_def { name: "odd" op: "Oddity" input: "a" } ret { key: "b" value: "odd:y:0" } } }
  }
  signature_def { key: "serving_default" value {
    inputs { key: "in" value { name: "x:0" dtype: DT_FLOAT tensor_shape { dim { size: -1 } } } }
    outputs { key: "out" value { name: "y:0" dtype: DT_FLOAT } } } }
  signature_def { key: "odd" value { outputs { key: "out" value { name: "call:0" } } } }
}"#;

fn report(folder: &Path, line: &str) -> Value {
    let (status, text) = weir(folder, &format!("inspect {line} --json"));
    assert_eq!(status, 0, "{text}");
    serde_json::from_str(&text).unwrap()
}

/// Compares without regard to the widths of columns.
#[track_caller]
fn assert_prints(folder: &Path, line: &str, expected_status: i32, parts: &[&str]) -> String {
    let (status, text) = weir(folder, &format!("inspect {line}"));
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(status == expected_status && parts.iter().all(|part| words.contains(part)), "{status}: {text}");
    text
}

#[test]
fn a_graph_shows_the_same_in_both_forms() -> Result<()> {
    let folder = folder_with_model()?;
    GraphDef::read(folder.path().join("model.pb"))?.write_text(folder.path().join("text"))?;
    let parts =
        ["Inputs x:0 int32[2]", "doubled:0 int32[2]", "Variables: 1, with 2 parameters", "CPU:1", "Every op is"];
    assert_prints(folder.path(), "model.pb", 0, &parts);
    let binary = report(folder.path(), "model.pb");
    assert_eq!((&binary["kind"], &binary["graphs"][0]["ops"]["Mul"]), (&json!("GraphDef"), &json!(1)));
    assert_eq!(binary["graphs"], report(folder.path(), "text")["graphs"]);
    Ok(())
}

#[test]
fn a_saved_model_shows_its_signatures_and_every_obstacle() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("saved_model.pbtxt"), SAVED_MODEL).unwrap();
    let parts = ["tags train", "4 nodes, and 1 in functions", "input in float32[?] x:0", "f/odd", "quantized"];
    assert_prints(folder.path(), ".", 0, &parts);
    let graphs = &report(folder.path(), ". --tags serve")["graphs"];
    assert_eq!((graphs.as_array().unwrap().len(), &graphs[0]["ops"]["Oddity"]), (1, &json!(1)));
    assert_eq!(graphs[0]["signatures"]["serving_default"]["unsupported"], json!([]));
    assert_eq!(graphs[0]["signatures"]["odd"]["unsupported"], json!(["Oddity"]));
    assert!(!assert_prints(folder.path(), ". --dot", 0, &["digraph", "Neg"]).contains("call"));
}

#[test]
fn a_checkpoint_is_found_by_any_of_its_names_and_compared() -> Result<()> {
    let folder = folder_with_model()?;
    for name in ["", "/checkpoint", "/model.ckpt", "/model.ckpt.index", "/model.ckpt.data-00000-of-00001"] {
        let tensors = json!([{"name": "total", "dtype": "int32", "shape": [2], "variable": null}]);
        assert_eq!(report(folder.path(), &format!("saved{name}"))["tensors"], tensors);
    }
    assert_prints(folder.path(), "saved --tensor total", 0, &["total: int32[2] [7, 8]"]);
    assert_prints(folder.path(), "saved --tensor totl", 1, &["did you mean \"total\""]);
    let values = report(folder.path(), "model.pb --checkpoint saved --tensor total");
    assert_eq!(values["tensors"][0]["values"], json!([7, 8]));

    let g = tensorweir::graph();
    let _ = (g.variable("total", [1, 2, 3]), g.variable("added", 0f32));
    g.to_graph_def()?.write(folder.path().join("other.pb"))?;
    assert_prints(folder.path(), "model.pb --checkpoint saved", 0, &["fits 1 of 1 variable"]);
    let parts = ["fits 0 of 2", "total int32[3] in the graph int32[2] in the checkpoint", "Only in the graph added"];
    assert_prints(folder.path(), "other.pb --checkpoint saved", 0, &parts);
    Ok(())
}

#[test]
fn a_drawing_is_pruned_and_placed() -> Result<()> {
    let folder = folder_with_model()?;
    let parts = ["x\\nfeed", "CPU:1", "doubled\\nIdentity"];
    assert!(
        !assert_prints(folder.path(), "model.pb --dot --fetch doubled --cpu-devices 2", 0, &parts).contains("total")
    );
    assert_prints(folder.path(), "model.pb --dot --fetch init", 0, &["AssignVariableOp"]);
    assert_prints(folder.path(), "model.pb --dot --fetch dubled", 1, &["did you mean \"doubled\""]);
    assert_prints(folder.path(), "model.pb --dot", 1, &["needs a --fetch"]);
    Ok(())
}

#[test]
fn logs_records_and_arrays_are_shown() -> Result<()> {
    let folder = folder_with_model()?;
    let g = tensorweir::graph();
    let loss = summary::scalar("loss", g.constant(0.5f32));
    let (session, writer) = (Session::new(&g)?, summary::FileWriter::new(folder.path().join("logs/train"))?);
    [10, 20, 30].into_iter().try_for_each(|step| writer.add_summary(&session.run(&[], loss)?, step))?;
    writer.flush()?;
    assert_prints(folder.path(), "logs", 0, &["Run train: 1 event file", "loss scalar 3× steps 10 to 30 last 0.5"]);

    let mut records = RecordWriter::create(folder.path().join("data"))?;
    records.write(b"one")?;
    records.finish()?;
    assert_prints(folder.path(), "data", 0, &["data: 1 record"]);
    assert_prints(folder.path(), "x.npy", 0, &["int32[2] [1, 2]"]);
    fs::write(folder.path().join("model.h5"), b"\x89HDF\r\n\x1a\n").unwrap();
    assert_prints(folder.path(), "model.h5", 1, &["model.h5", "Keras"]);
    Ok(())
}

#[test]
fn names_stay_text_and_long_lists_are_abridged() {
    let folder = tempfile::tempdir().unwrap();
    let node = |n| format!("node {{ name: 'p{n}' op: 'Placeholder' attr {{ key: 'dtype' value {{ type: 1 }} }} }}");
    let odd = r"node { name: 'odd' op: '\033[2J\302\233\n' }";
    fs::write(folder.path().join("graph"), (0..30).map(node).collect::<String>() + odd).unwrap();
    fs::write(folder.path().join("broken"), odd.repeat(2)).unwrap();
    assert!(!assert_prints(folder.path(), "graph", 0, &["and 6 more"]).contains("p29"));
    assert_prints(folder.path(), "graph --all", 0, &["p29:0"]);
    for line in ["graph", "graph --json", "graph --dot --fetch odd", "broken"] {
        let text = weir(folder.path(), &format!("inspect {line}")).1;
        assert!(text.contains("[2J") && !text.contains(['\u{1b}', '\u{9b}']), "{text:?}");
    }
}
