"""The setting `device_memory=image`, which keeps a device's values in 2-D images."""

import numpy as np
import pytest
from ragtime_client import Client

from examples.local_server import LocalServer
from tests.e2e.support.calls import (
    assert_near,
    assert_same_bits,
    complaint,
    placed_operators,
    reference,
    run,
)
from tests.e2e.support.company import ample_budgets, predict_in_company
from tests.e2e.support.graphs import Graph

TOLERANCES = {"fp32": 1e-5, "fp16": 5e-3}


def conv(g, x, channels, filters, size=1, group=1, **attributes):
    weights = g.weights(filters, channels // group, size, size), g.weights(filters)
    return g.Conv(x, *weights, group=group, pads=[size // 2] * 4, **attributes)


def mobile(g, x):
    y = g.Clip(conv(g, x, 8, 24), 0.0, 6.0)
    y = g.HardSwish(conv(g, y, 24, 24, 3, group=24))
    y = g.Add(conv(g, y, 24, 8), x)
    y = g.MaxPool(y, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    return g.GlobalAveragePool(g.AveragePool(y, kernel_shape=[3, 3], pads=[1] * 4))


def gated(g, x):
    return conv(g, g.Mul(x, g.HardSigmoid(conv(g, g.GlobalMaxPool(x), 8, 8))), 8, 12, 3)


# Each follows a convolution from 3 channels to 8. The numbers count the nodes that read images, the
# changes to an image, and the changes to a buffer.
NETWORKS = {
    "mobile": (mobile, (7, 0, 1)),
    "gated": (gated, (4, 1, 3)),
    "odd_channels": (lambda g, x: conv(g, conv(g, x, 8, 7, 3), 7, 4, 3), (3, 0, 1)),
    "groups": (lambda g, x: conv(g, conv(g, x, 8, 16, 3, group=4), 16, 6, 3, group=2), (3, 0, 0)),
    "multiplier": (lambda g, x: conv(g, x, 8, 16, 3, group=8), (2, 0, 1)),
    "residual_grows": (lambda g, x: g.Relu(g.Add(conv(g, g.GlobalMaxPool(x), 8, 8), x)), (3, 0, 1)),
    "residual_repeats": (lambda g, x: g.Add(conv(g, x, 8, 8, 3), g.GlobalMaxPool(x)), (3, 0, 1)),
    "across_channels": (lambda g, x: g.ReduceMean(x, [1]), (1, 0, 1)),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    for name, (build, _) in NETWORKS.items():
        g = Graph()
        x = g.Relu(conv(g, g.input("x", "float32", ["n", 3, "h", "w"]), 3, 8, 3, strides=[2, 1]))
        g.output("y", build(g, x)).save(folder / f"{name}.onnx")
    return folder


@pytest.fixture(scope="module", params=TOLERANCES)
def device(request, folder):
    flags = [f"--set={name}.device_memory=image" for name in NETWORKS]
    flags += ["--device=opencl", f"--precision={request.param}", *ample_budgets(NETWORKS)]
    with LocalServer(folder, *flags) as server, Client(server.grpc) as client:
        yield client, TOLERANCES[request.param]


@pytest.mark.parametrize("name", NETWORKS)
def test_agrees_with_onnx_runtime_and_keeps_its_bits_in_company(device, folder, name):
    client, tolerance = device
    random = np.random.default_rng(0)
    sizes = (9, 7), (1, 2), (30, 41), (4, 5)
    images = [random.standard_normal((3, *size), "f") for size in sizes]
    session = reference(folder / f"{name}.onnx")
    together = predict_in_company(client, name, {"x": images})["y"].unpadded()
    for image, ours in zip(images, together, strict=True):
        assert_near(ours, session.run(None, {"x": image[None]})[0][0], tolerance)
        assert_same_bits(ours, client.predict(name, [image])["y"].values[0])


@pytest.mark.parametrize("name", NETWORKS)
def test_changes_of_format_are_steps_of_the_plan(folder, name):
    flags = "--check", "--device=opencl", f"--set={name}.device_memory=image"
    plan = run("ragtime-server", *flags, folder / f"{name}.onnx").stdout
    marks = "; kernel image ", "= ragtime.ToImage(", "= ragtime.ToBuffer("
    assert tuple(plan.count(mark) for mark in marks) == NETWORKS[name][1]


def test_the_setting_can_ask_for_buffers_and_refuses_other_words(folder):
    path = folder / "gated.onnx"
    steps = placed_operators(path, "--set=gated.device_memory=buffer")
    assert ("ragtime.Conv", "opencl") in steps
    assert not {"ragtime.ToImage", "ragtime.ToBuffer"} & {op for op, _ in steps}
    assert "is not image or buffer" in complaint(path, "--set=gated.device_memory=texture")


def test_a_tiny_sum_counts_beside_an_item_whose_residual_broadcasts(tmp_path):
    g = Graph()
    x, residual = (g.input(name, "float32", ["n", 4, f"{name}h", f"{name}w"]) for name in "xr")
    g.output("y", g.Add(g.Conv(x, np.ones((4, 4, 3, 3), "f") / 512, pads=[1] * 4), residual))
    tiny = np.full((4, 2, 2), 2**-10, "f")  # Each sum is 2 ** -15, which is subnormal in FP16.
    inputs = {"x": [tiny, tiny], "r": [tiny, tiny[:, :1, :1]]}
    flags = "--device=opencl", "--precision=fp16", "--set=m.device_memory=image"
    with (
        LocalServer(g.save(tmp_path / "m.onnx"), *flags, *ample_budgets(["m"])) as server,
        Client(server.grpc) as client,
    ):
        together = predict_in_company(client, "m", inputs)["y"].values[0]
        alone = client.predict("m", {"x": [tiny], "r": [tiny]})["y"].values[0]
    assert_same_bits(alone, tiny + np.float32(2**-15))
    assert_same_bits(together, alone)
