//! `weir plugin`, `weir devices`, `weir compile` and `weir run --jit`, as a user calls them.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;
use tensorweir::Result;
use tensorweir::nn::Padding;
use tensorweir::prelude::*;

const WEIR: &str = env!("CARGO_BIN_EXE_weir");

/// The exit status, standard output and standard error.
fn finish(command: &mut Command, folder: &Path, line: &str) -> (i32, String, String) {
    let output = command.args(line.split(' ')).current_dir(folder).env_remove("WEIR_PJRT_PLUGIN").output().unwrap();
    let [out, error] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    (output.status.code().unwrap(), out, error)
}

/// A convnet with dropout and Adam, whose step is `train` and whose loss is also written as `text`.
fn folder_with_model() -> Result<TempDir> {
    let (g, folder) = (tensorweir::graph(), tempfile::tempdir().unwrap());
    let (images, labels) = (g.placeholder::<f32>("images", [-1, 28, 28, 1]), g.placeholder::<i64>("labels", [-1]));
    let weights = |name, shape: &[usize]| g.get_variable::<f32>(name, shape, Initializer::glorot_uniform());
    let layer = |x, filter| nn::max_pool(nn::relu(nn::conv2d(x, filter, 1, Padding::Same)), 2, 2, Padding::Valid);
    let features = layer(layer(images, weights("first", &[3, 3, 1, 8])), weights("second", &[3, 3, 8, 16]));
    let logits = ops::matmul(nn::dropout(ops::reshape(features, [-1, 784]), 0.25), weights("dense", &[784, 10]));
    let loss = ops::mean(nn::sparse_softmax_cross_entropy(logits, labels)).named("loss");
    g.node_of("NoOp").named("train").after(train::Adam::new(0.01).minimize(loss)?).operation();
    g.node_of("AsString").named("text").input(loss).output();
    (g.placeholder::<f32>("x", [2]) * 2).named("doubled");
    g.to_graph_def()?.write(folder.path().join("model.pb"))?;
    Ok(folder)
}

#[test]
fn without_a_plugin_the_error_names_the_command_and_all_else_works() -> Result<()> {
    let folder = folder_with_model()?;
    let weir = |line| finish(Command::new(WEIR).env("WEIR_CACHE", folder.path()), folder.path(), line);
    for (line, remedy) in [
        ("run model.pb --feed x=[1,2] --fetch doubled --jit", "`weir plugin install cpu`"),
        ("run model.pb --fetch doubled --accelerator tpu-emulated", "`weir plugin install cpu`"),
        ("compile model.pb --fetch loss --tpu v5e:2x4", "`weir plugin install tpu`"),
        ("compile model.pb --fetch loss --tpu v5e-8", "is not a TPU like"),
    ] {
        let (status, _, error) = weir(line);
        assert!(status == 1 && error.contains(remedy), "{line}: {error}");
    }
    assert_eq!(weir("run model.pb --feed x=[1,2] --fetch doubled").0, 0);
    let (status, text, _) = weir("devices");
    assert!(status == 0 && text.contains("/device:CPU:0") && text.contains("weir plugin install cuda"), "{text}");
    Ok(())
}

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
#[test]
fn a_wheel_with_another_hash_and_a_file_that_is_no_plugin_are_refused() -> Result<()> {
    let folder = folder_with_model()?;
    let weir = |line| finish(Command::new(WEIR).env("WEIR_CACHE", folder.path()), folder.path(), line);
    let (status, _, error) = weir("plugin install cpu --wheel model.pb");
    assert!(status == 1 && error.contains("model.pb is not xla-cpu-pjrt 0.0.1"), "{error}");
    assert_eq!(fs::read_dir(folder.path().join("plugins")).unwrap().count(), 0);

    let installed = folder.path().join("plugins/cpu-0.0.1");
    fs::create_dir(&installed).and_then(|()| fs::write(installed.join("xla_cpu_pjrt.so"), "junk")).unwrap();
    assert!(weir("run model.pb --fetch doubled --jit").2.contains("xla_cpu_pjrt.so: this is not a PJRT plugin"));
    assert!(weir("plugin remove cpu").0 == 0 && !installed.exists());
    Ok(())
}

#[test]
#[ignore = "needs the CPU plugin"]
fn runs_report_their_clusters_and_an_emulated_tpu_is_labelled() -> Result<()> {
    let folder = folder_with_model()?;
    let weir = |line| finish(&mut Command::new(WEIR), folder.path(), line);
    for (flag, clusters, host_ops) in [("", 0, vec!["Mul"]), (" --jit", 1, vec![])] {
        let line = format!("run model.pb --feed x=[1,2] --fetch doubled --out out{flag}");
        assert_eq!(finish(&mut Command::new(WEIR), folder.path(), &line).0, 0);
        let report: Value = serde_json::from_slice(&fs::read(folder.path().join("out/report.json")).unwrap()).unwrap();
        assert_eq!((&report[0]["xla_clusters"], &report[0]["host_ops"]), (&clusters.into(), &host_ops.into()));
    }
    let cached = "run model.pb --feed x=[1,2] --fetch doubled --jit --compile-cache cache --xla-report";
    assert!(
        weir(cached).2.contains("compiled: 1, loaded from disk: 0")
            && weir(cached).2.contains("compiled: 0, loaded from disk: 1")
    );
    let (_, text, _) = weir("devices");
    assert!(text.contains("/device:XLA_CPU:0") && text.contains("/device:TPU:7 (emulated TPU"), "{text}");
    Ok(())
}

