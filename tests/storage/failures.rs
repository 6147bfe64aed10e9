//! File systems that give out halfway.

use tensorweir::io::storage::{self, WriteMode, Writer};
use tensorweir::io::{Compression, RecordReader, RecordWriter};
use tensorweir::prelude::*;
use tensorweir::train::Saver;
use tensorweir::{Code, Result};
use tensorweir_core::formats::checkpoint::{CheckpointReader, CheckpointWriter};

use crate::harness::{Failing, assert_fails, in_memory, mounted, noise};

#[test]
fn a_save_that_stops_at_any_point_leaves_the_old_checkpoint_or_the_new_one() -> Result<()> {
    let g = tensorweir::graph();
    let value = g.variable("value", 0);
    let (saver, session) = (Saver::new(&g)?.max_to_keep(Some(1)), Session::new(&g)?);
    let (reset, increment) = (g.initializer(), value.assign_add(1));
    for (renames, second_step) in [(false, 1), (false, 2), (true, 1), (true, 2)] {
        for changes in 0.. {
            let system = Failing::new(renames);
            let folder = mounted(system.clone());
            session.run(&[], reset)?;
            saver.save_at_step(&session, folder.join("m"), 1)?;
            session.run(&[], increment)?;
            system.allow(changes);
            let saved = saver.save_at_step(&session, folder.join("m"), second_step);
            saver.restore(&session, &folder)?;
            let restored = session.run(&[], value)?.scalar::<i32>()?;
            assert!(restored == 1 || restored == 0 && saved.is_err(), "{restored} after {changes} changes");
            if !system.is_spent() {
                assert!(changes > 4 && saved.is_ok());
                break;
            }
        }
    }
    Ok(())
}

#[test]
fn a_save_that_was_overtaken_leaves_the_other_whole() -> Result<()> {
    let prefix = in_memory().join("m");
    let (mut slow, mut fast) = (CheckpointWriter::create(&prefix)?, CheckpointWriter::create(&prefix)?);
    slow.add("v", &1.into())?;
    fast.add("v", &2.into())?;
    fast.finish()?;
    assert_fails(slow.finish(), Code::Aborted, "meanwhile");
    assert_eq!(CheckpointReader::open(&prefix)?.tensor("v")?, 2.into());
    Ok(())
}

#[test]
fn records_stay_framed_when_a_full_disk_has_room_again() -> Result<()> {
    for compression in [Compression::None, Compression::Gzip] {
        let system = Failing::new(false);
        let path = mounted(system.clone()).join("records");
        let (mut writer, mut taken) = (RecordWriter::create_with(&path, compression)?, Vec::new());
        for number in 0..20 {
            system.allow(number % 3);
            let record = noise(50_000 + number);
            match writer.write(&record) {
                Ok(()) => taken.push(record),
                refused => assert_fails(refused, Code::ResourceExhausted, "records"),
            }
        }
        system.allow(usize::MAX);
        writer.finish()?;
        assert!((3..20).contains(&taken.len()));
        assert!(RecordReader::open_with(&path, compression)?.collect::<Result<Vec<_>>>()? == taken);
    }
    Ok(())
}

#[test]
fn finishing_reports_what_could_not_be_written() -> Result<()> {
    let system = Failing::new(false);
    let mut writer = RecordWriter::create(mounted(system.clone()).join("records"))?;
    writer.write(b"one")?;
    system.allow(0);
    assert_fails(writer.finish(), Code::ResourceExhausted, "records");
    Ok(())
}

#[test]
fn dropping_a_writer_completes_the_file_unless_it_is_atomic() -> Result<()> {
    let path = in_memory().join("records");
    RecordWriter::new(Writer::create(&path, WriteMode::Atomic)?, Compression::None).write(b"one")?;
    assert!(!storage::is_file(&path)?);
    RecordWriter::create_with(&path, Compression::Zlib)?.write(b"one")?;
    assert_eq!(RecordReader::open_with(&path, Compression::Zlib)?.collect::<Result<Vec<_>>>()?, ["one"]);
    Ok(())
}
