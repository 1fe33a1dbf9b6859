"""A server with several models, and the answers that each sequence got while it was alone."""

import shutil
import zlib
from contextlib import ExitStack

import numpy as np
from ragtime_client import Client, RagtimeError

from examples.local_server import LocalServer
from tests.e2e.generation import folders
from tests.e2e.generation.test_same_bits import requests
from tests.e2e.sequences.models import tagger
from tests.e2e.support import crowds, models
from tests.e2e.support.calls import assert_same_bits
from tests.e2e.support.graphs import Graph
from tests.e2e.support.outcomes import BUSY, encoded, outcome, own_channel, send

POOL = 40
MAX_MEMORY = 512 << 20  # The heavy clients together ask for more than this.
HEAVY_SIZES = (1, 2, 4)  # In sequences, each of which has a reply of 16 MB.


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
        crowds.head().save(self.folder / "head.onnx")
        models.bags().save(self.folder / "bags.onnx")
        tagger().save(self.folder / "tagger.onnx")
        folders.save(self.folder / "decoder", folders.PAGED["gqa"]())
        self.write_next_version()
        flags = "--allow-load", f"--max-memory={MAX_MEMORY}"
        flags += ("--set=tagger.stream=true,tagger.idle_seconds=20",)
        self.server = self.enter_context(LocalServer(self.folder, *flags))
        self.client = self.enter_context(Client(self.server.grpc))
        self.channel = self.enter_context(own_channel(self.server.grpc))
        random = np.random.default_rng(0)
        for name, (_, draw) in MODELS.items():
            sequences = [draw(random) for _ in range(POOL)]
            alone = (self.client.predict(name, [each]).items() for each in sequences)
            self.pools[name] = sequences, [{k: y.values[0] for k, y in each} for each in alone]
        self.generations = [
            (prompt, options, self.client.generate("decoder", prompt, **options).tokens)
            for prompt, options in requests(seed=0)
        ]
        heavy = [encoded("head", crowds.ids(size)) for size in HEAVY_SIZES]
        self.heavy = [(each, zlib.crc32(send(self.channel, each).result())) for each in heavy]
        return self

    def write_next_version(self):
        """Of a model that multiplies by its version."""
        shutil.rmtree(self.folder / f"changing/{self.version}", ignore_errors=True)
        self.version = self.version + 1
        g = Graph()
        g.output("y", g.Mul(g.input("x", "float32", models.TOKENS), float(self.version)))
        g.save(self.folder / f"changing/{self.version}/model.onnx")

    def any_model(self, random):
        return str(random.choice(list(MODELS)))

    def ask(self, model, random, **options):
        """Sends a few sequences or, now and then, many, and checks every bit of their answers.

        Returns whether the server had room for them.
        """
        sequences, answers = self.pools[model]
        chosen = random.integers(
            POOL, size=random.integers(1, 100 if random.random() < 0.02 else 5)
        )
        try:
            prediction = self.client.predict(model, [sequences[i] for i in chosen], **options)
        except RagtimeError as error:
            if outcome(error.code.name, error.message) == BUSY:
                return False
            raise
        assert prediction.keys() == answers[0].keys()
        for name, output in prediction.items():
            for index, ours in zip(chosen, output.unpadded(), strict=True):
                assert_same_bits(ours, answers[index][name])
        return True
