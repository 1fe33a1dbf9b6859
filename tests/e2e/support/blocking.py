"""Keeps a model's requests waiting in the queue, until the test releases them.

A blocking request of the highest priority occupies every thread of the server. The threads sleep in
a plugin's operator, so they use no CPU. The request's sleeps add up to seven hours, and it ends
when the test cancels it.

The operator cannot simply wait for the test. During a plugin's call, the scheduler notices no
cancellation or timeout, and lets no other request pass. So the model is a long chain of sleeps.
"""

import atexit
import functools
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import grpc

from tests.e2e.support.graphs import Graph
from tests.e2e.support.load import eventually, metric, start_predict

HERE = Path(__file__).resolve().parent
BLOCKER_VALUE = -7


@functools.cache
def sleep_plugin():
    """Builds the plugin once, and returns the server's flag that loads it."""
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    library = folder / "libsleep.so"
    flags = ["-shared", "-fPIC", f"-I{HERE.parents[2]}/plugin", f"-DBLOCKER_VALUE={BLOCKER_VALUE}"]
    subprocess.run(["cc", *flags, HERE / "sleep_plugin.c", "-o", library], check=True)
    return f"--plugin={library}"


def blockable_model():
    """Returns its input, and sleeps only for the blocking request. It needs `sleep_plugin`."""
    g = Graph()
    x = g.input("x", "float32", ["batch", "steps"])
    for _ in range(256):
        x = g.node("test.Sleep", x)
    return g.output("y", x)


def blockable_arguments(folder):
    """Saves that model in the folder, and returns the arguments that serve it as "blockable"."""
    return blockable_model().save(folder / "blockable.onnx"), sleep_plugin()


@contextmanager
def blocked(server, model="blockable"):
    """Until the block ends, the model's requests wait, unless they have priority 1.

    The blocking request counts as one in the server's metrics, and its message takes 15 MB.
    """
    with grpc.insecure_channel(server.grpc) as channel:
        call = start_predict(channel, model, [[BLOCKER_VALUE] * 384] * 5000, priority=1)
        eventually(lambda: metric(server, "ragtime_queue_items", model=model) > 0)
        try:
            yield channel
        finally:
            call.cancel()
