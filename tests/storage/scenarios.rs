//! What every file system must do. Each scenario gets an empty folder.

use std::io::{Read, Seek, SeekFrom, Write};
use std::path::Path;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use tensorweir::io::storage::{self, Entry, Reader, WriteMode, Writer};
use tensorweir::io::{self, Compression, RecordReader, RecordWriter, npy};
use tensorweir::prelude::*;
use tensorweir::summary::FileWriter;
use tensorweir::train::{Saver, latest_checkpoint};
use tensorweir::{Bytes, Code, Result};
use tensorweir_core::formats::checkpoint::{self, CheckpointReader, CheckpointWriter};
use tensorweir_core::formats::event::read_events;

use crate::harness::{assert_fails, in_memory, noise};

pub fn run_all(root: &Path) -> Result<()> {
    let all = [small_files, large_files, records, globs, saver, merging, events, file_ops];
    for (number, scenario) in all.into_iter().enumerate() {
        let folder = root.join(format!("scenario {number}"));
        storage::create_folder(&folder)?;
        scenario(&folder)?;
    }
    Ok(())
}

#[test]
fn plain_paths_pass() -> Result<()> {
    run_all(tempfile::tempdir().unwrap().path())
}

#[test]
#[cfg(unix)]
fn file_urls_pass() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    run_all(format!("file://{}", folder.path().display()).as_ref())
}

#[test]
fn memory_passes() -> Result<()> {
    run_all(&in_memory())
}

pub fn names_in(folder: &Path) -> Result<Vec<String>> {
    Ok(storage::list(folder)?.iter().map(|entry| entry.name().display().to_string()).collect())
}

fn small_files(folder: &Path) -> Result<()> {
    let (odd, moved) = (folder.join("café 100% #1+.txt"), folder.join("inner/moved"));
    assert_fails(storage::read(&odd), Code::NotFound, "café");
    assert_eq!(storage::metadata(&odd)?, None);
    for contents in ["first", "", "ab"] {
        storage::write(&odd, contents)?;
        assert_eq!(storage::read(&odd)?, contents.as_bytes());
    }
    assert_fails(Writer::create(&odd, WriteMode::New), Code::AlreadyExists, "café");
    let mut appender = Writer::create(&odd, WriteMode::Append)?;
    appender.write_all(b"c").and_then(|()| appender.flush()).unwrap();
    assert_eq!(storage::read(&odd)?, b"abc");
    appender.write_all(b"d").unwrap();
    appender.finish()?;
    assert_eq!(storage::list(folder)?, [Entry::file("café 100% #1+.txt")]);

    storage::create_folder(folder.join("inner"))?;
    storage::rename(&odd, &moved)?;
    storage::rename(&moved, &moved)?;
    assert_eq!(storage::metadata(&moved)?.map(|file| file.length()), Some(4));
    assert_eq!(storage::list(folder)?, [Entry::folder("inner")]);
    assert!(storage::is_folder(folder.join("inner"))?);
    storage::remove(&moved)?;
    storage::remove(&moved)?;
    assert!(!storage::is_file(&moved)?);

    npy::write(&odd, &Tensor::from([1, 2]))?;
    assert_eq!(npy::read(&odd)?, Tensor::from([1, 2]));
    Ok(())
}

/// Long enough for several parts of an upload and ranges of a download.
fn large_files(folder: &Path) -> Result<()> {
    let (path, contents) = (folder.join("large"), noise((17 << 20) + 5));
    storage::write_atomically(&path, |file| file.write_all(&contents))?;
    let abandon =
        |file: &mut dyn Write| file.write_all(&contents[1..]).and(Err(std::io::ErrorKind::StorageFull.into()));
    assert_fails(storage::write_atomically(&path, abandon), Code::ResourceExhausted, "large");
    assert!(storage::read(&path)? == contents);
    assert_eq!(names_in(folder)?, ["large"]);

    let (mut file, mut rng) = (Reader::open(&path)?, SmallRng::seed_from_u64(1));
    assert_eq!(file.length(), contents.len() as u64);
    for _ in 0..20 {
        let (start, mut part) = (rng.random_range(0..contents.len() + 9), Vec::new());
        let wanted = 1 << rng.random_range(0..23);
        file.seek(SeekFrom::Start(start as u64)).unwrap();
        file.by_ref().take(wanted as u64).read_to_end(&mut part).unwrap();
        assert!(part == contents[start.min(contents.len())..contents.len().min(start + wanted)]);
    }
    Ok(())
}

fn records(folder: &Path) -> Result<()> {
    let (path, records) = (folder.join("records"), [0, 10, 65_500, 0, 1_200_000, 3].map(noise));
    for compression in [Compression::None, Compression::Gzip, Compression::Zlib] {
        let mut writer = RecordWriter::create_with(&path, compression)?;
        records.iter().try_for_each(|record| writer.write(record))?;
        writer.finish()?;
        assert_eq!(RecordReader::detect_compression(&path)?, compression);
        let mut reader = RecordReader::open_with(&path, compression)?;
        for record in &records {
            assert!(RecordReader::open_at(&path, compression, reader.offset())?.next().unwrap()? == record);
            assert!(reader.next().unwrap()? == record);
        }
        assert!(reader.next().is_none());
        assert_eq!(RecordReader::open_at(&path, compression, reader.offset())?.count(), 0);
        assert_fails(RecordReader::open_at(&path, compression, reader.offset() + 1), Code::DataLoss, "records");
    }
    Ok(())
}

