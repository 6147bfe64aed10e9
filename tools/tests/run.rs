//! `weir run` and `weir ops`, as a user calls them.

mod inspect;
mod untrusted;

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;
use tensorweir::Result;
use tensorweir::io::npy;
use tensorweir::model::{Export, Signature};
use tensorweir::prelude::*;

/// The exit status, and all that was printed.
fn weir(folder: &Path, line: &str) -> (i32, String) {
    let output = Command::new(env!("CARGO_BIN_EXE_weir")).args(line.split(' ')).current_dir(folder).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

fn folder_with_model() -> Result<TempDir> {
    let (g, folder) = (tensorweir::graph(), tempfile::tempdir().unwrap());
    let (x, total) = (g.placeholder::<i32>("x", [2]), g.variable("total", [100, 200]));
    g.name_scope("add", || total.assign_add(x));
    total.read().named("sum");
    g.device("/cpu:1", || (x * 2).named("doubled"));
    let (session, init) = (Session::new(&g)?, g.initializer());
    g.to_graph_def()?.write(folder.path().join("model.pb"))?;
    session.run(&[], (init, total.assign([7, 8])))?;
    train::Saver::new(&g)?.save(&session, folder.path().join("saved/model.ckpt"))?;
    npy::write(folder.path().join("x.npy"), &[1, 2].into())?;
    fs::write(folder.path().join("x.pb"), Tensor::from([10, 20]).to_proto_bytes()?).unwrap();
    Ok(folder)
}

#[test]
fn flags_feed_fetch_place_and_restore() -> Result<()> {
    let folder = folder_with_model()?;
    let run = |flags: &str| weir(folder.path(), &format!("run model.pb {flags}"));
    assert_eq!(run("--feed x=x.npy --fetch doubled --cpu-devices 2"), (0, "doubled: int32[2]\n[2, 4]\n".into()));
    assert_eq!(run("--checkpoint saved --fetch sum"), (0, "sum: int32[2]\n[7, 8]\n".into()));
    assert!(run("--target init --fetch sum").1.contains("[100, 200]"));
    let (status, text) = run("--feed x=x.npy --fetch doubled --soft-placement --log-placement --threads 1");
    assert!(status == 0 && text.contains("Mul (Mul): /job:localhost/replica:0/task:0/device:CPU:0"), "{text}");
    let logs_identity = |flags| {
        run(&format!("--feed x=x.npy --fetch doubled --cpu-devices 2 --log-placement {flags}")).1.contains("(Identity)")
    };
    assert_eq!(
        ["--no-optimize", "--disable-pass dead-nodes", "--dump-graphs dumps"].map(logs_identity),
        [true, true, false]
    );
    assert!(folder.path().join("dumps/0000-3-fold.txt").exists());
    assert_eq!(run("--fetch sum --disable-pass other").0, 2);
    Ok(())
}

#[test]
fn steps_share_a_session_and_a_failed_one_is_recorded() -> Result<()> {
    let folder = folder_with_model()?;
    let steps = r#"[
        {"fetches": ["sum"]},
        {"fetches": ["init"]},
        {"feeds": {"x:0": "x.pb"}, "fetches": ["sum:0"], "targets": ["add/AssignAddVariableOp"], "repeat": 3},
        {"feeds": {"x": "absent.npy"}, "fetches": ["x"], "timeout_ms": 60000}
    ]"#;
    fs::write(folder.path().join("steps.json"), format!("\u{feff}{}", steps.replace('\n', "\r\n"))).unwrap();
    assert_eq!(weir(folder.path(), "run model.pb --steps steps.json --out out").0, 1);
    let read = |name: &str| fs::read(folder.path().join("out").join(name)).unwrap();
    let report: Vec<Value> = serde_json::from_slice(&read("report.json")).unwrap();
    let codes: Vec<_> = report.iter().map(|entry| entry["code"].as_str().unwrap()).collect();
    assert_eq!(codes, ["FAILED_PRECONDITION", "OK", "OK", "NOT_FOUND"]);
    assert!(report[0]["message"].as_str().unwrap().contains("\"total\" is uninitialized"));
    assert_eq!(Tensor::from_proto_bytes(read(report[2]["outputs"][0].as_str().unwrap()))?, [130, 260].into());
    Ok(())
}

