"""`--device=opencl`, on whichever device is the default. In CI that is PoCL."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from ragtime_client import Client

from examples.local_server import BIN, LocalServer
from tests.e2e.support import window_cases
from tests.e2e.support.calls import (
    assert_near,
    assert_same_bits,
    complaint,
    placed_operators,
    reference,
    refusal,
    run,
)
from tests.e2e.support.company import ample_budgets, predict_in_company
from tests.e2e.support.graphs import Graph
from tests.e2e.support.image_networks import KINDS, C, all_networks, image_graph, ragged_inputs

TOLERANCES = {"fp32": 1e-5, "fp16": 5e-3}
UPLOAD, DOWNLOAD = ("ragtime.Upload", "opencl"), ("ragtime.Download", "opencl")


def classifier(g, x):
    y = g.Relu(
        g.Conv(x, g.weights(9, C, 3, 3), g.weights(9), strides=[2, 1], auto_pad="SAME_UPPER")
    )
    y = g.Add(y, g.Clip(g.Conv(y, g.weights(9, 1, 3, 3), group=9, pads=[1] * 4), 0.0, 6.0))
    y = g.MaxPool(y, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    y = g.Mul(y, g.HardSigmoid(g.Conv(g.GlobalMaxPool(y), g.weights(9, 9, 1, 1))))
    y = g.Flatten(g.GlobalAveragePool(g.Div(g.Sub(1.0, y), g.constant(np.full((9, 1, 1), 3, "f")))))
    return g.Gemm(y, g.weights(5, 9), g.weights(5), transB=1)


def sequence_of_rows(g, x):
    rows = g.ToSequence(g.Transpose(g.Squeeze(KINDS["Conv"](g, x), [0]), perm=[1, 2, 0]))
    rows = g.Tanh(
        g.Mul(g.MatMul(rows, g.weights(C, 3)), g.Softmax(g.MatMul(rows, g.weights(C, 3))))
    )
    return g.Unsqueeze(g.UnpackSequence(rows), [0])


NETWORKS = all_networks() | {
    "classifier": image_graph(classifier),
    "residual_grows": image_graph(
        lambda g, x: g.Relu(g.Add(KINDS["Linear"](g, g.GlobalAveragePool(x)), x))
    ),
    "by_shape": image_graph(
        lambda g, x: g.Reshape(
            y := g.Exp(g.Tanh(KINDS["Conv"](g, x))), g.Gather(g.Shape(y), [0, 3, 1, 2])
        )
    ),
}


def window_networks():
    """Each 1-D and 2-D case, behind a convolution that brings its input to the device."""
    for index, case in enumerate(window_cases.CASES):
        x = case.inputs[0]
        if case.op not in ("Conv", "MaxPool", "AveragePool") or case.outputs > 1:
            continue
        if x.ndim > 4 or x.dtype != np.float32:
            continue
        g, channels = Graph(case.opset), x.shape[1]
        y = g.input("x", "float32", ["n", channels, *[None] * (x.ndim - 2)])
        y = g.Conv(y, g.weights(channels, channels, *[1] * (x.ndim - 2)))
        g.output("y", g.node(case.op, y, *case.inputs[1:], **case.attributes))
        yield f"{case.op}-{index}", (g, {"x": [x[0], np.concatenate([x[0], x[-1]], -1), x[-1]]})


WINDOWS = dict(window_networks())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("opencl")
    for name, graph in (NETWORKS | {name: g for name, (g, _) in WINDOWS.items()}).items():
        graph.save(folder / f"{name}.onnx")
    return folder


@pytest.fixture(scope="module", params=TOLERANCES)
def device(request, folder):
    budgets = ample_budgets([*NETWORKS, *WINDOWS])
    with (
        LocalServer(folder, "--device=opencl", f"--precision={request.param}", *budgets) as server,
        Client(server.grpc) as client,
    ):
        yield client, TOLERANCES[request.param]


@pytest.mark.parametrize("name", [*NETWORKS, *WINDOWS])
def test_agrees_with_onnx_runtime_and_keeps_its_bits_in_company(device, folder, name):
    client, tolerance = device
    session = reference(folder / f"{name}.onnx")
    inputs = WINDOWS[name][1] if name in WINDOWS else ragged_inputs(session)
    for index, ours in enumerate(predict_in_company(client, name, inputs)["y"].unpadded()):
        feed = {key: each[index][None] for key, each in inputs.items()}
        assert_near(ours, session.run(None, feed)[0][0], tolerance)
        assert_same_bits(ours, client.predict(name, feed)["y"].values[0])


def test_activations_stay_on_the_device(folder):
    steps = placed_operators(folder / "classifier.onnx")
    assert steps[0] == UPLOAD
    assert steps[-1] == DOWNLOAD
    assert {device for _, device in steps} == {"opencl"}
    assert (steps.count(UPLOAD), steps.count(DOWNLOAD)) == (1, 1)


def test_every_window_runs_on_the_device(folder):
    result = run("ragtime-server", "--check", "--device=opencl", folder)
    on_cpu = [op for op, device in placed_operators(folder) if device == "cpu"]
    assert not {"ragtime.Conv", "ragtime.Linear", "ragtime.AveragePool", "ragtime.MaxPool"} & set(
        on_cpu
    )
    assert result.stdout.count("kernel pool") > 10


def test_what_the_device_lacks_runs_on_the_cpu_between_copies(folder):
    assert placed_operators(folder / "pad.onnx")[2:7] == [
        ("ragtime.Conv", "opencl"),
        DOWNLOAD,
        ("Pad", "cpu"),
        UPLOAD,
        ("ragtime.Conv", "opencl"),
    ]


def test_halves_take_half_the_memory(tmp_path):
    g = Graph()
    g.output("y", g.MatMul(g.input("x", "float32", ["n", 1000]), g.weights(1000, 1000)))
    flags = g.save(tmp_path / "m.onnx"), "--check", "--device=opencl"
    assert "4.0 MB of weights" in run("ragtime-server", *flags).stderr
    result = run("ragtime-server", *flags, "--precision=fp16")
    assert "2.0 MB of weights" in result.stderr
    assert "FP16 [1, 1000]; layout inputs; kernel convolution" in result.stdout
    assert "out of memory" in complaint(*flags, "--max-device-memory=3MB")


def test_a_precision_that_a_device_lacks_is_fp32_and_says_so(folder):
    for device, precision in ("cpu", "fp16"), ("opencl", "bf16"):
        flags = f"--device={device}", f"--precision={precision}"
        result = run("ragtime-server", "--check", *flags, folder / "pad.onnx")
        assert f"has no {precision} kernels" in result.stderr
        assert "FP16" not in result.stdout


def test_nested_sequences(tmp_path):
    path = image_graph(sequence_of_rows).save(tmp_path / "m.onnx")
    images = ragged_inputs(reference(NETWORKS["pad"].model().SerializeToString()))
    assert placed_operators(path).count(("ragtime.Linear", "opencl")) == 2
    with (
        LocalServer(f"a={path}", f"b={path}", "--set=b.device=opencl") as server,
        Client(server.grpc) as client,
    ):
        assert_near(*(client.predict(name, images)["y"].values for name in "ba"))


def test_failures_spare_the_other_requests(tmp_path):
    g = Graph()
    x = g.Conv(g.input("x", "float32", ["n", 2, "t"]), g.weights(400, 2, 1))
    g.output("y", g.GlobalMaxPool(g.Conv(g.Relu(x), g.weights(400, 1, 9), group=400)))
    flags = "--device=opencl", "--max-device-memory=40MB", "--threads=1"
    good = np.random.default_rng(0).standard_normal((2, 30), np.float32)
    with LocalServer(g.save(tmp_path / "m.onnx"), *flags) as server, Client(server.grpc) as client:
        expected = client.predict("m", [good])["y"].values

        def call(index):
            if index % 40 == 0:
                with refusal("RESOURCE_EXHAUSTED", "OpenCL device is out of memory", "Conv0"):
                    client.predict("m", [np.ones((2, 30_000), "f")])
            elif index % 3 == 0:  # It fails between two kernels, and leaves a gap in their buffer.
                with refusal("INVALID_ARGUMENT", "too short"):
                    client.predict("m", [good[:, :5]])
            else:
                assert_same_bits(client.predict("m", [good])["y"].values, expected)

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(call, range(200)))


def test_a_device_with_small_work_groups_takes_small_tiles_or_refuses_the_model(folder):
    if ", GPU, " in run("ragtime-server", "--list-devices").stdout:
        pytest.skip("only PoCL's work groups can be made smaller")
    path = folder / "classifier.onnx"
    image = np.random.default_rng(0).standard_normal((C, 90, 70), np.float32)
    answers = []
    for most in ("1024", "64"):
        with (
            LocalServer(path, "--device=opencl", env={"POCL_MAX_WORK_GROUP_SIZE": most}) as server,
            Client(server.grpc) as client,
        ):
            answers.append(client.predict("classifier", [image])["y"].values)
    assert_same_bits(*answers)
    env = os.environ | {"POCL_MAX_WORK_GROUP_SIZE": "32"}
    result = run("ragtime-server", "--check", "--device=opencl", path, env=env)
    assert "needs work groups of 64 threads" in result.stderr


def test_devices_are_listed_and_chosen(folder):
    lines = run("ragtime-server", "--list-devices").stdout.splitlines()
    assert lines[0].startswith("cpu (")
    assert sum("which --device=opencl takes" in line for line in lines) == 1
    chosen = run("ragtime-server", "--check", "--device=opencl:0", folder / "pad.onnx")
    assert f"steps on {lines[1].partition(', which')[0]} and cpu" in chosen.stdout
    assert "there is no device opencl:99; the devices are cpu, opencl:0" in complaint(
        folder / "pad.onnx", "--device=opencl:99"
    )
    for wrong in ("gpu", "opencl:", "opencl:-1"):
        result = run("ragtime-server", f"--device={wrong}", folder)
        assert (result.returncode, "is not cpu, opencl" in result.stderr) == (2, True)


@pytest.mark.parametrize("absent", ["driver", "loader"])
def test_a_machine_without_opencl_serves_on_its_cpu(tmp_path, folder, absent):
    assert "OpenCL" not in subprocess.check_output(["ldd", BIN / "ragtime-server"], text=True)
    if absent == "loader":
        (tmp_path / "libOpenCL.so.1").touch()
    env = {"OCL_ICD_VENDORS": str(tmp_path), "LD_LIBRARY_PATH": str(tmp_path)}
    reason = "OpenCL finds no device" if absent == "driver" else "OpenCL is not installed"
    assert reason in run("ragtime-server", "--list-devices", env=os.environ | env).stdout
    path = folder / "pad.onnx"
    with (
        LocalServer(f"a={path}", f"b={path}", "--set=b.device=opencl", env=env) as server,
        Client(server.grpc) as client,
    ):
        assert client.predict("a", [np.ones((C, 2, 2), "f")])["y"].values.shape == (1, C, 5, 3)
        with refusal("FAILED_PRECONDITION", reason):
            client.predict("b", [np.ones((C, 2, 2), "f")])
