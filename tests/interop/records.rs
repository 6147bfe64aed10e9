//! TensorFlow reads our shards, and decodes JPEG files to the same pixels.

use tensorweir::image::{self, Channels};
use tensorweir::io::{Compression, Example, FeatureSpec, RecordReader, ShardedWriter, npy, parse_example, storage};
use tensorweir::prelude::*;
use tensorweir::{Bytes, Result};

use crate::in_script;

#[test]
#[ignore = "needs TensorFlow"]
fn tensorflow_reads_our_shards_and_parses_the_same_values() -> Result<()> {
    let (g, folder) = (tensorweir::graph(), tempfile::tempdir().unwrap());
    for compression in [Compression::None, Compression::Gzip, Compression::Zlib] {
        let mut writer =
            ShardedWriter::create(folder.path().join(format!("part{}", compression.name())), 3, compression)?;
        for index in 0..20 {
            let example = Example::new()
                .with("id", -1i64 << index)
                .with("name", format!("é{index}"))
                .with("scores", vec![index as f32 / 4.0; index % 3]);
            writer.write(&example.encode())?;
        }
        writer.finish()?;
    }
    in_script("records.py", "parse_and_rewrite_shards", folder.path());
    let theirs = RecordReader::open(folder.path().join("theirs"))?.collect::<Result<Vec<_>>>()?;
    let specs = [("id", FeatureSpec::fixed_len::<i64>([])), ("scores", FeatureSpec::fixed_len_sequence::<f32>([]))];
    let parsed = parse_example(g.constant(theirs), &specs);
    for (name, _) in specs {
        let expected = npy::read(folder.path().join(format!("{name}.npy")))?;
        assert_eq!(Session::new(&g)?.run(&[], parsed.dense(name))?, expected);
    }
    Ok(())
}

#[test]
#[ignore = "needs TensorFlow"]
fn baseline_jpeg_files_decode_to_the_pixels_of_the_accurate_method() -> Result<()> {
    let (g, folder) = (tensorweir::graph(), tempfile::tempdir().unwrap());
    in_script("records.py", "write_jpeg_files", folder.path());
    let file = g.placeholder::<Bytes>("file", []);
    let (pixels, session) = (image::decode_jpeg(file, Channels::Rgb), Session::new(&g)?);
    for path in (0..100).map(|index| folder.path().join(format!("{index}.jpg"))) {
        let ours = session.run(&[file.feed(Bytes::from(storage::read(&path)?))], pixels)?;
        assert!(ours == npy::read(path.with_extension("npy"))?, "{} differs", path.display());
    }
    Ok(())
}
