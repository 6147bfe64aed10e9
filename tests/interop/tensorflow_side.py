"""TensorFlow's half of the interop tests. Usage: tensorflow_side.py FUNCTION FOLDER."""

import json
import sys
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf
from google.protobuf import text_format
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorflow.python.framework import op_def_registry, ops

tf.disable_eager_execution()


def declaration(arg):
    dtype = arg.type_attr or arg.type_list_attr or tf.as_dtype(arg.type).name
    text = f"{arg.number_attr} * {dtype}" if arg.number_attr else dtype
    return f"Ref({text})" if arg.is_ref else text


def is_same_default(ours, attr):
    kind = attr.default_value.WhichOneof("value")
    value = getattr(attr.default_value, kind) if kind else None
    if kind == "f":
        return np.float32(ours) == np.float32(value)
    expected = {
        None: lambda: "",
        "i": lambda: str(value),
        "b": lambda: str(value).lower(),
        "s": lambda: json.dumps(value.decode()),
        "type": lambda: tf.as_dtype(value).name,
        "shape": lambda: "[..]" if value.unknown_rank else str([dim.size for dim in value.dim]),
        "list": lambda: str(list(value.i)),
        "tensor": lambda: f"{tf.as_dtype(value.dtype).name}{[dim.size for dim in value.tensor_shape.dim]}",
    }
    return ours == expected[kind]()


def has_gradient(name):
    # Graphs in this form run here, with the gradients that they contain, but cannot be differentiated anew.
    if name.removeprefix("Ref") in {"Switch", "Merge", "Enter", "Exit", "NextIteration", "LoopCond"}:
        return False
    # TensorFlow registers a function for these, which then gives no gradient.
    if name in {"ArgMax", "ArgMin", "Ceil", "Floor", "FloorDiv", "Rint", "Round", "TruncateDiv"}:
        return False
    return name in ops.gradient_registry.list() and ops.gradient_registry.lookup(name) is not None


def compare_op_declarations(folder):
    faults = []
    for line in (folder / "ops.tsv").read_text().splitlines():
        name, inputs, outputs, gradient, *attrs = line.split("\t")
        if name.startswith("Weir"):
            continue
        theirs = op_def_registry.get(name)
        for ours, args in [(inputs, theirs.input_arg), (outputs, theirs.output_arg)]:
            if [arg.split(": ")[1] for arg in ours.split(";") if arg] != [declaration(arg) for arg in args]:
                faults.append(f"{name}: {ours} is not {[declaration(arg) for arg in args]}")
        # The nodes of a function refer to each other's outputs by name.
        names = [arg.name for arg in theirs.output_arg]
        if [arg.split(": ")[0] for arg in outputs.split(";") if arg] != names:
            faults.append(f"{name}: the outputs {outputs} are not named {names}")
        defaults = dict(attr.split("=", 1) for attr in attrs)
        if defaults.keys() != {attr.name for attr in theirs.attr}:
            faults.append(f"{name}: attributes {sorted(defaults)} are not {sorted(a.name for a in theirs.attr)}")
            continue
        for attr in theirs.attr:
            # A default where TensorFlow has none only makes us accept more.
            if attr.HasField("default_value") and not is_same_default(defaults[attr.name], attr):
                faults.append(f"{name}: the default of {attr.name} is not {defaults[attr.name]}")
        if has_gradient(name) and gradient != "true":
            faults.append(f"{name} has no gradient")
    assert not faults, "\n".join(faults)


def imported(path):
    graph = tf.Graph()
    with graph.as_default():
        tf.import_graph_def(tf.GraphDef.FromString(path.read_bytes()), name="")
    return tf.Session(graph=graph)


def read_our_files(folder):
    def check_logits(session):
        np.testing.assert_allclose(session.run("logits:0"), np.load(folder / "logits.npy"), atol=1e-4)

    trained = imported(folder / "graph.pb")
    trained.run("init")
    for _ in range(3):
        trained.run("train/count_step/AssignAddVariableOp")
    check_logits(trained)

    checkpoint = tf.train.latest_checkpoint(str(folder))
    assert tf.train.load_variable(checkpoint, "global_step") == 3
    restored = imported(folder / "graph.pb")
    restored.run("save/group", {"save/prefix:0": checkpoint})
    check_logits(restored)
    check_logits(imported(folder / "frozen.pb"))

    events = EventAccumulator(str(folder)).Reload()
    assert [event.step for event in events.Scalars("loss_6")] == [0, 1, 2]
    assert events.Histograms("logits")[0].histogram_value.num == 7 * 6 * 3
    assert len(events.Graph().node) == len(trained.graph.get_operations())


def run_our_control_flow(folder):
    from_text = text_format.Parse((folder / "graph.pbtxt").read_text(), tf.GraphDef())
    (folder / "from_text.pb").write_bytes(from_text.SerializeToString())
    for name in ["graph.pb", "from_text.pb"]:
        session = imported(folder / name)
        session.run("init")
        np.testing.assert_allclose(session.run("all:0"), np.load(folder / "all.npy"), atol=1e-5)


def write_a_half_trained_model(folder):
    table = tf.Variable(tf.random.normal([9, 4], seed=1), name="table", use_resource=True)
    weights = tf.Variable(tf.random.normal([4, 2], seed=2), name="weights", use_resource=False)
    loss = tf.reduce_mean(tf.square(tf.gather(table, [1, 5, 1]) @ weights - 1), name="loss")
    train = tf.train.AdamOptimizer(0.05).minimize(loss, name="train")
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for step in range(6):
            if step == 3:
                tf.train.Saver(sharded=True).save(session, str(folder / "model.ckpt"))
            session.run(train)
        np.save(folder / "loss.npy", session.run(loss))
        (folder / "graph.pb").write_bytes(session.graph_def.SerializeToString())


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]))
