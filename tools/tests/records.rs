//! `weir records`, as a user calls it.

use std::fs;
use std::path::Path;
use std::process::Command;

use jpeg_encoder::{ColorType, Encoder};
use serde_json::{Value, json};
use tensorweir::image::{self, Channels};
use tensorweir::io::{Compression, Example, Feature, RecordReader, ShardedWriter};
use tensorweir::prelude::*;
use tensorweir::{Bytes, Code, Result};

const RED: [u8; 3] = [255, 0, 0];
const WHITE: [u8; 3] = [255; 3];

/// The exit status, the output and the errors.
fn records(folder: &Path, line: &str) -> (i32, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_weir"));
    let output = command.arg("records").args(line.split(' ')).current_dir(folder).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

fn put(folder: &Path, path: impl AsRef<Path>, contents: impl AsRef<[u8]>) {
    let path = folder.join("photos").join(path);
    fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, contents)).unwrap();
}

/// 96 by 72 pixels, with `corner` in the top left quarter.
fn picture(corner: &[u8], rest: &[u8]) -> Vec<u8> {
    (0..96 * 72).flat_map(|index| if index % 96 < 48 && index / 96 < 36 { corner } else { rest }).copied().collect()
}

fn jpeg(pixels: &[u8], color: ColorType, adjust: impl FnOnce(&mut Encoder<&mut Vec<u8>>)) -> Vec<u8> {
    let mut file = Vec::new();
    let mut encoder = Encoder::new(&mut file, 95);
    adjust(&mut encoder);
    encoder.encode(pixels, 96, 72, color).unwrap();
    file
}

fn plain() -> Vec<u8> {
    jpeg(&picture(&RED, &WHITE), ColorType::Rgb, |_| ())
}

fn png(pixels: &[u8], color: png::ColorType, depth: png::BitDepth) -> Vec<u8> {
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, 96, 72);
    encoder.set_color(color);
    encoder.set_depth(depth);
    if color == png::ColorType::Indexed {
        encoder.set_palette([RED, WHITE].concat());
    }
    encoder.write_header().and_then(|mut writer| writer.write_image_data(pixels)).unwrap();
    file
}

fn examples(folder: &Path, shards: usize) -> Vec<Vec<Example>> {
    let open = |index| RecordReader::open(folder.join(format!("train-{index:05}-of-{shards:05}.tfrecord"))).unwrap();
    (0..shards).map(|index| open(index).map(|record| Example::decode(record.unwrap()).unwrap()).collect()).collect()
}

fn text(example: &Example, name: &str) -> Bytes {
    let Some(Feature::Bytes(values)) = example.get(name) else { panic!("no {name} in {example}") };
    values[0].clone()
}

/// The middle of each quarter of a stored image of 16 by 16 pixels, row by row.
fn quarters(example: &Example) -> Result<[[u8; 3]; 4]> {
    let g = tensorweir::graph();
    let pixels =
        Session::new(&g)?.run(&[], image::decode_jpeg(g.constant(text(example, "image")), Channels::AsStored))?;
    assert_eq!(*pixels.shape(), [16, 16, 3]);
    let pixels = pixels.as_slice::<u8>()?.as_chunks().0;
    Ok([(3, 3), (3, 12), (12, 3), (12, 12)].map(|(row, column)| pixels[16 * row + column]))
}