mod tpu_compiler {
    use tensorweir::layers::{Call, Conv2D, Dense, Flatten, Layer, Sequential};
    use tensorweir::xla::Accelerator;
    use tensorweir::{losses, strategy};

    use super::*;

    /// With no network, in case libtpu should look for a metadata server after all.
    fn compile(folder: &Path, flags: &str) -> (i32, String, String) {
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--net", WEIR, "compile", "model.pb"]).env("TPU_SKIP_MDS_QUERY", "1");
        finish(&mut command, folder, flags)
    }

    #[test]
    #[ignore = "needs the TPU plugin, and unshare"]
    fn a_training_step_compiles_for_each_generation() -> Result<()> {
        let folder = folder_with_model()?;
        for tpu in ["v2:2x2", "v3:2x2", "v4:2x2x2", "v5e:2x4", "v6e:2x4"] {
            let (status, text, error) =
                compile(folder.path(), &format!("--fetch text --target train --batch 64 --tpu {tpu} --json"));
            assert_eq!(status, 0, "{tpu}: {error}");
            let found: Value = serde_json::from_str(&text).unwrap();
            let (clusters, host_ops) = (found["clusters"].as_array().unwrap(), found["host_ops"].as_array().unwrap());
            assert!(clusters.len() == 1 && host_ops.len() == 1 && host_ops[0]["node"] == "text", "{tpu}: {text}");
            // Each weight and both its moments give their memory to their new values.
            assert!(clusters[0]["bytes"]["reused"].as_u64().unwrap() >= 3 * 4 * 7840, "{tpu}: {text}");
        }
        Ok(())
    }

    #[test]
    #[ignore = "needs the TPU plugin, and unshare"]
    fn compile_dumps_and_says_what_is_missing_or_does_not_fit() -> Result<()> {
        let folder = folder_with_model()?;
        let run = |flags: &str| compile(folder.path(), &format!("--tpu v2:2x2 --fetch loss{flags}"));
        let (status, text, error) = run(" --feed images=8x28x28x1 --feed labels=8 --bfloat16 --dump hlo");
        assert!(status == 0 && text.contains("8 cores of TPU v2, each with 8.00 GiB"), "{text}{error}");
        assert!(
            fs::read_to_string(folder.path().join("hlo/cluster-0.mlir")).unwrap().contains("tensor<3x3x8x16xbf16>")
        );
        assert!(run("").2.contains("give --batch N"));
        let (status, _, error) = run(" --batch 4000000");
        assert!(status == 1 && error.contains("ResourceExhausted"), "{error}");
        Ok(())
    }

    #[test]
    #[ignore = "needs the TPU plugin, and unshare"]
    fn a_step_of_eight_replicas_is_one_executable() -> Result<()> {
        let (g, folder) = (tensorweir::graph(), tempfile::tempdir().unwrap());
        let strategy = strategy::for_topology(Accelerator::emulated_tpu()?.topology());
        let (images, labels) =
            (g.placeholder::<f32>("images", [200, 28, 28, 1]), g.placeholder::<i32>("labels", [200]));
        let network = Sequential::new()
            .layer(Conv2D::new(256, 3).activation(nn::relu))
            .layer(Conv2D::new(256, 3).activation(nn::relu));
        let network = [256, 128]
            .into_iter()
            .fold(network.layer(Flatten), |network, units| network.layer(Dense::new(units).activation(nn::relu)));
        let step = strategy.run(&strategy.split(&(images, labels)), |_, (images, labels)| {
            let cx = Call::training(&g);
            let losses = losses::sparse_categorical_crossentropy(
                cx.apply("logits", &Dense::new(10), network.call(&cx, images)),
                labels,
            );
            train::Adam::new(0.001).minimize(strategy::compute_average_loss(losses)).map(drop)
        })?;
        g.node_of("NoOp").named("train").after(step.operation()).operation();
        g.to_graph_def()?.write(folder.path().join("model.pb"))?;
        let (status, text, error) = compile(folder.path(), "--target train --tpu v2:2x2 --json");
        assert_eq!(status, 0, "{error}");
        let found: Value = serde_json::from_str(&text).unwrap();
        let is_replicated = |cluster: &&Value| cluster["cores"].as_array().is_some_and(|cores| cores.len() == 8);
        assert_eq!(found["clusters"].as_array().unwrap().iter().filter(is_replicated).count(), 1, "{text}");
        Ok(())
    }
}
