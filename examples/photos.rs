//! From folders of labelled photos to shards, and from those to training:
//! `cargo run --release --example photos -- PHOTOS SHARDS`, where `PHOTOS/<label>/*.jpg` are the photos.
//!
//! `weir records pack` writes the same features, and copes with more kinds of photo.

use std::time::Instant;

use tensorweir::data::{AUTOTUNE, MapOptions, ReadOptions};
use tensorweir::image::{self, Channels};
use tensorweir::io::{self, Compression, Example, FeatureSpec, ShardedWriter, storage};
use tensorweir::nn::Padding;
use tensorweir::prelude::*;
use tensorweir::{Bytes, Code, Result};

const SIDE: i32 = 96;
const EPOCHS: i64 = 5;

/// Returns the number of labels.
fn pack(photos: &str, shards: &str) -> Result<usize> {
    let (mut paths, mut labels) = (Vec::new(), Vec::new());
    let mut folders = storage::list(photos)?;
    folders.retain(|entry| entry.is_folder());
    for (label, folder) in (0_i64..).zip(&folders) {
        let found = storage::glob(format!("{photos}/{}/*.jpg", folder.name().display()))?;
        paths.extend(found.iter().map(|path| Bytes::from(path.display().to_string())));
        labels.resize(paths.len(), label);
    }

    let (g, count) = (tensorweir::graph(), paths.len());
    let labelled = Dataset::from_tensor_slices(&g, (g.constant(paths), g.constant(labels))).shuffle(count.max(1));
    let small = labelled.map_with(MapOptions::parallel(AUTOTUNE), |(path, label)| {
        let pixels = image::resize(image::decode_jpeg(io::read_file(path), Channels::Rgb), [SIDE, SIDE]);
        (image::encode_jpeg(ops::cast(pixels, DType::U8), 90), label)
    });
    let mut writer = ShardedWriter::create(format!("{shards}/photos"), 8, Compression::None)?;
    for photo in Session::new(&g)?.run(&[], small)? {
        let (jpeg, label) = photo?;
        writer.write(
            &Example::new().with("image", jpeg.scalar::<Bytes>()?).with("label", label.scalar::<i64>()?).encode(),
        )?;
    }
    println!("packed {count} photos into {} shards", writer.finish()?.len());
    Ok(folders.len())
}

fn decode(record: Output<'_>) -> (Output<'_>, Output<'_>) {
    let spec = [("image", FeatureSpec::fixed_len::<Bytes>([])), ("label", FeatureSpec::fixed_len::<i64>([]))];
    let features = io::parse_single_example(record, &spec);
    let pixels = ops::reshape(image::decode_jpeg(features.dense("image"), Channels::Rgb), [SIDE, SIDE, 3]);
    (ops::cast(pixels, DType::F32) / 127.5 - 1.0, features.dense("label"))
}

fn train(shards: &str, classes: usize) -> Result<()> {
    let g = tensorweir::graph();
    let iterator = Dataset::list_files(&g, format!("{shards}/photos-*.tfrecord"))
        .shuffle(8)
        .read_tf_records(ReadOptions::new().parallel_reads(4))
        .shuffle(1000)
        .repeat(EPOCHS)
        .map_with(MapOptions::parallel(AUTOTUNE), decode)
        .batch(32)
        .prefetch(AUTOTUNE)
        .iterator();
    let (images, labels) = iterator.get_next();

    let weights = |name: &str, shape: &[usize]| g.get_variable::<f32>(name, shape, Initializer::glorot_normal());
    let features = [[3, 16], [16, 32], [32, 64]].into_iter().fold(images, |x, [from, to]| {
        nn::relu(nn::conv2d(x, weights(&format!("filter_{to}"), &[3, 3, from, to]), 2, Padding::Same))
    });
    let logits = ops::matmul(ops::reduce_mean(features, [1, 2]), weights("dense", &[64, classes]));
    let loss = ops::mean(nn::sparse_softmax_cross_entropy(logits, labels));
    let step = train::Adam::new(0.003).minimize(loss)?;

    let session = Session::new(&g)?;
    session.run(&[], (g.initializer(), iterator.initializer()))?;
    let (began, mut seen) = (Instant::now(), 0);
    for batch in 1.. {
        let (loss, labels, ()) = match session.run(&[], (loss, labels, step)) {
            Err(error) if error.code() == Code::OutOfRange => break,
            outcome => outcome?,
        };
        seen += labels.len();
        if batch % 50 == 0 {
            println!("batch {batch}: loss {loss:.3}");
        }
    }
    println!("{:.0} images per second", seen as f64 / began.elapsed().as_secs_f64());
    println!("{}", session.run(&[], iterator.statistics())?);
    Ok(())
}

fn main() -> Result<()> {
    let [_, photos, shards] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err(tensorweir::Error::new(Code::InvalidArgument, "give a folder of photos, and one for the shards"));
    };
    storage::create_folder(shards)?;
    train(shards, pack(photos, shards)?)
}