#[test]
fn photos_of_every_kind_come_out_upright_and_in_colour() -> Result<()> {
    use png::BitDepth::{Eight, Sixteen};
    let (folder, inks) = (tempfile::tempdir().unwrap(), picture(&[0, 255, 255, 0], &[0; 4]));
    let (folder, corner) =
        (folder.path(), |at: usize, color| std::array::from_fn(|i| if i == at { color } else { WHITE }));
    let stripes: Vec<u8> = (0..96 * 72).map(|index| (index % 2 * 255) as u8).collect();
    let mut photos: Vec<(String, _, [[u8; 3]; 4])> = [
        ("crème brûlée/Été 1.JPG", plain()),
        ("a/deep/no extension", jpeg(&picture(&RED, &WHITE), ColorType::Rgb, |file| file.set_progressive(true))),
        ("a/cmyk.jpeg", jpeg(&inks, ColorType::Cmyk, |_| ())),
        ("a/ycck.jpg", jpeg(&inks, ColorType::CmykAsYcck, |_| ())),
        ("a/alpha.jpg", png(&picture(&[255, 0, 0, 255], &[0; 4]), png::ColorType::Rgba, Eight)),
        ("a/deep.png", png(&picture(&[255, 255, 0, 0, 0, 0], &[255; 6]), png::ColorType::Rgb, Sixteen)),
        ("a/palette.PNG", png(&picture(&[0], &[1]), png::ColorType::Indexed, Eight)),
    ]
    .map(|(name, file)| (name.into(), file, corner(0, RED)))
    .into();
    photos.push(("a/gray.jpg".into(), jpeg(&picture(&[0], &[255]), ColorType::Luma, |_| ()), corner(0, [0; 3])));
    photos.push(("a/stripes.png".into(), png(&stripes, png::ColorType::Grayscale, Eight), [[128; 3]; 4]));
    for (orientation, at) in (1..=8).zip([0, 1, 3, 2, 0, 1, 3, 2]) {
        let exif = [&b"Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0"[..], &[orientation, 0, 0]].concat();
        let file = jpeg(&picture(&RED, &WHITE), ColorType::Rgb, |file| file.add_app_segment(1, exif).unwrap());
        photos.push((format!("a/turned {orientation}.jpg"), file, corner(at, RED)));
    }
    photos.iter().for_each(|(name, file, _)| put(folder, name, file));
    for stray in [".DS_Store", "a/._x.jpg", "a/Thumbs.db", "__MACOSX/a/x.jpg", "a/notes.txt", "empty/.keep"] {
        put(folder, stray, "stray");
    }
    let (status, output, errors) = records(folder, "pack photos --shards 3 --size 16 --out out");
    assert_eq!((status, output.as_str()), (0, "packed 17 photos of 2 classes into 3 shards in out\n"), "{errors}");
    assert!(errors.lines().count() == 1 && errors.contains("notes.txt"), "{errors}");
    assert_eq!(fs::read_to_string(folder.join("out/labels.txt")).unwrap(), "a\ncrème brûlée\n");
    let examples = examples(&folder.join("out"), 3).concat();
    for (name, _, expected) in &photos {
        let example = examples.iter().find(|example| text(example, "path") == *name).unwrap();
        let (class, actual) = (name.split('/').next().unwrap(), quarters(example)?);
        assert!(text(example, "label_name") == class && example.get("label") == Some(&i64::from(class != "a").into()));
        let mut pairs = actual.as_flattened().iter().zip(expected.as_flattened());
        assert!(pairs.all(|(a, b)| a.abs_diff(*b) < 24), "{name} came out as {actual:?}");
    }
    Ok(())
}

#[cfg(target_os = "linux")]
#[test]
fn odd_names_and_circular_links_do_no_harm() {
    use std::os::unix::ffi::OsStrExt;
    let folder = tempfile::tempdir().unwrap();
    put(folder.path(), std::ffi::OsStr::from_bytes(b"caf\xe9/\xff.jpg"), plain());
    put(folder.path(), "b/1.jpg", plain());
    std::os::unix::fs::symlink("..", folder.path().join("photos/b/up")).unwrap();
    assert_eq!(records(folder.path(), "pack photos --shards 1 --size 8 --out out").0, 0);
    let mut paths: Vec<_> =
        examples(&folder.path().join("out"), 1)[0].iter().map(|example| text(example, "path")).collect();
    paths.sort();
    assert_eq!(paths, [&b"b/1.jpg"[..], b"caf\xe9/\xff.jpg"]);
}

#[test]
fn the_seed_alone_decides_how_classes_are_mixed() {
    let (folder, file) = (tempfile::tempdir().unwrap(), plain());
    (0..40).for_each(|index| put(folder.path(), format!("{}/{index}.jpg", index / 20), &file));
    let pack = |flags: &str| {
        assert_eq!(records(folder.path(), &format!("pack photos --shards 3 --size 8 --out out{flags}")).0, 0);
        examples(&folder.path().join("out"), 3)
    };
    let shards = pack("");
    assert!(shards == pack("") && shards != pack(" --seed 1"));
    assert_eq!(shards.iter().map(Vec::len).collect::<Vec<_>>(), [14, 13, 13]);
    assert!(shards.iter().all(|shard| shard.chunk_by(|a, b| a.get("label") == b.get("label")).count() > 2));
    assert!(records(folder.path(), "pack photos --shards 2 --out out").2.contains("already holds"));
}

