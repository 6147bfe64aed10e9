"""Keras's half of the test of layers. Usage: layers.py FUNCTION FOLDER."""

import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf


def train_alike(folder: Path) -> None:
    def load(name: str) -> np.ndarray:
        return np.load(folder / f"{name.replace('/', '.')}.npy")

    def check(theirs: np.ndarray, name: str) -> None:
        np.testing.assert_allclose(load(name).reshape(np.shape(theirs)), theirs, rtol=1e-3, atol=1e-5, err_msg=name)

    layers, ids = keras.layers, keras.Input((6,), dtype="int32")
    x = layers.Embedding(9, 8, name="embedding")(ids)
    x = layers.MultiHeadAttention(2, 3, name="multi_head_attention")(x, x)
    for layer in [
        layers.LayerNormalization(name="layer_norm"),
        layers.LSTM(4, return_sequences=True, name="lstm"),
        layers.Reshape((6, 4, 1)),
        layers.Conv2D(3, 2, activation="relu", name="conv2d"),
        layers.BatchNormalization(momentum=0.5, name="batch_norm"),
        layers.MaxPool2D(),
        layers.Flatten(),
        layers.Dense(1, name="dense"),
    ]:
        x = layer(x)
    model = keras.Model(ids, x)
    weights = {w.path.replace("lstm_cell/", "").replace("attention_output", "output"): w for w in model.weights}
    for name, weight in weights.items():
        weight.assign(load(f"first/{name}").reshape(weight.shape))

    loss, auc = keras.losses.BinaryCrossentropy(from_logits=True), keras.metrics.AUC(from_logits=True, name="auc")
    model.compile(keras.optimizers.SGD(0.05), loss, metrics=[auc])
    data = tf.data.Dataset.from_tensor_slices((load("x"), load("y"))).batch(8)
    for name, values in model.fit(data, epochs=2, validation_data=data, verbose=0).history.items():
        check(values[-1], name)
    for name, weight in weights.items():
        check(weight.numpy(), f"last/{name}")
    check(model.predict(load("x"), verbose=0), "predicted")
    exported = tf.saved_model.load(str(folder / "exported"))
    check(exported.signatures["serving_default"](inputs=tf.constant(load("x")))["outputs"], "predicted")


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]))
