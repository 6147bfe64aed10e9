//! Schemes and patterns.

use std::path::Path;

use tensorweir::io::storage::{self, MemoryFileSystem, register_file_system};
use tensorweir::train::latest_checkpoint;
use tensorweir::{Code, Result};

use crate::harness::{assert_fails, in_memory};

#[test]
fn unusable_paths_name_the_remedy() {
    assert_fails(storage::read("hdfs://a/b"), Code::Unimplemented, "register_file_system");
    assert_fails(latest_checkpoint("hdfs://a/b"), Code::Unimplemented, "hdfs://a/b");
    assert_fails(storage::read("file://relative"), Code::InvalidArgument, "file:///");
    assert_fails(storage::rename(in_memory().join("a"), in_memory().join("a")), Code::Unimplemented, "another");
    for scheme in ["file", "", "s3://"] {
        assert_fails(register_file_system(scheme, MemoryFileSystem::new()), Code::InvalidArgument, "://");
    }
    assert_fails(storage::read(tempfile::tempdir().unwrap()), Code::FailedPrecondition, "not a regular file");
}

#[test]
fn wildcards_follow_fnmatch() -> Result<()> {
    let folder = in_memory();
    let matches = |pattern: &str, name: &str| {
        storage::write(folder.join(name), "")?;
        let found = storage::glob(folder.join(pattern))?;
        storage::remove(folder.join(name)).map(|()| !found.is_empty())
    };
    let cases = [
        ("?", "é", "ab"),
        ("[!a]", "b", "a"),
        ("[^a-c]", "d", "b"),
        ("[]]", "]", "["),
        ("[a-]", "-", "b"),
        ("[[:alpha:]]", "é", "1"),
        ("[q", "[q", "q"),
        ("s\\*r", "s*r", "sar"),
        ("{a,c}*", "{a,c}", "a"),
        ("*-?-of-*.rec", "a-b-1-of-2.rec.rec", "a-1-of-2.rec.gz"),
    ];
    for (pattern, fitting, other) in cases {
        assert!(matches(pattern, fitting)? && !matches(pattern, other)?, "{pattern}");
    }
    assert!(!matches(&("*a".repeat(60) + "b"), &"a".repeat(200))?, "backtracking must stay polynomial");
    Ok(())
}

#[test]
fn a_pattern_without_a_folder_gives_names_as_tensorflow_does() -> Result<()> {
    assert_eq!(storage::glob("Cargo.t*")?[0].as_os_str(), Path::new("./Cargo.toml").as_os_str());
    Ok(())
}
