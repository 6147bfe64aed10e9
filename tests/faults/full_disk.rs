//! Every writer, on a small file system that fills up.
#![cfg(target_os = "linux")]

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use tensorweir::io::{Compression, ShardedWriter, npy};
use tensorweir::model::{Export, Signature};
use tensorweir::prelude::*;
use tensorweir::summary::FileWriter;
use tensorweir::{Code, Result};

use crate::trainer::{Trainer, log, logged_steps};
use crate::{child_folder, this_test_as_child};

const PAGE: usize = 4096;

fn files_below(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths
        .flat_map(
            |path| if path.is_dir() { files_below(&path) } else { [(path.clone(), fs::read(path).unwrap())].into() },
        )
        .collect()
}

/// Gives `write` one page more each time, until it succeeds. Each failure is followed by `check`.
fn with_ever_more_room(disk: &Path, write: impl Fn() -> Result<()>, check: impl Fn() -> Result<()>) -> Result<()> {
    let filler = disk.join("filler");
    assert!(fs::write(&filler, vec![1; 4 << 20]).is_err());
    let file = fs::OpenOptions::new().write(true).open(&filler).unwrap();
    let mut failures = 0;
    while let Err(error) = write() {
        assert_eq!(error.code(), Code::ResourceExhausted, "{error}");
        assert!(error.message().contains(disk.to_str().unwrap()), "{error}");
        check()?;
        failures += 1;
        file.set_len(file.metadata().unwrap().len() - PAGE as u64).unwrap();
    }
    assert!(failures > 1);
    fs::remove_file(filler).unwrap();
    Ok(())
}

fn fill(disk: &Path) -> Result<()> {
    let folder = &disk.join("files");
    let write_as = |writer: &str, value: f32| {
        let (g, tensor) = (tensorweir::graph(), Tensor::full([5000], value));
        let signature = Signature::new().output("y", g.variable("weights", tensor.clone()).read());
        match writer {
            "graph" => g.to_graph_def()?.write(folder.join("graph.pb")),
            "meta graph" => Export::new(&g).write_meta_graph(None, folder.join("graph.meta")),
            "array" => npy::write(folder.join("array.npy"), &tensor),
            "records" => {
                let mut shards = ShardedWriter::create(folder.join("train"), 2, Compression::None)?;
                (0..2).try_for_each(|_| shards.write(tensor.as_bytes()?))?;
                shards.finish().map(drop)
            }
            _ => {
                let session = Session::new(&g)?;
                session.run(&[], g.initializer())?;
                Export::new(&g)
                    .signature("read", signature)
                    .write_saved_model(&session, folder.join(format!("model-{value}")))
            }
        }
    };
    fs::create_dir(folder).unwrap();
    for writer in ["graph", "meta graph", "array", "records", "saved model"] {
        write_as(writer, 1.0)?;
        let before = files_below(folder);
        let is_intact = || {
            assert!(files_below(folder) == before, "the {writer} has changed the folder");
            Ok(())
        };
        with_ever_more_room(disk, || write_as(writer, 2.0), is_intact)?;
    }

    // The second of these saves replaces a checkpoint, and the others add one.
    let folder = &disk.join("training");
    Trainer::resuming(folder)?.train_and_save(folder)?;
    for step in 1..4 {
        let is_whole = || Trainer::resuming(folder)?.step().map(|restored| assert!(restored >= step));
        with_ever_more_room(disk, || Trainer::resuming(folder)?.train_and_save(folder).map(drop), is_whole)?;
    }

    let writer = FileWriter::new(folder)?;
    log(&writer, 1)?;
    assert!(fs::write(disk.join("filler"), vec![1; 4 << 20]).is_err());
    [4, 8, 12].into_iter().for_each(|step| assert_eq!(log(&writer, step).unwrap_err().code(), Code::ResourceExhausted));
    fs::remove_file(disk.join("filler")).unwrap();
    log(&writer, 13)?;
    let steps = logged_steps(folder)?;
    assert_eq!((steps.first(), steps.last()), (Some(&1), Some(&13)));
    Ok(())
}

#[test]
#[ignore = "needs the right to mount a file system"]
fn a_full_disk_is_an_error_and_leaves_the_old_files_intact() -> Result<()> {
    if let Some(disk) = child_folder() {
        return fill(&disk);
    }
    let disk = tempfile::tempdir().unwrap();
    let mount = r#"mount -t tmpfs -o size=2m tmpfs "$WEIR_TEST_CHILD_FOLDER" && exec "$0" "$@""#;
    assert!(this_test_as_child(&["unshare", "--mount", "sh", "-c", mount], disk.path()).status().unwrap().success());
    Ok(())
}
