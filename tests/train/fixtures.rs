//! What each release has written still opens. To add a release's files, set `WEIR_NEW_FIXTURES` to a new folder in
//! `tests/fixtures`. Those that are there never change.

#[path = "../fixtures/samples.rs"]
mod samples;

use std::path::Path;

use tensorweir::io::{Example, RecordReader, npy, storage};
use tensorweir::model::{LoadOptions, Model};
use tensorweir::prelude::*;
use tensorweir::summary::EventReader;
use tensorweir::{Bytes, Result};

fn open_models(folder: &Path) -> Result<()> {
    let inputs = [("x", Tensor::from([[1f32, 10.0]])), ("word", "two".into())];
    let expected = Tensor::from([[130f32]]);
    assert_eq!(Model::load(folder.join("saved_model"))?.call("serving_default", inputs.clone())?.get("y")?, expected);
    let restored = LoadOptions::new().checkpoint(folder.join("training"));
    for (file, options) in
        [("frozen.pb", LoadOptions::new()), ("frozen.pbtxt", LoadOptions::new()), ("training/model-7.meta", restored)]
    {
        let feeds = inputs.clone().map(|(name, value)| Feed::named(name, value));
        assert_eq!(Model::load_with(folder.join(file), &options)?.session().run(&feeds, "y")?, expected, "{file}");
    }
    Ok(())
}

/// The rest of the epoch has exactly the elements that had not been taken.
fn open_position(folder: &Path) -> Result<()> {
    let (g, reader) = (tensorweir::graph(), train::load_checkpoint(folder)?);
    assert_eq!(reader.tensor("label")?, ["in", "mid-epoch"].into());
    let ((start, next), mut seen) = (samples::pipeline(&g), reader.tensor("first")?.to_vec::<i64>()?);
    let (saver, session) = (train::Saver::new(&g)?, Session::new(&g)?);
    session.run(&[], start)?;
    saver.restore(&session, folder)?;
    while let Ok(batch) = session.run(&[], next) {
        seen.extend(batch.to_vec::<i64>()?);
    }
    seen.sort_unstable();
    assert_eq!(seen, [0, 10, 20, 30, 40, 50, 60, 70]);
    Ok(())
}

fn open_data(folder: &Path) -> Result<()> {
    for name in ["plain", "gzip", "zlib"] {
        let path = folder.join(format!("{name}.tfrecord"));
        let records =
            RecordReader::open_with(&path, RecordReader::detect_compression(&path)?)?.collect::<Result<Vec<_>>>()?;
        assert_eq!((Example::decode(records[0].clone())?, &records[1..]), (samples::example(), &[Bytes::new()][..]));
    }
    let events = EventReader::open(folder.join("events.out.tfevents"))?.collect::<Result<Vec<_>>>()?;
    let tagged = Vec::from_iter(events.iter().filter_map(|event| Some((event.step(), event.tag()?, event.scalar()))));
    assert_eq!(tagged, [(1, "loss", Some(0.25)), (2, "weights", None), (3, "notes", None), (4, "tone", None)]);
    let matrices =
        [npy::read(folder.join("matrix.npy"))?, Tensor::from_proto_bytes(storage::read(folder.join("matrix.pb"))?)?];
    assert_eq!(matrices, [(); 2].map(|()| [[1_i16, 2], [3, 4]].into()));
    Ok(())
}

#[test]
fn the_files_of_every_release_and_of_this_code_open_whole() -> Result<()> {
    let (kept, fresh) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures"), tempfile::tempdir().unwrap());
    if let Some(name) = std::env::var_os("WEIR_NEW_FIXTURES") {
        std::fs::create_dir(kept.join(&name)).unwrap();
        samples::write_all(&kept.join(name))?;
    }
    samples::write_all(fresh.path())?;
    let releases = Vec::from_iter(storage::glob(kept.join("*"))?.into_iter().filter(|path| path.is_dir()));
    assert!(!releases.is_empty());
    for folder in releases.iter().map(AsRef::as_ref).chain([fresh.path()]) {
        open_models(folder)?;
        open_position(&folder.join("position"))?;
        open_data(folder)?;
    }
    Ok(())
}
