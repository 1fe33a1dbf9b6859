"""examples/plugin, built away from this checkout against the installed header."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from ragtime_client import Client

from examples.local_server import LocalServer
from tests.e2e.support.calls import complaint, refusal
from tests.e2e.support.company import predict_in_company
from tests.e2e.support.graphs import Graph

EXAMPLE = Path(__file__).resolve().parents[3] / "examples/plugin"


def build(folder, version=1):
    def cmake(*arguments):
        subprocess.run(["cmake", *arguments], check=True, cwd=folder, capture_output=True)

    cmake("--install", EXAMPLE.parents[1] / "build", "--prefix", folder, "--component", "dev")
    header = folder / "include/ragtime/ragtime_plugin.h"
    header.write_text(header.read_text().replace("_VERSION 1", f"_VERSION {version}"))
    shutil.copytree(EXAMPLE, folder / "source")
    cmake("-S", "source", "-B", "build", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={folder}")
    cmake("--build", "build")
    return f"--plugin={folder / 'build/libdelta.so'}"


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    return build(tmp_path_factory.mktemp("plugin"))


def model(folder, dtype="float32", **attributes):
    g = Graph()
    return g.output("y", g.Neg(g.Delta(g.input("x", dtype, ["n", "t", 3]), **attributes))).save(
        folder / "m.onnx"
    )


def test_its_operator_is_batched_and_masked(tmp_path, plugin):
    items = [np.random.default_rng(0).random((steps, 3), "f") for steps in (5, 2, 40)]
    with LocalServer(model(tmp_path, lag=2), plugin) as server, Client(server.grpc) as client:
        y = predict_in_company(client, "m", items)["y"]
        with refusal("INVALID_ARGUMENT", "sequence 1", "fewer frames than the lag", "Delta node"):
            client.predict("m", [items[0], items[0][:1]])
    assert y.mask.sum(axis=1).tolist() == [3, 0, 38]
    for item, ours in zip(items, y.unpadded(), strict=True):
        np.testing.assert_array_equal(ours, item[:-2] - item[2:])


def test_wrong_nodes_are_refused_at_load(tmp_path, plugin):
    assert "lacks: com.example.Delta" in complaint(model(tmp_path))
    assert "a positive lag" in complaint(model(tmp_path, lag=0), plugin)
    assert 'attribute "log" is not supported' in complaint(model(tmp_path, log=2), plugin)
    assert "input 0 must be FP32" in complaint(model(tmp_path, "int32"), plugin)


def test_wrong_libraries_are_refused(tmp_path, plugin):
    path = model(tmp_path)
    assert "version 2 of ragtime_plugin.h, but this server has version 1" in complaint(
        path, build(tmp_path, version=2)
    )
    assert '"com.example.Delta" is taken' in complaint(path, plugin, plugin)
    assert "cannot load it" in complaint(path, f"--plugin={path}")
