//! Damaged and mislabelled record files.

use std::io::Read;
use std::path::Path;

use tensorweir::io::storage;
use tensorweir::io::{Compression, RecordReader, RecordWriter};
use tensorweir::{Bytes, Code, Error, Result};
use tensorweir_core::formats::StreamReader;

use crate::harness::{assert_fails, in_memory, noise};

const COMPRESSED: [Compression; 2] = [Compression::Gzip, Compression::Zlib];

fn framed(records: &[&[u8]], compression: Compression) -> Vec<u8> {
    let path = in_memory().join("framed");
    let mut writer = RecordWriter::create_with(&path, compression).unwrap();
    records.iter().for_each(|record| writer.write(record).unwrap());
    writer.finish().unwrap();
    storage::read(path).unwrap()
}

/// The good records, and how the file ends.
fn read(bytes: &[u8], compression: Compression) -> (Vec<Bytes>, Result<()>) {
    let (path, mut records) = (in_memory().join("a.tfrecord"), Vec::new());
    storage::write(&path, bytes).unwrap();
    let mut reader = RecordReader::open_with(path, compression).unwrap();
    let end = reader.try_for_each(|record| record.map(|record| records.push(record)));
    assert!(reader.next().is_none());
    (records, end)
}

fn flipped(bytes: &[u8], position: usize) -> Vec<u8> {
    let mut damaged = bytes.to_vec();
    damaged[position] ^= 1 << (position % 8);
    damaged
}

#[test]
fn an_empty_record_is_framed_as_tensorflow_does() {
    assert_eq!(framed(&[b""], Compression::None), b"\0\0\0\0\0\0\0\0\x29\x03\x98\x07\xd8\xea\x82\xa2");
}

#[test]
fn damage_names_the_file_and_the_offset_after_the_good_records() {
    let whole = framed(&[b"one", b"second"], Compression::None);
    let cuts = (20..whole.len()).map(|length| (whole[..length].to_vec(), "is cut short"));
    let flips = (19..whole.len()).map(|position| (flipped(&whole, position), "fails its checksum"));
    for (damaged, problem) in cuts.chain(flips) {
        let (records, end) = read(&damaged, Compression::None);
        assert_eq!(records, ["one"]);
        assert_fails(end, Code::DataLoss, &format!("a.tfrecord: the record at byte 19 {problem}"));
    }
}

#[test]
fn a_false_length_with_a_true_checksum_allocates_nothing() {
    for length in [u64::MAX, 1 << 45, 1 << 33] {
        // A record's contents and footer have the form of a header.
        let header = framed(&[&length.to_le_bytes()], Compression::None).split_off(12);
        assert_fails(read(&header, Compression::None).1, Code::DataLoss, "byte 0 is cut short");
        let stored_block = [&[0x78, 0x01, 0, 12, 0, !12, !0], &header[..]].concat();
        assert_fails(read(&stored_block, Compression::Zlib).1, Code::DataLoss, "byte 0 is cut short");
    }
}

#[test]
fn a_damaged_stream_gives_only_good_records_and_never_ends_early_in_silence() {
    let records: [&[u8]; 3] = [b"one", &noise(40), b"three three three"];
    for compression in COMPRESSED {
        let whole = framed(&records, compression);
        for position in 1..whole.len() {
            assert_fails(read(&whole[..position], compression).1, Code::DataLoss, "a.tfrecord: the record at byte");
            let (good, end) = read(&flipped(&whole, position), compression);
            assert_eq!(good, records[..good.len()]);
            assert!(end.map_or_else(|error| error.code() == Code::DataLoss, |()| good.len() == 3));
        }
        let (good, end) = read(&flipped(&whole, whole.len() - 1), compression);
        assert_eq!(good, records);
        assert_fails(end, Code::DataLoss, "data is damaged");
    }
}

#[test]
fn the_wrong_compression_is_named() {
    let all = [Compression::None, Compression::Gzip, Compression::Zlib];
    // Uncompressed, the second starts like zlib data.
    for record in [noise(5), noise(0x9c78)] {
        for (actual, assumed) in all.into_iter().flat_map(|a| all.map(|b| (a, b))).filter(|(a, b)| a != b) {
            let advice = format!("set the compression to {:?}", actual.name());
            assert_fails(read(&framed(&[&record], actual), assumed).1, Code::DataLoss, &advice);
            assert_eq!(actual.name().parse(), Ok(actual));
        }
    }
    assert_fails("gzip".parse::<Compression>(), Code::InvalidArgument, "\"GZIP\"");
}

#[test]
fn joined_and_empty_streams_are_read() {
    for compression in COMPRESSED {
        let joined = [framed(&[b"a"], compression), framed(&[], compression), framed(&[b"b"], compression)].concat();
        assert_eq!(read(&joined, compression), (vec!["a".into(), "b".into()], Ok(())));
        assert_eq!(read(b"", compression), (vec![], Ok(())));
    }
}

#[test]
fn a_stream_that_is_not_records_also_names_the_wrong_compression() -> Result<()> {
    let path = in_memory().join("lines.txt");
    storage::write(&path, "plain text\n")?;
    let lines = StreamReader::open(&path, Compression::Gzip)?.read_to_end(&mut Vec::new());
    assert_fails(
        lines.map_err(|cause| Error::io(Path::new("lines.txt"), &cause)),
        Code::DataLoss,
        "looks uncompressed",
    );
    Ok(())
}

#[test]
fn a_reader_follows_a_local_file_that_grows() -> Result<()> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let (mut writer, mut reader) = (RecordWriter::create(&file)?, RecordReader::open(&file)?);
    for record in [noise(3), noise(200_000)] {
        assert!(reader.next().is_none());
        writer.write(&record).and_then(|()| writer.flush())?;
        assert!(reader.next().unwrap()? == record);
    }
    Ok(())
}