#[test]
fn broken_photos_are_named_and_skipped_only_on_request() {
    let (folder, file) = (tempfile::tempdir().unwrap(), plain());
    put(folder.path(), "a/good.jpg", &file);
    put(folder.path(), "a/cut.jpg", &file[..file.len() - 100]);
    let (status, _, errors) = records(folder.path(), "pack photos --size 8 --out out");
    assert!(status == 1 && errors.contains("cut.jpg") && errors.contains("--skip-broken"), "{errors}");
    assert!(!folder.path().join("out").exists());
    put(folder.path(), "a/phone.jpg", b"\0\0\0\x18ftypheic");
    let (status, output, errors) = records(folder.path(), "pack photos --size 8 --out out --skip-broken");
    assert!(status == 0 && output.contains("1 photo of") && output.contains("skipped 2"), "{output}");
    assert!(errors.contains("cut.jpg") && errors.contains("phone.jpg: the file is HEIC"), "{errors}");
    assert!(records(folder.path(), "pack photos/a --out other").2.contains("each class needs a subfolder"));
}

#[test]
fn shards_appear_together_or_not_at_all() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let start = |record: &[u8]| {
        let mut writer = ShardedWriter::create(folder.path().join("part"), 3, Compression::None)?;
        writer.write(record).and_then(|()| writer.close_shard(0)).map(|()| writer)
    };
    let (paths, mut abandoned) = (start(b"old")?.finish()?, start(b"new")?);
    assert_eq!(abandoned.write_to(0, b"late").unwrap_err().code(), Code::FailedPrecondition);
    assert_eq!(abandoned.write_to(3, b"astray").unwrap_err().code(), Code::InvalidArgument);
    drop(abandoned);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 3);
    assert_eq!(RecordReader::open(&paths[0])?.collect::<Result<Vec<_>>>()?, ["old"]);
    Ok(())
}

#[test]
fn show_prints_features_and_finds_damage() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let example =
        Example::new().with("n", [1, 2]).with("s", "\u{1b}\"").with("x", [0.1, f32::NAN]).with("z", vec![0xffu8]);
    for (name, compression) in [("zlib", Compression::Zlib), ("gzip", Compression::Gzip), ("plain", Compression::None)]
    {
        let mut writer = ShardedWriter::create(folder.path().join(name), 1, compression)?;
        [&example.encode()[..], b"a line\n", b"last"].into_iter().try_for_each(|record| writer.write(record))?;
        fs::rename(&writer.finish()?[0], folder.path().join(name)).unwrap();
    }
    let (status, output, _) = records(folder.path(), "show zlib gzip plain -n 2");
    let lines =
        ["zlib: 3 records, ZLIB", "gzip: 3 records, GZIP", "n: int64[2] 1, 2", r#""\u{1b}\"""#, "total: 9 records"];
    assert!(status == 0 && lines.iter().all(|line| output.contains(line)), "{output}");
    assert!(output.contains(r"record 1: 7 bytes, not an Example: a line\n"), "{output}");

    let whole = fs::read(folder.path().join("plain")).unwrap();
    fs::write(folder.path().join("cut"), &whole[..whole.len() - 1]).unwrap();
    assert!(records(folder.path(), "show cut").2.contains("record 2 is the first damaged one"));
    let (status, output, _) = records(folder.path(), "show cut --json");
    let report: Value = serde_json::from_str(&output).unwrap();
    assert_eq!((status, &report["count"], &report["error"]["offset"]), (1, &json!(2), &json!(whole.len() - 20)));
    let features = &report["records"][0]["features"];
    assert_eq!((&features["x"], &features["z"]), (&json!({"float": [0.1, "NaN"]}), &json!({"bytes": [{"size": 1}]})));
    Ok(())
}
