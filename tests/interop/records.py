"""TensorFlow's half of the tests in records.rs. Usage: records.py FUNCTION FOLDER."""

import sys
from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import Image


def parse_and_rewrite_shards(folder: Path) -> None:
    spec = {
        "id": tf.io.FixedLenFeature([], tf.int64),
        "name": tf.io.FixedLenFeature([], tf.string),
        "scores": tf.io.FixedLenSequenceFeature([], tf.float32, allow_missing=True),
    }
    for compression in ("", "GZIP", "ZLIB"):
        files = [str(folder / f"part{compression}-{index:05}-of-00003.tfrecord") for index in range(3)]
        records = list(tf.data.TFRecordDataset(files, compression, num_parallel_reads=3).as_numpy_iterator())
        parsed = {name: value.numpy() for name, value in tf.io.parse_example(records, spec).items()}
        assert parsed["id"].tolist() == [-1 << index for index in range(20)]
        assert [name.decode() for name in parsed["name"]] == [f"é{index}" for index in range(20)]
        assert parsed["scores"].sum(1).tolist() == [index / 4 * (index % 3) for index in range(20)]
    with tf.io.TFRecordWriter(str(folder / "theirs")) as writer:
        for record in records:
            writer.write(tf.train.Example.FromString(record).SerializeToString())
    for name in ("id", "scores"):
        np.save(folder / f"{name}.npy", parsed[name])


def write_jpeg_files(folder: Path) -> None:
    rng = np.random.default_rng(1)
    for index in range(100):
        height, width, grain = rng.integers(1, 90), rng.integers(5, 300), rng.integers(1, 9)
        noise = rng.integers(0, 256, (height // grain + 1, width // grain + 1, 3), np.uint8)
        picture = Image.fromarray(noise).resize((width, height)).convert("RGB" if index % 5 else "L")
        path = folder / f"{index}.jpg"
        options = {"subsampling": index % 3, "optimize": index % 2, "restart_marker_blocks": index % 7}
        picture.save(path, quality=int(rng.integers(5, 101)), **options)
        np.save(path.with_suffix(".npy"), tf.io.decode_jpeg(path.read_bytes(), 3, dct_method="INTEGER_ACCURATE"))


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]))
