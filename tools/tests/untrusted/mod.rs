//! What a stranger's files cannot make `weir run` do.

use std::fs;
use std::path::Path;
use std::process::Command;

use tensorweir::image::{self, Channels};
use tensorweir::io::{self, Compression, RecordWriter};
use tensorweir::prelude::*;
use tensorweir::{Bytes, Limit, Result};

use crate::weir;

#[test]
fn a_model_writes_only_where_it_is_allowed_to() -> Result<()> {
    let (g, folder) = (tensorweir::graph(), tempfile::tempdir().unwrap());
    let (folder, path) = (folder.path(), g.placeholder::<Bytes>("path", []));
    ["job/data", "job/.hidden", "model", "other"]
        .iter()
        .for_each(|name| fs::create_dir_all(folder.join(name)).unwrap());
    g.name_scope("a", || io::write_file(path, "text"));
    io::read_file(path).named("read");
    g.to_graph_def()?.write(folder.join("model/graph.pb"))?;
    let may_write = |file: &str, flags: &str| {
        let step = serde_json::json!([{"feeds": {"path": format!("{file:?}")}, "targets": ["a/WriteFile"]}]);
        fs::write(folder.join("job/steps.json"), step.to_string()).unwrap();
        let work = if flags.contains("--steps") {
            String::new()
        } else {
            format!(" --feed path={file:?} --target a/WriteFile")
        };
        let (status, text) = weir(folder, &format!("run model/graph.pb {flags}{work}"));
        assert!(status == 0 || text.contains("PermissionDenied") && text.contains("--allow-path"), "{text}");
        assert_eq!(fs::remove_file(folder.join(file)).is_ok(), status == 0);
        status == 0
    };
    let files = ["out/x", "other/x", "job/data/x", "x", "out/../x", "model/x", "job/x", "job/.hidden/x"];
    for (flags, allowed) in [
        ("--out out", &["out/x"][..]),
        ("--allow-path other", &["other/x"]),
        ("--out out --steps job/steps.json", &["out/x", "job/data/x"]),
        ("--out out --steps job/steps.json --untrusted", &["out/x"]),
    ] {
        assert_eq!(Vec::from_iter(files.into_iter().filter(|file| may_write(file, flags))), allowed, "{flags}");
    }
    fs::write(folder.join("other/secret"), "text").unwrap();
    let read =
        |file: &str, flag| weir(folder, &format!("run model/graph.pb --feed path={file:?} --fetch read{flag}")).0;
    assert_eq!(
        [read("other/secret", ""), read("other/secret", " --untrusted"), read("model/graph.pb", " --untrusted")],
        [0, 1, 0]
    );
    Ok(())
}

/// Each function calls the next.
fn calls(depth: usize) -> String {
    let function = |level: usize| {
        let op = if level + 1 == depth {
            "op: 'Neg' attr { key: 'T' value { type: DT_FLOAT } }".into()
        } else {
            format!("op: 'f{}'", level + 1)
        };
        format!(
            "function {{ signature {{ name: 'f{level}' input_arg {{ name: 'x' type: DT_FLOAT }} output_arg {{ name: 'y' type: DT_FLOAT }} }}
             node_def {{ name: 'n' input: 'x' {op} }} ret {{ key: 'y' value: 'n:y:0' }} }}"
        )
    };
    format!(
        "{} node {{ name: 'y' op: 'f0' input: 'x' }} library {{ {} }}",
        constant("x", 1),
        String::from_iter((0..depth).map(function))
    )
}

fn constant(name: &str, size: u64) -> String {
    format!(
        "node {{ name: '{name}' op: 'Const' attr {{ key: 'dtype' value {{ type: DT_FLOAT }} }} attr {{ key: 'value' value {{
         tensor {{ dtype: DT_FLOAT tensor_shape {{ dim {{ size: {size} }} }} float_val: 1 }} }} }} }}"
    )
}

fn run_with(limit: Limit, value: &str, model: &Path) -> (i32, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_weir"));
    let output = command.arg("run").arg(model).args(["--fetch", "y"]).env(limit.variable(), value).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn each_limit_can_be_set_and_is_named_by_its_refusal() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let [model, records, lines] = ["model", "records", "lines"].map(|name| folder.path().join(name));
    let mut writer = RecordWriter::create_with(&records, Compression::Gzip)?;
    writer.write(&[0; 200_000]).and_then(|()| writer.finish())?;
    fs::write(&lines, [b'x'; 2000]).unwrap();
    let built = |build: &dyn Fn(&Graph) -> Output<'_>| {
        let g = tensorweir::graph();
        build(&g).named("y");
        g.to_graph_def().unwrap().to_string()
    };
    fn count<'g>(g: &'g Graph, dataset: Dataset<'g, Output<'g>>) -> Output<'g> {
        dataset.reduce(g.constant(0), |count, _| count + 1)
    }
    let [records, lines] = [&records, &lines].map(|path| path.to_str().unwrap());
    let gzip = || tensorweir::data::ReadOptions::new().compression(Compression::Gzip);
    for &limit in Limit::ALL {
        let (text, too_low, enough) = match limit {
            Limit::TensorMemory => (constant("x", 1 << 18) + &constant("y", 1 << 18), "1500K", "3M"),
            Limit::Nodes => (constant("x", 1) + &constant("y", 1), "1", "2"),
            Limit::Nesting => (constant("y", 1), "5", "6"),
            Limit::FunctionDepth => (calls(60), "59", "60"),
            Limit::UnpackedBytes => {
                (built(&|g| count(g, Dataset::paths(g, records).read_tf_records(gzip()))), "100K", "1M")
            }
            Limit::LineBytes => (built(&|g| count(g, Dataset::from_text_lines(g, lines))), "1999", "2000"),
            _ => {
                let file = |g| image::encode_png(Graph::constant(g, Tensor::zeros::<u8>([10, 10, 1])));
                let g = tensorweir::graph();
                image::decode_png(file(&g), Channels::Gray).named("y");
                (g.to_graph_def()?.to_string(), "99", "100")
            }
        };
        fs::write(&model, text).unwrap();
        for refused in [too_low, "plenty"] {
            let (status, message) = run_with(limit, refused, &model);
            assert!(status == 1 && message.contains(limit.variable()), "{limit:?} at {refused}: {message}");
        }
        assert_eq!(run_with(limit, enough, &model), (0, String::new()));
    }
    Ok(())
}

#[test]
fn a_small_file_cannot_declare_a_huge_tensor() {
    let model = tempfile::NamedTempFile::new().unwrap();
    fs::write(&model, constant("y", 1 << 45)).unwrap();
    let (status, message) = run_with(Limit::TensorMemory, "", model.path());
    assert!(status == 1 && message.contains("ResourceExhausted"), "{message}");
}
