//! Record files in each compression, in both directions.

use tensorweir::Result;
use tensorweir::io::{Compression, RecordReader, RecordWriter};

#[test]
#[ignore = "needs TensorFlow"]
fn tensorflow_reads_our_records_and_we_read_its() -> Result<()> {
    let (folder, compressions) =
        (tempfile::tempdir().unwrap(), [Compression::None, Compression::Gzip, Compression::Zlib]);
    let path = |owner: &str, compression: Compression| folder.path().join(format!("{owner}-{}", compression.name()));
    let mut records = [0, 7, 300_000, 1].map(|length| (0..length).map(|n: u32| (n % 251) as u8).collect::<Vec<_>>());
    for compression in compressions {
        let mut writer = RecordWriter::create_with(path("ours", compression), compression)?;
        records.iter().try_for_each(|record| writer.write(record).and_then(|()| writer.flush()))?;
        writer.finish()?;
    }
    crate::in_script("record_files.py", "reverse_records", folder.path());
    records.reverse();
    for compression in compressions {
        let theirs = RecordReader::open_with(path("theirs", compression), compression)?;
        assert!(theirs.collect::<Result<Vec<_>>>()? == records, "{compression}");
    }
    Ok(())
}
