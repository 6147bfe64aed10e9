//! Datasets of files.

use std::fs;
use std::path::Path;

use tensorweir::data::{FixedLengthLayout, ReadOptions};
use tensorweir::io::{Compression, RecordWriter};
use tensorweir::prelude::*;
use tensorweir::{Code, Result};

use crate::{Numbers, elements, resumable, text_of};

fn write_records(path: &Path, records: &[&str], compression: Compression) -> Result<String> {
    let mut writer = RecordWriter::create_with(path, compression)?;
    records.iter().try_for_each(|record| writer.write(record.as_bytes()))?;
    writer.finish().map(|()| path.display().to_string())
}

fn texts(dataset: &Numbers<'_>) -> Result<Vec<String>> {
    Ok(elements(dataset)?.iter().map(text_of).collect())
}

#[test]
fn records_come_file_by_file_or_in_turns_under_any_compression() -> Result<()> {
    for compression in [Compression::None, Compression::Gzip, Compression::Zlib] {
        let (g, folder) = (tensorweir::graph(), tempfile::tempdir().unwrap());
        for (name, records) in
            [("b.rec", &["b0", "b1", "b2"][..]), ("a.rec", &["a0", "a1"]), ("c.rec", &[]), ("x", &["x"])]
        {
            write_records(&folder.path().join(name), records, compression)?;
        }
        let files = Dataset::list_files(&g, format!("{}/*.rec", folder.path().display()));
        let options = ReadOptions::new().compression(compression);
        assert_eq!(texts(&files.read_tf_records(options))?, ["a0", "a1", "b0", "b1", "b2"]);
        let in_turns = files.read_tf_records(options.parallel_reads(2));
        assert_eq!(texts(&in_turns)?, ["a0", "b0", "a1", "b1", "b2"]);
        resumable(&in_turns)?;
    }
    Ok(())
}

#[test]
fn damage_comes_after_the_good_records_and_names_its_place() -> Result<()> {
    let (g, folder) = (tensorweir::graph(), tempfile::tempdir().unwrap());
    let cut = write_records(&folder.path().join("cut"), &["good", "lost"], Compression::None)?;
    fs::write(&cut, &fs::read(&cut).unwrap()[..35]).unwrap();
    let zipped = write_records(&folder.path().join("zipped"), &["unread"], Compression::Gzip)?;
    let (absent, whole) =
        (format!("{cut}.absent"), write_records(&folder.path().join("whole"), &["last"], Compression::None)?);
    let records = Dataset::from_tf_records(&g, [&*cut, &*zipped, &*absent, &*whole]);
    let outcomes: Vec<_> = Session::new(&g)?.run(&[], &records)?.into_iter().collect();
    let errors: Vec<_> = outcomes[1..4].iter().map(|outcome| outcome.clone().unwrap_err()).collect();
    assert_eq!(Vec::from_iter(errors.iter().map(|e| e.code())), [Code::DataLoss, Code::DataLoss, Code::NotFound]);
    for (error, words) in errors.iter().zip(["cut: the record at byte 20", "GZIP", "cut.absent"]) {
        assert!(error.message().contains(words), "{error}");
    }
    assert_eq!(texts(&records.ignore_errors())?, ["good", "last"]);
    Ok(())
}

#[test]
fn a_pattern_that_matches_nothing_says_so() {
    let error = elements(&Dataset::list_files(&tensorweir::graph(), "no-such-folder/*.jpg")).unwrap_err();
    assert!(error.message().contains("no file matches") && error.message().contains("no-such-folder/*.jpg"), "{error}");
}

#[test]
fn lines_lose_carriage_returns_and_keep_a_byte_order_mark() -> Result<()> {
    let (g, file) = (tensorweir::graph(), tempfile::NamedTempFile::new().unwrap());
    fs::write(&file, "\u{feff}id\r\n\r\na\rb\nlast").unwrap();
    let lines = Dataset::from_text_lines(&g, file.path().to_str().unwrap());
    assert_eq!(texts(&lines)?, ["\u{feff}id", "", "ab", "last"]);
    resumable(&lines).map(drop)
}

#[test]
fn fixed_length_records_lie_between_a_header_and_a_footer() -> Result<()> {
    let (g, file) = (tensorweir::graph(), tempfile::NamedTempFile::new().unwrap());
    fs::write(&file, "HEADaabbccEND").unwrap();
    let read = |bytes| {
        let layout = FixedLengthLayout::records(bytes).header(4).footer(3);
        Dataset::from_fixed_length_records(&g, file.path().to_str().unwrap(), layout)
    };
    assert_eq!(texts(&read(2))?, ["aa", "bb", "cc"]);
    resumable(&read(2))?;
    assert!(texts(&read(4)).unwrap_err().message().contains("has 13 bytes"));
    Ok(())
}