#[test]
fn a_saved_model_is_called_by_signature_and_frozen() -> Result<()> {
    let (g, folder) = (tensorweir::graph(), tempfile::tempdir().unwrap());
    let x = g.placeholder::<u8>("in", [-1]);
    let signature = Signature::new().input("x", x).output("scaled", (x * g.variable("scale", 3_u8)).named("y"));
    let session = Session::new(&g)?;
    session.run(&[], g.initializer())?;
    Export::new(&g)
        .signature(Signature::DEFAULT, signature)
        .write_saved_model(&session, folder.path().join("model"))?;
    for (line, expected_status, expected) in [
        ("run model --feed x=[1,2]", 0, "scaled: uint8[2]\n[3, 6]\n"),
        ("run model --signature serving_default --feed x=[1,2] --fetch scaled=y.npy", 0, ""),
        ("freeze model --out frozen.pb", 0, "output scaled is y:0"),
        ("run frozen.pb --feed in=y.npy --fetch y", 0, "[9, 18]"),
        ("run model --feed x=[256]", 1, "does not fit uint8"),
        ("run model --feed x=[1.5]", 1, "1.5 is not uint8"),
        ("run model --feed x=[[1],2]", 1, "differ in length"),
        ("run model --feed xx=[1]", 1, "did you mean \"x\""),
        ("run model --tags serve,gpu", 1, "it has [\"serve\"]"),
        ("freeze frozen.pb --out again.pb", 1, "--fetch"),
    ] {
        let (status, text) = weir(folder.path(), line);
        assert!(status == expected_status && text.contains(expected), "{line}: {text}");
    }
    Ok(())
}

#[test]
fn bad_input_is_named() -> Result<()> {
    let folder = folder_with_model()?;
    for (name, text) in [("typo.json", r#"[{"fetch": ["x"]}]"#), ("zero.json", r#"[{"repeat": 0}]"#), ("empty.pb", "")]
    {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let cases = [
        ("run absent.pb --fetch x", "absent.pb"),
        ("run x.npy --fetch x", "x.npy: this is a NumPy array, not a GraphDef"),
        ("run empty.pb --fetch x", "empty.pb: not a GraphDef: this is an empty file"),
        ("run model.pb --fetch dubled", "did you mean \"doubled\""),
        ("run model.pb --fetch x --feed x=model.pb", "model.pb"),
        ("run model.pb --fetch x --checkpoint nowhere", "nowhere"),
        ("run model.pb --fetch total", "is a handle"),
        ("run model.pb --steps typo.json", "unknown field `fetch`"),
        ("run model.pb --steps zero.json", "repeat of 0"),
        ("ops Conv2d", "did you mean \"Conv2D\""),
    ];
    for (line, cause) in cases {
        let (status, text) = weir(folder.path(), line);
        assert!(status == 1 && text.contains(cause), "{line}: {text}");
    }
    Ok(())
}

#[test]
fn ops_are_listed_and_the_reference_page_is_current() {
    let here = Path::new(env!("CARGO_MANIFEST_DIR"));
    let listed = weir(here, "ops").1;
    assert!(listed.lines().any(|line| line.split_whitespace().eq(["MatMul", "yes", "yes"])), "{listed}");
    assert!(weir(here, "ops MatMul").1.contains("transpose_a: bool = false"));
    let page = fs::read_to_string(here.join("../docs/ops.md")).unwrap().replace("\r\n", "\n");
    assert!(weir(here, "ops --markdown").1 == page, "run `cargo run -- ops --markdown > docs/ops.md`");
}

#[test]
fn a_profile_ranks_the_ops_and_a_check_finds_the_nan() -> Result<()> {
    let (g, folder) = (tensorweir::graph(), tempfile::tempdir().unwrap());
    let (x, weights) = (g.placeholder::<f32>("x", []), g.variable("weights", Tensor::zeros::<f32>([4, 4])));
    ops::matmul(weights.read() + ops::sqrt(x), weights).named("y");
    g.initializer();
    g.to_graph_def()?.write(folder.path().join("model.pb"))?;
    let (status, text) = weir(folder.path(), "profile model.pb --init init --feed x=4 --fetch y --runs 2");
    let row = text.lines().find(|line| line.ends_with("MatMul (MatMul)")).unwrap_or_else(|| panic!("{text}"));
    assert_eq!((status, &row.split_whitespace().collect::<Vec<_>>()[2..4]), (0, &["1", "64"][..]));
    let trace: Value = serde_json::from_slice(&fs::read(folder.path().join("trace.json")).unwrap()).unwrap();
    assert_eq!(trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["name"] == "MatMul").count(), 1);
    let (status, text) = weir(folder.path(), "run model.pb --feed x=-4 --fetch Sqrt --check-numerics");
    assert!(status == 1 && text.contains("output 0 of \"Sqrt\" is NaN"), "{text}");
    Ok(())
}

#[test]
fn shells_get_completions() {
    for shell in ["bash", "zsh", "fish", "powershell"] {
        let (status, script) = weir(Path::new("."), &format!("completions {shell}"));
        assert!(status == 0 && script.contains("untrusted"), "{shell}");
    }
}
