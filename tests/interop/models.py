"""TensorFlow's half of the tests of stored models. Usage: models.py FUNCTION FOLDER."""

import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers

tf1 = tf.compat.v1


def export_keras_models(folder: Path) -> None:
    """Each model with an input, its output, and the gradient of the output's mean square for each trainable weight."""
    keras.utils.set_random_seed(1)
    convolution = [layers.Conv2D(4, 3, name="conv"), layers.BatchNormalization(name="norm"), layers.ReLU()]
    stacks = {
        "convnet": ((8, 8, 2), [*convolution, layers.MaxPool2D(), layers.Flatten(), layers.Dropout(0.5)]),
        "lstm": ((5, 3), [layers.LSTM(4, name="lstm")]),
    }
    for name, (shape, stack) in stacks.items():
        model = keras.Sequential([keras.Input(shape, name="x"), *stack, layers.Dense(2, name="head")], name=name)
        model.export(folder / name, verbose=False)
        x = np.random.default_rng(2).normal(size=(6, *shape)).astype(np.float32)
        with tf.GradientTape() as tape:
            y = model(x)
            loss = tf.reduce_mean(tf.square(y))
        expected = folder / f"{name}_expected"
        expected.mkdir()
        np.save(expected / "x.npy", x)
        np.save(expected / "y.npy", y)
        for index, gradient in enumerate(tape.gradient(loss, model.trainable_weights)):
            np.save(expected / f"gradient_{index}.npy", gradient)


def load_our_files(folder: Path) -> None:
    """Each file gives what `y.npy` beside it holds."""

    def check(actual: np.ndarray, name: str) -> None:
        np.testing.assert_allclose(actual, np.load(folder / f"{name}_expected/y.npy"), rtol=1e-4, atol=1e-5)

    words = np.array([b"dog", b"bird", b"cat"], object)
    inputs = {name: np.load(folder / f"{name}_expected/x.npy") for name in ("convnet", "lstm")} | {"words": words}
    for name, x in inputs.items():
        path = str(folder / f"{name}_exported")
        loaded = tf.saved_model.load(path)
        assert loaded.variables
        [y] = loaded.signatures["serving_default"](x=tf.constant(x)).values()
        check(y, name)
        with tf1.Session(graph=tf.Graph()) as session:
            signature = tf1.saved_model.load(session, ["serve"], path).signature_def["serving_default"]
            [output], feeds = signature.outputs.values(), {signature.inputs["x"].name: x}
            check(session.run(output.name, feeds), name)
        with tf1.Session(graph=tf.Graph()) as session:
            tf.import_graph_def(tf1.GraphDef.FromString((folder / f"{name}_frozen.pb").read_bytes()), name="")
            check(session.run(output.name, feeds), name)
            check(session.run(output.name, feeds), name)

    with tf1.Session(graph=tf.Graph()) as session:
        prefix = tf.train.latest_checkpoint(folder / "training")
        saver = tf1.train.import_meta_graph(f"{prefix}.meta")
        saver.restore(session, prefix)
        session.run(tf1.tables_initializer())
        check(session.run("y:0", {"x:0": words}), "words")
        assert [variable.name for variable in tf1.trainable_variables()] == ["embedding:0"]
        session.run(tf1.get_collection("train_op"), {"x:0": words})
        saver.save(session, str(folder / "training/theirs"))
        np.save(folder / "training/y.npy", session.run("y:0", {"x:0": words}))


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]))
