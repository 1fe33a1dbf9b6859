"""The resident size while a model loads and afterwards, for each way of storing its weights."""

import os
import re
import time

from examples.local_server import LocalServer
from tests.e2e.generation import decoders, folders
from tests.e2e.support import models
from tests.e2e.support.calls import http_get
from tests.e2e.support.weight_layouts import LAYOUTS

ROWS, COLUMNS = 32_768, 4_096  # In FP32 that is 537 MB.
PEAK_SHARE, PEAK_BYTES = 1.3, 150e6
FINAL_SHARE, FINAL_BYTES = 1.05, 50e6  # Beyond what a server with a tiny model has.


def weight_bytes(server):
    metrics = http_get(server.metrics, "/metrics")[1]
    return float(re.findall(r"^ragtime_weight_bytes\S* (\S+)", metrics, re.M)[0])


def judge(name, server, elements, idle, copies=1):
    """`copies` is how many versions of the model were in memory at the peak."""
    weights, peak, final = weight_bytes(server), server.memory("VmHWM"), server.memory("VmRSS")
    # An int8 weight takes two bytes on a CPU that cannot multiply bytes.
    most_weights = elements * (2 if "int8" in name and "dequantized" not in name else 4)
    within = (
        weights <= FINAL_SHARE * most_weights
        and peak <= (copies - 1 + PEAK_SHARE) * weights + PEAK_BYTES
        and final <= idle + FINAL_SHARE * weights + FINAL_BYTES
    )
    sizes = f"{weights / 1e6:,.0f} MB of weights, {peak / 1e6:,.0f} MB at the peak"
    return f"Loading: {name}", f"{sizes}, {final / 1e6:,.0f} MB after", within


def measure(folder):
    """Yields each case's name, its sizes as text, and whether they are within their bounds."""
    path = folder / "loading" / "m.onnx"
    with LocalServer(models.double().save(path)) as server:
        idle = server.memory("VmRSS")

    def load(name, layout, rows=ROWS, **options):
        LAYOUTS[layout](rows, COLUMNS).save(path, **options)
        with LocalServer(path) as server:
            return judge(name, server, rows * COLUMNS, idle)

    for name in LAYOUTS:
        yield load(name, name)
    for name in ("one matrix", "one embedding"):
        yield load(f"{name} of 1 GB", name, 2 * ROWS)
    for name in ("32 layers", "tied, by a transposed copy"):
        yield load(f"{name}, as external data", name, save_as_external_data=True, location="data")
        (path.parent / "data").unlink()

    sizes = decoders.Sizes(heads=128, key_heads=1, size=128, layers=64)
    decoder = folders.save(folder / "decoder", decoders.rotary(sizes, is_narrow=True))
    with LocalServer(decoder) as server:
        yield judge("a decoder, with its plan for generation", server, ROWS * COLUMNS, idle)
    (decoder / "model.onnx").unlink()

    LAYOUTS["32 layers"](ROWS, COLUMNS).save(path)
    with LocalServer(path, "--poll-seconds=0.1") as server:
        for loads in range(2, 5):
            os.utime(path)
            server.wait_for(rf"(?s)(loaded in.*){{{loads}}}")
        time.sleep(1)  # The old version is freed just after the new one has loaded.
        yield judge("three reloads", server, ROWS * COLUMNS, idle, copies=2)
    path.unlink()