fn globs(folder: &Path) -> Result<()> {
    for name in [".hidden", "a/1", "a/b/2", "a-b/1", "x.txt"] {
        storage::create_folder(folder.join(name).parent().unwrap())?;
        storage::write(folder.join(name), "x")?;
    }
    // These are TensorFlow's answers.
    let cases: [(&str, &[&str]); 9] = [
        ("*", &[".hidden", "a", "a-b", "x.txt"]),
        ("**", &[".hidden", "a", "a-b", "x.txt"]),
        ("*/*", &["a-b/1", "a/1", "a/b"]),
        ("**/2", &[]),
        ("?/b/[0-9]", &["a/b/2"]),
        ("a", &["a"]),
        ("absent", &[]),
        ("absent/*", &[]),
        ("x.txt/*", &[]),
    ];
    for (pattern, names) in cases {
        let expected: Vec<_> = names.iter().map(|name| folder.join(name).into_os_string()).collect();
        let found: Vec<_> = storage::glob(folder.join(pattern))?.into_iter().map(|it| it.into_os_string()).collect();
        assert_eq!(found, expected, "{pattern}");
    }
    Ok(())
}

fn saver(folder: &Path) -> Result<()> {
    let g = tensorweir::graph();
    let (count, table) = (g.variable("count", 0), g.variable("table", Tensor::from(noise(700_000))));
    let (increment, saver, session) = (count.assign_add(1), Saver::new(&g)?.max_to_keep(Some(2)), Session::new(&g)?);
    session.run(&[], g.initializer())?;
    assert_eq!(latest_checkpoint(folder)?, None);
    for step in [1, 2, 3, 3] {
        session.run(&[], increment)?;
        saver.save_at_step(&session, folder.join("m"), step)?;
    }
    let kept = ["checkpoint", "m-2.data-00000-of-00001", "m-2.index", "m-3.data-00000-of-00001", "m-3.index"];
    assert_eq!(names_in(folder)?, kept);
    assert!(storage::read(folder.join("checkpoint"))?.starts_with(b"model_checkpoint_path: \"m-3\"\n"));
    let fresh = Session::new(&g)?;
    saver.restore(&fresh, folder)?;
    assert!(fresh.run(&[], (count, table))? == (4.into(), noise(700_000).into()));

    // TensorFlow stores whole URLs.
    storage::write(folder.join("checkpoint"), format!("model_checkpoint_path: {:?}", folder.join("m-2")))?;
    assert_eq!(latest_checkpoint(folder)?, Some(folder.join("m-2")));
    Ok(())
}

fn merging(folder: &Path) -> Result<()> {
    let parts = [folder.join("parts/a"), in_memory().join("b")];
    for value in [1, 2] {
        for (name, part) in ["a", "b"].into_iter().zip(&parts) {
            let mut writer = CheckpointWriter::create(part)?;
            writer.add(name, &value.into())?;
            writer.finish()?;
        }
        checkpoint::merge(&parts, folder.join("m"), true)?;
        let reader = CheckpointReader::open(folder.join("m"))?;
        assert_eq!([reader.tensor("a")?, reader.tensor("b")?], [value.into(), value.into()]);
    }
    assert_eq!(storage::glob(folder.join("m*"))?.len(), 3);
    assert!(storage::glob(folder.join("parts/*"))?.is_empty());
    Ok(())
}

fn events(folder: &Path) -> Result<()> {
    let writer = FileWriter::new(folder)?;
    let long_tag = "x".repeat(400_000);
    for step in 1..=5 {
        writer.add_scalar(&long_tag, 0.5, step)?;
        writer.flush()?;
        let mut steps = Vec::new();
        for path in storage::glob(folder.join("events.out.tfevents.*"))? {
            steps.extend(read_events(path)?.map(|event| event.unwrap().step).filter(|&step| step > 0));
        }
        assert_eq!(steps, (1..=step).collect::<Vec<_>>());
    }
    Ok(())
}

fn file_ops(folder: &Path) -> Result<()> {
    let (g, text) = (tensorweir::graph(), |name: &str| folder.join(name).display().to_string());
    let (name, contents) = (g.constant(text("new/note")), g.placeholder::<Bytes>("contents", []));
    let (write, read) = (io::write_file(name, contents), io::read_file(name));
    let found = io::matching_files(g.constant([text("new/n*"), text("ne?"), text("new/note")]));
    let session = Session::new(&g)?;
    assert_fails(session.run(&[], read), Code::NotFound, "new/note");
    for version in ["one", "two"] {
        session.run(&[contents.feed(version)], write)?;
        assert_eq!(session.run(&[], read)?, version.into());
    }
    assert_eq!(session.run(&[], found)?, [text("new"), text("new/note"), text("new/note")].into());
    g.to_graph_def()?.write(folder.join("graph.pb"))?;
    assert_eq!(GraphDef::read(folder.join("graph.pb"))?.to_bytes(), g.to_graph_def()?.to_bytes());
    Ok(())
}
