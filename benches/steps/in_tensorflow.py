"""Prints the median seconds of a graph's step in TensorFlow. Usage: in_tensorflow.py FOLDER PLAN_AS_JSON."""

import json
import statistics
import sys
import time
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf.config_pb2 import CallableOptions


def main(folder: Path, plan: dict) -> None:
    values = [np.load(folder / f"{position}.npy") for position in range(len(plan["feeds"]))]
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        tf.import_graph_def(tf.compat.v1.GraphDef.FromString((folder / "graph.pb").read_bytes()), name="")
        session.run(plan["initializer"])
        # No public call has less overhead.
        options = CallableOptions(feed=plan["feeds"], fetch=[plan["fetch"]], target=plan["targets"])
        step = session._make_callable_from_options(options)
        seconds = []
        for repeats in plan["rounds"]:
            start = time.perf_counter()
            for _ in range(repeats):
                step(*values)
            seconds.append((time.perf_counter() - start) / repeats)
    print(statistics.median(seconds[1:]))


if __name__ == "__main__":
    main(Path(sys.argv[1]), json.loads(sys.argv[2]))
