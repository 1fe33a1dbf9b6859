"""A server with several models, and the answers that each sequence got while it was alone."""

import shutil
from contextlib import ExitStack

import grpc
import numpy as np
from ragtime_client import Client

from examples.local_server import LocalServer
from tests.e2e.support import models
from tests.e2e.support.calls import assert_same_bits
from tests.e2e.support.graphs import Graph

POOL = 40
VERSIONS = 8  # The statistics of each version last as long as the server.


def floats(random, *shape):
    return random.standard_normal(shape, np.float32)


def images():
    g = Graph()
    x = g.Relu(g.Conv(g.input("x", "float32", ["batch", 3, 12, "width"]), g.weights(32, 3, 1, 1)))
    x = g.Conv(x, g.weights(32, 1, 3, 3), group=32, pads=[1] * 4)
    return g.output("y", g.ReduceMax(g.Conv(x, g.weights(32, 32, 3, 3), pads=[1] * 4), [2]))


# Each model's graph, and a sequence of it.
MODELS = {
    "bert": (models.bert, lambda random: random.integers(100, size=random.integers(1, 41))),
    "double": (models.double, lambda random: floats(random, int(random.lognormal(7, 2.5)) % 10**5)),
    "images": (images, lambda random: floats(random, 3, 12, random.integers(1, 90))),
    "late_lookup": (
        models.late_lookup,
        lambda random: random.integers(50, size=random.integers(30)),
    ),
    "lstm": (models.lstm, lambda random: floats(random, random.integers(1, 300), 5)),
    "slow": (models.slow, lambda random: floats(random, random.integers(1, 40))),
}


class Scene(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.version, self.pools = folder, 0, {}

    def __enter__(self):
        for name, (build, _) in MODELS.items():
            build().save(self.folder / f"{name}.onnx")
        models.expander().save(self.folder / "expander.onnx")
        self.write_next_version()
        self.server = self.enter_context(LocalServer(self.folder, "--allow-load"))
        self.client = self.enter_context(Client(self.server.grpc))
        self.channel = self.enter_context(grpc.insecure_channel(self.server.grpc))
        random = np.random.default_rng(0)
        for name, (_, draw) in MODELS.items():
            sequences = [draw(random) for _ in range(POOL)]
            alone = (self.client.predict(name, [each]).items() for each in sequences)
            self.pools[name] = sequences, [{k: y.values[0] for k, y in each} for each in alone]
        return self

    def write_next_version(self):
        """Of a model that multiplies by its version."""
        shutil.rmtree(self.folder / f"changing/{self.version}", ignore_errors=True)
        self.version = self.version % VERSIONS + 1
        g = Graph()
        g.output("y", g.Mul(g.input("x", "float32", models.TOKENS), float(self.version)))
        g.save(self.folder / f"changing/{self.version}/model.onnx")

    def any_model(self, random):
        return str(random.choice(list(MODELS)))

    def ask(self, model, random, **options):
        """Sends a few sequences or, now and then, many, and checks every bit of their answers."""
        sequences, answers = self.pools[model]
        chosen = random.integers(
            POOL, size=random.integers(1, 100 if random.random() < 0.02 else 5)
        )
        prediction = self.client.predict(model, [sequences[i] for i in chosen], **options)
        assert prediction.keys() == answers[0].keys()
        for name, output in prediction.items():
            for index, ours in zip(chosen, output.unpadded(), strict=True):
                assert_same_bits(ours, answers[index][name])
