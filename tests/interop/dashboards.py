"""TensorBoard's side of dashboards.rs: its plugins serve our logs, in this process and without a socket."""

import io
import json
import sys
import wave
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from PIL import Image
from tensorboard.backend import application
from tensorboard.backend.event_processing import data_provider, plugin_event_multiplexer
from tensorboard.default import get_plugins
from tensorboard.program import TensorBoard
from werkzeug.test import Client


class Board:
    def __init__(self, logs: Path) -> None:
        program = TensorBoard(get_plugins())
        program.configure(logdir=str(logs))
        events = plugin_event_multiplexer.EventMultiplexer().AddRunsFromDirectory(str(logs)).Reload()
        provider = data_provider.MultiplexerDataProvider(events, str(logs))
        self.client = Client(application.TensorBoardWSGIApp(program.flags, program.plugin_loaders, provider))

    def get(self, route: str, **query: str) -> Any:
        response = self.client.get(f"/data/plugin/{route}", query_string=query)
        assert response.status_code == 200, (route, response.data)
        return response

    def blob(self, route: str, entry: dict[str, Any]) -> io.BytesIO:
        return io.BytesIO(self.client.get(f"/data/plugin/{route}?{entry['query']}").data)

    def values(self, run: str) -> dict[str, Any]:
        """What the tabs show for the five tags that both tests log."""
        image = self.get("images/images", run=run, tag="image").json[0]
        clip = self.get("audio/audio", run=run, tag="audio").json[0]
        with wave.open(self.blob("audio/individualAudio", clip)) as sound:
            audio = sound.getframerate(), np.frombuffer(sound.readframes(-1), np.int16).tolist()
        return {
            "scalar": [row[1:] for row in self.get("scalars/scalars", run=run, tag="scalar").json],
            "histogram": self.get("histograms/histograms", run=run, tag="histogram").json[0][2],
            "image": np.asarray(Image.open(self.blob("images/individualImage", image))).tolist(),
            "audio": audio,
            "text": self.get("text/text", run=run, tag="text").json[0]["text"],
        }


def serve_each_kind(logs: Path) -> None:
    board = Board(logs)
    values = board.values("trial")
    assert sum(bucket[2] for bucket in values.pop("histogram")) == 3
    assert values == {
        "scalar": [[7, 0.5]],
        "image": [[0, 255]],
        "audio": (8000, [16384, -32768]),
        "text": "<p><strong>é</strong> &lt;script&gt;</p>",
    }, values
    assert board.get("distributions/distributions", run="trial", tag="histogram").json
    assert 'op: "MatMul"' in board.get("graphs/graph", run="trial").text
    assert 'node_name: "MatMul"' in board.get("graphs/run_metadata", run="trial", tag="step").text

    experiment = board.get("hparams/experiment", request="{}").json
    assert {info["name"] for info in experiment["hparamInfos"]} == {"rate", "<b>", "bias"}, experiment
    request = '{"sliceSize": 9, "allowedStatuses": ["STATUS_SUCCESS"]}'
    [row] = board.get("hparams/session_groups", request=request).json["sessionGroups"]
    assert row["hparams"] == {"rate": 0.1, "<b>": "a\n", "bias": False}, row
    assert [metric["value"] for metric in row["metricValues"]] == [0.5], row

    points = {"run": "trial", "name": 'wörds "a"'}
    assert np.frombuffer(board.get("projector/tensor", **points).data, np.float32).tolist() == [1, 2, 3, 4]
    assert board.get("projector/metadata", **points).text == "word\tcount\na\\tb\t1\n\\n\t2\n"
    sprite = Image.open(io.BytesIO(board.get("projector/sprite_image", **points).data))
    assert np.asarray(sprite).tolist() == [[10, 20], [0, 0]]


def write_and_run_graph(logs: Path) -> None:
    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, [1, 2, 2, 1], "x")
        writer = tf.summary.create_file_writer(str(logs / "ours"))
        with writer.as_default(step=3):
            written = [
                tf.summary.scalar("scalar", tf.reduce_sum(x)),
                tf.summary.histogram("histogram", x),
                tf.summary.image("image", x),
                tf.summary.audio("audio", tf.reshape(x, [1, 4, 1]), 8000),
                tf.summary.text("text", tf.strings.as_string(x[0, :, :, 0])),
            ]
        tf.group(writer.init(), name="open")
        tf.group(written, name="write")
        tf.group(writer.close(), name="close")
    with tf.compat.v1.Session(graph=graph) as session:
        for target in ["open", "write", "close"]:
            session.run(target, {x: np.reshape([0, 0.25, 0.5, 1], x.shape)})
    (logs / "ours").rename(logs / "theirs")
    (logs / "graph.pb").write_bytes(graph.as_graph_def().SerializeToString())


def compare_runs(logs: Path) -> None:
    board = Board(logs)
    ours, theirs = board.values("ours"), board.values("theirs")
    np.testing.assert_allclose(ours.pop("histogram"), theirs.pop("histogram"), rtol=1e-12)
    assert ours == theirs, (ours, theirs)


def read_after_kills(logs: Path) -> None:
    finished = json.loads((logs / "finished.json").read_text())
    events = plugin_event_multiplexer.EventMultiplexer(tensor_size_guidance={"scalars": 0}, purge_orphaned_data=False)
    events.AddRunsFromDirectory(str(logs)).Reload()
    assert set(finished) <= {event.step for event in events.Tensors(".", "step")}
    checkpoint = tf.train.load_checkpoint(tf.train.latest_checkpoint(str(logs)))
    steps = {int(value) for name in checkpoint.get_variable_to_shape_map() for value in checkpoint.get_tensor(name)}
    assert steps in ({finished[-1]}, {finished[-1] + 1}), steps


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]))
