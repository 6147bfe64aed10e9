"""TensorFlow's side of the checks on compressed record files."""

import sys
from pathlib import Path

import tensorflow as tf


def reverse_records(folder: Path) -> None:
    """Reads each `ours-<compression>` and writes its records in reverse to `theirs-<compression>`."""
    for compression in ["", "GZIP", "ZLIB"]:
        records = tf.data.TFRecordDataset(str(folder / f"ours-{compression}"), compression)
        with tf.io.TFRecordWriter(str(folder / f"theirs-{compression}"), compression) as writer:
            for record in reversed(list(records.as_numpy_iterator())):
                writer.write(record)


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]))
