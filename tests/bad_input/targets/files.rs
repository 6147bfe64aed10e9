//! Targets for the files that hold data, and for names.

use std::path::Path;
use std::sync::LazyLock;

use tensorweir::distributed::{ClusterSpec, ClusterTask};
use tensorweir::image::{self, Channels};
use tensorweir::io::{self, Compression, Example, FeatureSpec, FileKind, RecordReader, storage};
use tensorweir::prelude::*;
use tensorweir::summary::EventReader;
use tensorweir::{Bytes, Callable, DeviceSpec, Result};

use super::{CHECKPOINT, samples, tolerate, write_parts};

pub fn checkpoint(bytes: &[u8], folder: &Path) -> Result<()> {
    write_parts(bytes, folder, CHECKPOINT)?;
    tolerate(train::latest_checkpoint(folder));
    let reader = train::load_checkpoint(folder.join("model"))?;
    tolerate(reader.variable_names());
    for name in reader.names() {
        if let Some(tensor) = tolerate(reader.tensor(name)) {
            assert_eq!((tensor.dtype(), tensor.shape()), (reader.dtype(name)?, &reader.shape(name)?));
            tolerate(reader.slice(name, &Vec::from_iter(tensor.shape().iter().map(|&size| size / 2..size))));
        }
    }
    let g = tensorweir::graph();
    let (start, next) = samples::pipeline(&g);
    let (saver, session) = (train::Saver::new(&g)?, Session::new(&g)?);
    session.run(&[], start)?;
    saver.restore(&session, folder.join("model"))?;
    (0..3).try_for_each(|_| session.run(&[], next).map(drop))
}

pub fn records(bytes: &[u8], folder: &Path) -> Result<()> {
    let path = folder.join("file");
    storage::write(&path, bytes)?;
    tolerate(FileKind::of(&path));
    for compression in [Compression::None, Compression::Gzip, Compression::Zlib] {
        RecordReader::open_with(&path, compression)?.for_each(|record| _ = tolerate(record));
    }
    EventReader::open(&path)?.try_for_each(|event| event?.value().map(drop))
}

type Parsers = LazyLock<Vec<Callable<Vec<Tensor>>>>;

fn parsers(build: impl Fn(Output<'_>) -> Vec<Vec<Output<'_>>>) -> Vec<Callable<Vec<Tensor>>> {
    let g = tensorweir::graph();
    let input = g.placeholder::<Bytes>("input", []);
    let (results, session) = (build(input), Session::new(&g).unwrap());
    results.into_iter().map(|fetches| session.prepare(&[input], fetches).unwrap()).collect()
}

fn parse_with(parsers: &Parsers, bytes: &[u8]) {
    parsers.iter().for_each(|parser| _ = tolerate(parser.call(&[Bytes::copy_from_slice(bytes).into()])));
}

pub fn example(bytes: &[u8], _: &Path) -> Result<()> {
    static PARSERS: Parsers = LazyLock::new(|| {
        parsers(|record| {
            let specs = [
                ("age", FeatureSpec::fixed_len::<i64>([]).default_value(-1)),
                ("scores", FeatureSpec::fixed_len_sequence::<f32>([2])),
                ("words", FeatureSpec::var_len::<Bytes>()),
                ("ids", FeatureSpec::ragged::<i64>()),
            ];
            let batch = ops::stack(&[record, record], 0);
            vec![
                vec![io::parse_single_example(record, &specs).dense("age")],
                vec![io::parse_example(batch, &specs).dense("scores")],
                vec![io::parse_sequence_example(batch, &specs[..1], &specs[1..]).dense("scores")],
            ]
        })
    });
    parse_with(&PARSERS, bytes);
    let example = Example::decode(Bytes::copy_from_slice(bytes))?;
    assert_eq!(Example::decode(example.encode()).unwrap().to_string(), example.to_string());
    Ok(())
}

pub fn image(bytes: &[u8], _: &Path) -> Result<()> {
    static PARSERS: Parsers = LazyLock::new(|| {
        parsers(|file| {
            let kinds = [(Channels::AsStored, DType::U16), (Channels::Gray, DType::U8), (Channels::Rgb, DType::F32)];
            kinds.into_iter().map(|(channels, dtype)| vec![image::decode_image(file, channels, dtype)]).collect()
        })
    });
    parse_with(&PARSERS, bytes);
    Ok(())
}

pub fn npy(bytes: &[u8], _: &Path) -> Result<()> {
    let tensor = io::npy::from_bytes(bytes)?;
    let again = io::npy::from_bytes(&io::npy::to_bytes(&tensor)?).unwrap();
    assert_eq!((again.shape(), again.as_bytes().ok()), (tensor.shape(), tensor.as_bytes().ok()));
    _ = tensor.to_string();
    Ok(())
}

pub fn idx(bytes: &[u8], _: &Path) -> Result<()> {
    io::idx::from_bytes(bytes).map(|tensor| drop(tensor.to_string()))
}

pub fn device(bytes: &[u8], _: &Path) -> Result<()> {
    let device: DeviceSpec = String::from_utf8_lossy(bytes).parse()?;
    assert_eq!(device.to_string().parse(), Ok(device.clone()));
    assert!(device.task_only().admits(&device));
    Ok(())
}

pub fn cluster(bytes: &[u8], _: &Path) -> Result<()> {
    let text = String::from_utf8_lossy(bytes);
    tolerate(ClusterTask::from_json(&text).map(|task| task.device()));
    let cluster = ClusterSpec::from_json(&text)?;
    assert_eq!(ClusterSpec::from_json(&cluster.to_json()), Ok(cluster));
    Ok(())
}
