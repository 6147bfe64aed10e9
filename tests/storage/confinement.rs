//! File ops in a session whose thread is confined.

use std::fs;
use std::os::unix::fs::symlink;

use tensorweir::io::storage::{self, Confinement, MemoryFileSystem};
use tensorweir::{Code, DType, Result, Scheduling, Session, SessionOptions, Tensor, io, ops};

const FILE_OPS: [&str; 8] = ["write", "read", "glob", "save", "restore", "merge", "lines", "summary"];

fn run(op: &str, path: &str) -> Result<()> {
    let g = tensorweir::graph();
    let (name, keys, slices) = (g.constant(path), g.constant(["x"]), g.constant([""]));
    let checkpoint = |op| g.node_of(op).input(name).input(keys).input(slices);
    let target = match op {
        "write" => io::write_file(name, g.constant("text")),
        "read" => io::read_file(name).into(),
        "glob" => io::matching_files(name).into(),
        "save" => checkpoint("SaveV2").inputs([g.constant(1)]).operation(),
        "restore" => checkpoint("RestoreV2").attr("dtypes", vec![DType::I32]).operation(),
        "merge" => {
            let merged = g.constant(format!("{path}-merged").as_str());
            g.node_of("MergeV2Checkpoints").input(g.constant([path])).input(merged).operation()
        }
        "lines" => {
            let lines = g.node_of("TextLineDataset").input(name).input(g.constant("")).input(g.constant(0i64));
            let first = g.node_of("DatasetToSingleElement").input(lines.output());
            let shapes = vec![tensorweir::PartialShape::SCALAR];
            first.attr("output_types", vec![DType::String]).attr("output_shapes", shapes).operation()
        }
        _ => {
            let create = g.node_of("CreateSummaryFileWriter").input(g.node_of("SummaryWriter").output());
            let create = create.input(g.constant(format!("{path}-logs").as_str())).input(g.constant(10));
            create.input(g.constant(1000)).input(g.constant("")).operation()
        }
    };
    Session::new(&g)?.run(&[], target).map(drop)
}

#[test]
fn file_ops_stay_inside() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| format!("{}/{name}", folder.path().display());
    for name in ["allowed", "allowed-not"] {
        fs::create_dir(at(name)).unwrap();
    }
    fs::write(at("allowed-not/secret"), "secret").unwrap();
    for (link, target) in [("out", "../allowed-not"), ("last", "out/secret"), ("dangling", "../new"), ("loop", "loop")]
    {
        symlink(target, at(&format!("allowed/{link}"))).unwrap();
    }
    let confined = Confinement::to([at("allowed")])?.enter();
    storage::create_folder(at("allowed/a/b"))?;
    for op in FILE_OPS {
        run(op, &at("allowed/a/b/../file"))?;
        let outside = "allowed-not/secret allowed-not/none allowed/../new allowed/out/secret allowed/none/../out/x \
                       allowed-not/new/../../allowed/x allowed-not/*";
        let mut paths: Vec<_> = outside.split(' ').map(at).chain([format!("file://{}", at("new"))]).collect();
        paths.extend(match op {
            "write" | "read" | "glob" | "lines" => {
                ["allowed/last", "allowed/dangling", "allowed/loop"].map(at).to_vec()
            }
            _ => vec![at("allowed")],
        });
        for path in paths {
            let error = run(op, &path).expect_err(&format!("{op} {path}"));
            assert!(
                error.code() == Code::PermissionDenied && error.message().contains("--allow-path"),
                "{op}: {error}"
            );
        }
    }
    assert!(storage::glob(at("allowed/*/secret"))?.is_empty());
    drop(confined);
    assert_eq!((storage::list(folder.path())?.len(), storage::list(at("allowed-not"))?.len()), (2, 1));
    Ok(())
}

#[test]
fn url_prefixes_end_at_a_slash() -> Result<()> {
    storage::register_file_system("confined", MemoryFileSystem::default())?;
    let _confined = Confinement::to(["confined://bucket/dir/"])?.enter();
    assert_eq!(storage::is_file("CONFINED://bucket/dir/file"), Ok(false));
    for path in ["confined://bucket/dir-not/a", "confined://bucket/dir/../a", "other://bucket/dir/a", "dir/a"] {
        assert_eq!(storage::is_file(path).unwrap_err().code(), Code::PermissionDenied, "{path}");
    }
    let _stricter = Confinement::to([""; 0])?.enter();
    assert!(storage::is_file("confined://bucket/dir/file").is_err());
    Ok(())
}

#[test]
fn the_threads_that_help_a_run_are_confined_too() -> Result<()> {
    let (folder, g) = (tempfile::tempdir().unwrap(), tensorweir::graph());
    let path = folder.path().join("file");
    // Threads race through the slow nodes, and the winner comes to a write first.
    let write = |_| {
        let slow = ops::exp(g.constant(Tensor::zeros::<f32>([1 << 18])));
        g.node_of("WriteFile")
            .input(g.constant(path.to_str().unwrap()))
            .input(g.constant("text"))
            .after(slow)
            .operation()
    };
    let writes: Vec<_> = (0..4).map(write).collect();
    let options = SessionOptions::new().scheduling(Scheduling::Parallel).threads(4).optimize(false);
    let (session, _confined) = (Session::with_options(&g, &options)?, Confinement::to([""; 0])?.enter());
    for _ in 0..50 {
        assert_eq!(session.run(&[], &writes).unwrap_err().code(), Code::PermissionDenied);
    }
    assert!(!path.exists());
    Ok(())
}
