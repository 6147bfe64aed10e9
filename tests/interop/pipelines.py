"""TensorFlow's side of pipelines.rs."""

import sys
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf


def run_our_pipeline(folder: Path) -> None:
    with tf.Graph().as_default(), tf.Session() as session:
        tf.import_graph_def(tf.GraphDef.FromString((folder / "graph.pb").read_bytes()), name="")
        session.run((folder / "initializer.txt").read_text())
        for step in range(10):
            np.testing.assert_array_equal(session.run("both:0"), np.load(folder / f"{step}.npy"))
        np.testing.assert_raises(tf.errors.OutOfRangeError, session.run, "both:0")


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]))
