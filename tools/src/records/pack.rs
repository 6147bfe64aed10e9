//! `weir records pack`: folders of labelled photos into shards.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use clap::value_parser;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use rand::SeedableRng;
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use tensorweir::custom::{ThreadPool, bail, ensure};
use tensorweir::io::{Compression, Example, ShardedWriter, storage};
use tensorweir::{Error, Result};

use super::convert::{Converter, Fit};
use super::counted;
use super::photos::{Collection, Photo};
use crate::signals::{INTERRUPTED, stop_on_signals};

/// How many finished records each thread may hold before they are written.
const PHOTOS_PER_THREAD: usize = 16;

/// Turn folders of labelled photos into shards of Examples
///
/// Each Example has `image` (a square RGB JPEG), `label`, `label_name` and `path`. Line N of labels.txt names label N,
/// counting from 0. The same photos and flags give the same files.
#[derive(clap::Args)]
pub struct Arguments {
    /// A folder with a subfolder of JPEG, PNG, GIF or BMP photos for each class
    image_dir: PathBuf,
    /// Where to write the shards and labels.txt
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// How many files to spread the photos over
    #[arg(long, value_name = "N", default_value_t = 16, value_parser = value_parser!(u32).range(1..100_000))]
    shards: u32,
    /// The height and width of the stored images
    #[arg(long, value_name = "PIXELS", default_value_t = 192, value_parser = value_parser!(u16).range(1..=8192))]
    size: u16,
    /// How a photo becomes square
    #[arg(long, value_enum, default_value_t = Fit::Crop)]
    fit: Fit,
    /// The JPEG quality of the stored images
    #[arg(long, default_value_t = 95, value_parser = value_parser!(u8).range(1..=100))]
    quality: u8,
    /// The start of each shard's file name
    #[arg(long, default_value = "train")]
    name: String,
    /// GZIP or ZLIB, which gain little on JPEG [default: none]
    #[arg(long, value_name = "TYPE", value_parser = |text: &str| text.to_uppercase().parse::<Compression>())]
    compression: Option<Compression>,
    /// Decides the order of the photos
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Name the photos that cannot be read and go on without them
    #[arg(long)]
    skip_broken: bool,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let mut collection = Collection::find(&arguments.image_dir)?;
    collection.photos.shuffle(&mut SmallRng::seed_from_u64(arguments.seed));
    if let [first, rest @ ..] = &collection.ignored[..] {
        let others =
            if rest.is_empty() { String::new() } else { format!(" and {}", counted(rest.len(), "other file")) };
        eprintln!("ignoring {}{others}: not a photo, or not in the folder of a class", first.display());
    }
    let (out, stop) = (&arguments.out, stop_on_signals()?);
    let is_new = !storage::is_folder(out)?;
    if !is_new {
        refuse_other_shards(arguments)?;
    }
    storage::create_folder(out)?;
    let packed = Packer::new(arguments, &collection, &stop).and_then(|packer| packer.pack());
    if is_new && packed.is_err() {
        let _ = storage::remove_folder(out);
    }
    if packed.is_err() && stop.load(Ordering::Relaxed) {
        eprintln!("stopped; nothing was written");
        return Ok(INTERRUPTED.into());
    }
    let (written, classes) = (packed?, counted(collection.classes.len(), "class"));
    let shards = counted(arguments.shards as usize, "shard");
    say!("packed {} of {classes} into {shards} in {}", counted(written, "photo"), out.display());
    if written < collection.photos.len() {
        say!("skipped {}", counted(collection.photos.len() - written, "broken photo"));
    }
    Ok(ExitCode::SUCCESS)
}

