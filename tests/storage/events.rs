//! `FileWriter` and `EventReader` when threads share a file, a file grows, or the file system fails.

use std::time::Duration;

use tensorweir::io::storage;
use tensorweir::summary::{Embedding, EventReader, FileWriter};
use tensorweir::{Code, Result};

use crate::harness::{Failing, assert_fails, in_memory, mounted};

fn steps(reader: &mut EventReader) -> Result<Vec<i64>> {
    let events = reader.collect::<Result<Vec<_>>>()?;
    Ok(events.iter().filter(|event| event.scalar().is_some()).map(|event| event.step()).collect())
}

#[test]
fn threads_share_a_writer_and_the_last_clone_flushes() -> Result<()> {
    let writer = FileWriter::with_flush_interval(in_memory(), Duration::MAX)?;
    std::thread::scope(|scope| {
        for (first, writer) in (0..4).map(|thread| (thread * 50, writer.clone())) {
            scope.spawn(move || (first..first + 50).for_each(|step| writer.add_scalar("x", 1.0, step).unwrap()));
        }
    });
    let path = writer.path();
    drop(writer);
    let mut found = steps(&mut EventReader::open(path)?)?;
    found.sort_unstable();
    assert_eq!(found, (0..200).collect::<Vec<_>>());
    Ok(())
}

#[test]
fn a_reader_follows_a_file_that_is_cut_at_any_byte_and_stops_at_damage() -> Result<()> {
    let (writer, copy) = (FileWriter::new(in_memory())?, in_memory().join("events"));
    (1..=3).try_for_each(|step| writer.add_scalar("x", 1.0, step))?;
    writer.flush()?;
    let mut whole = storage::read(writer.path())?;
    for cut in 0..whole.len() {
        storage::write(&copy, &whole[..cut])?;
        let mut reader = EventReader::open(&copy)?;
        let early = steps(&mut reader).map_err(|error| error.context(cut))?;
        assert!(reader.is_cut_short() || cut < whole.len() - 1);
        storage::write(&copy, &whole)?;
        assert_eq!([early, steps(&mut reader)?].concat(), [1, 2, 3], "cut at {cut}");
        assert!(!reader.is_cut_short());
    }
    *whole.last_mut().unwrap() ^= 1;
    storage::write(&copy, &whole)?;
    let mut reader = EventReader::open(&copy)?;
    assert_fails(steps(&mut reader), Code::DataLoss, "events");
    assert!(reader.next().is_none());
    Ok(())
}

#[test]
fn a_full_disk_is_reported_and_what_was_acknowledged_stays_readable() -> Result<()> {
    for changes in 0..6 {
        let disk = Failing::new(false);
        let writer = FileWriter::with_flush_interval(mounted(disk.clone()), Duration::ZERO)?;
        let add = |step| writer.add_scalar(&"x".repeat(70_000), 1.0, step);
        disk.allow(changes);
        let mut acknowledged: Vec<_> = (0..10).take_while(|&step| add(step).is_ok()).collect();
        assert_fails(add(10), Code::ResourceExhausted, "tfevents");
        disk.allow(usize::MAX);
        acknowledged.extend((11..13).filter(|&step| add(step).is_ok()));
        let mut found = Vec::new();
        for entry in storage::glob(writer.path().with_file_name("*"))? {
            found.extend(steps(&mut EventReader::open(entry)?)?);
        }
        assert!(acknowledged.iter().all(|step| found.contains(step)), "{acknowledged:?} but {found:?}");
    }
    Ok(())
}

#[test]
fn a_full_disk_leaves_the_list_of_embeddings_whole() -> Result<()> {
    let disk = Failing::new(false);
    let run = mounted(disk.clone());
    let (writer, points) = (FileWriter::new(&run)?, Embedding::new([[1, 2]]).labels("name", ["a"]));
    writer.add_embedding("first", &points)?;
    let before = storage::read(run.join("projector_config.pbtxt"))?;
    for changes in 0.. {
        disk.allow(changes);
        let Err(error) = writer.add_embedding("second", &points) else { break };
        assert_eq!(error.code(), Code::ResourceExhausted);
        assert_eq!(storage::read(run.join("projector_config.pbtxt"))?, before);
    }
    disk.allow(usize::MAX);
    Ok(())
}
