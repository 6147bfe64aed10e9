//! Sound inputs for each target, from which fuzzing starts.

use std::io::Write;
use std::path::Path;
use std::sync::LazyLock;

use tensorweir::io::storage;
use tensorweir::prelude::*;
use tensorweir::{Bytes, Result, image};

use super::{CHECKPOINT, META_GRAPH, NEXT_FILE, SAVED_MODEL, rpc, samples};

const IDX: &[u8] = b"\0\0\x0b\x02\0\0\0\x02\0\0\0\x02\0\x01\x01\0\xff\xfe\0\0";
const GIF: &[u8] = b"GIF89a\x01\0\x01\0\x80\0\0\x10\x20\x30\0\0\0,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;";

fn images() -> Result<Vec<Vec<u8>>> {
    let g = tensorweir::graph();
    let pixels = g.constant(Tensor::from_vec([9, 17, 3], (0..459_u32).map(|n| (n * n) as u8).collect())?);
    let files = Session::new(&g)?.run(&[], [image::encode_png(pixels), image::encode_jpeg(pixels, 80)])?;
    files.iter().map(|file| Ok(file.scalar::<Bytes>()?.to_vec())).chain([Ok(GIF.to_vec())]).collect()
}

fn training_graph() -> Result<Vec<u8>> {
    let g = tensorweir::graph();
    let (x, filter) =
        (g.placeholder::<f32>("x", [1, 4, 4, 1]), g.variable("filter", Tensor::full([3, 3, 1, 2], 0.5f32)));
    let loss = ops::mean(nn::relu(nn::conv2d(x, filter, [1, 1], nn::Padding::Same)));
    train::Adam::new(0.1).minimize(g.device("/cpu:1", || ops::cond(ops::less(loss, 1), || loss, || -loss)))?;
    Dataset::range(&g, 0..9).map(|n| n * n).batch(2).reduce(g.constant(0_i64), |sum, batch| sum + ops::sum(batch));
    g.initializer();
    Ok(g.to_graph_def()?.to_bytes())
}

pub fn seeds(target: &str) -> Result<Vec<Vec<u8>>> {
    static SAMPLES: LazyLock<&Path> = LazyLock::new(|| {
        storage::register_file_system("samples", storage::MemoryFileSystem::new()).unwrap();
        let folder = Path::new("samples://files");
        samples::write_all(folder).map(|()| folder).unwrap()
    });
    let each = |names: &[&str]| names.iter().map(|name| storage::read(SAMPLES.join(name))).collect::<Result<Vec<_>>>();
    let together = |folder: &str, names: &[&str]| {
        let files = names.iter().map(|name| storage::read(SAMPLES.join(folder).join(name)));
        Ok(vec![files.collect::<Result<Vec<_>>>()?.join(NEXT_FILE)])
    };
    let texts = |texts: &[&str]| Ok(texts.iter().map(|text| text.as_bytes().to_vec()).collect());
    match target {
        "graph_binary" | "execution" => Ok([each(&["frozen.pb"])?, vec![training_graph()?]].concat()),
        "graph_text" => each(&["frozen.pbtxt"]),
        "meta_graph" => together("training", META_GRAPH),
        "saved_model" => together("saved_model", SAVED_MODEL),
        "checkpoint" => together("position", CHECKPOINT),
        "records" => each(&["events.out.tfevents", "plain.tfrecord", "gzip.tfrecord", "zlib.tfrecord"]),
        "example" => Ok(vec![samples::example().encode()]),
        "npy" => each(&["matrix.npy"]),
        "idx" => {
            let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
            Ok(vec![IDX.to_vec(), packed.write_all(IDX).and_then(|()| packed.finish()).unwrap()])
        }
        "image" => images(),
        "device" => texts(&["/job:ps/replica:0/task:12/device:CPU:0", "/gpu:1", "/job:*/task:*/device:TPU:*"]),
        "cluster" => texts(&[
            r#"{"ps": ["a:1"], "worker": {"3": "[::1]:2"}}"#,
            r#"{"cluster": {"chief": ["a:1"]}, "task": {"type": "chief", "index": 0}}"#,
        ]),
        _ => rpc::conversations(),
    }
}