/// Shards of the same count are replaced. Others would stay, and a pattern would then find each photo twice.
fn refuse_other_shards(arguments: &Arguments) -> Result<()> {
    let (start, ending) = (format!("{}-00000-of-", arguments.name), format!("{:05}.tfrecord", arguments.shards));
    for entry in storage::list(&arguments.out)? {
        let name = entry.name().to_string_lossy();
        if name.strip_prefix(&start).is_some_and(|rest| rest.ends_with(".tfrecord") && rest != ending) {
            let remedy = "remove that set of shards, or choose another --out or --name";
            bail!(AlreadyExists, "{} already holds {name}; {remedy}", arguments.out.display());
        }
    }
    Ok(())
}

struct Packer<'a> {
    arguments: &'a Arguments,
    collection: &'a Collection,
    stop: &'a AtomicBool,
    converter: Converter,
    bar: ProgressBar,
}

impl<'a> Packer<'a> {
    fn new(arguments: &'a Arguments, collection: &'a Collection, stop: &'a AtomicBool) -> Result<Packer<'a>> {
        let style = ProgressStyle::with_template("[{bar:30}] {pos}/{len} photos, {eta} left");
        let bar = ProgressBar::new(collection.photos.len() as u64)
            .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("=> "))
            .with_finish(ProgressFinish::AndClear);
        let converter = Converter::new(arguments.size, arguments.fit, arguments.quality)?;
        Ok(Packer { arguments, collection, stop, converter, bar })
    }

    /// Returns how many photos were written.
    fn pack(&self) -> Result<usize> {
        let Arguments { out, name, compression, .. } = self.arguments;
        let (photos, shards) = (&self.collection.photos, self.arguments.shards as usize);
        let mut writer = ShardedWriter::create(out.join(name), shards, compression.unwrap_or_default())?;
        let rounds = photos.chunks(ThreadPool::global().threads() * PHOTOS_PER_THREAD);
        let (mut written, mut shard) = (0, 0);
        for (index, record) in rounds.flat_map(|round| self.records(round)).enumerate() {
            ensure!(!self.stop.load(Ordering::Relaxed), Cancelled, "stopped");
            while shard < index * shards / photos.len() {
                writer.close_shard(shard)?;
                shard += 1;
            }
            match record {
                Ok(record) => written += writer.write_to(shard, &record).map(|()| 1)?,
                Err(error) if self.arguments.skip_broken => {
                    self.bar.suspend(|| eprintln!("skipping {}", error.message()))
                }
                Err(error) => return Err(error.note("nothing was written; --skip-broken leaves such photos out")),
            }
        }
        ensure!(written > 0, InvalidArgument, "none of the photos could be read");
        writer.finish()?;
        storage::write_atomically(out.join("labels.txt"), |file| {
            self.collection.classes.iter().try_for_each(|class| writeln!(file, "{class}"))
        })?;
        Ok(written)
    }

    /// The records of some photos, made in parallel.
    fn records(&self, photos: &[Photo]) -> Vec<Result<Vec<u8>>> {
        let records: Vec<_> = photos.iter().map(|_| OnceLock::new()).collect();
        ThreadPool::global().for_each(photos.len(), &|index| {
            records[index].get_or_init(|| self.record(&photos[index]));
            self.bar.inc(1);
        });
        records.into_iter().filter_map(OnceLock::into_inner).collect()
    }

    fn record(&self, photo: &Photo) -> Result<Vec<u8>> {
        ensure!(!self.stop.load(Ordering::Relaxed), Cancelled, "stopped");
        let path = self.arguments.image_dir.join(&photo.path);
        // Which node of the converter's graph failed is of no use to the user.
        let blame = |error: Error| Error::new(error.code(), error.message()).context(path.display());
        let example = Example::new()
            .with("image", self.converter.convert(storage::read(&path)?.into()).map_err(blame)?)
            .with("label", photo.label as i64)
            .with("label_name", self.collection.classes[photo.label].as_str())
            .with("path", with_slashes(&photo.path));
        Ok(example.encode())
    }
}

fn with_slashes(path: &Path) -> Vec<u8> {
    path.iter().map(|part| part.as_encoded_bytes()).collect::<Vec<_>>().join(&b'/')
}
