"""Finding, reading and refusing model files."""

import re

import numpy as np
import onnx
import pytest
from onnx import helper
from ragtime_client import Client

from examples.local_server import LocalServer
from tests.e2e.support import models
from tests.e2e.support.calls import (
    assert_same_bits,
    complaint,
    http_get,
    planned_operators,
    refusal,
    run,
)
from tests.e2e.support.graphs import Graph

EXTERNAL = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 0}


def check(*paths):
    """The names and versions of the models."""
    result = run("ragtime-server", "--check", *paths)
    assert result.returncode == 0, result.stderr
    return dict(re.findall(r"^(\S+), version (\d+):", result.stdout, re.M))


@pytest.mark.parametrize(
    ("files", "path", "found"),
    [
        (["a.onnx"], "a.onnx", {"a": "1"}),
        (["a.onnx", "b.v2.onnx", ".hidden.onnx", "notes.txt"], "", {"a": "1", "b.v2": "1"}),
        (["a/2/model.onnx", "a/10/model.onnx", "b/1/model.onnx"], "", {"a": "10", "b": "1"}),
        (["a/3/model.onnx"], "a/", {"a": "3"}),
        (["mini/onnx/model.onnx", "mini/onnx/model_int8.onnx"], "mini", {"mini": "1"}),
        (["mini/model.onnx", "mini/model_fp16.onnx"], "mini/model.onnx", {"mini": "1"}),
    ],
)
def test_layouts_of_folders(tmp_path, files, path, found):
    for file in files:
        models.double().save(tmp_path / file)
    assert check(f"{tmp_path}/{path}") == found


def test_names_must_differ(tmp_path):
    first, second = (models.double().save(tmp_path / folder / "a.onnx") for folder in "xy")
    assert 'both named "a"' in complaint(first, second)
    assert check(first, f"b={second}") == {"a": "1", "b": "1"}


def test_folder_without_models(tmp_path):
    assert "holds no NAME.onnx" in complaint(tmp_path)


def test_every_missing_operator_is_listed(tmp_path):
    g = Graph()
    x = g.input("x", "float32", [1])
    inner = Graph()
    inner.proto.node.append(helper.make_node("Hidden", [x], ["h"]))
    inner.proto.output.append(helper.make_empty_tensor_value_info("h"))
    g.output("y", g.Outer(g.Frobnicate(g.Relu(g.Warp(x, domain="com.acme"))), body=inner.proto))
    assert "lacks: Frobnicate, Hidden, Outer, com.acme.Warp" in complaint(
        g.save(tmp_path / "m.onnx")
    )


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda g, x: g.Relu("nowhere"), 'nothing defines "nowhere"'),
        (lambda g, x: g.Add(x, "Add0.0"), "cycle"),
        (lambda g, x: g.Relu(x, slope=2), 'attribute "slope"'),
        (lambda g, x: g.Softmax(x, axis=1.0), 'attribute "axis"'),
        (lambda g, x: g.Softmax(x, axis=2), "axis 2"),
        (lambda g, x: g.Add(x), "input 1 is missing"),
        (lambda g, x: g.Add(x, 1), "input 1 is INT64"),
        (lambda g, x: g.Add(x, g.weights(3)), "[3]"),
        (lambda g, x: g.MatMul(x, g.weights(3, 2)), "cannot multiply"),
        (lambda g, x: g.Transpose(x, perm=[0, 0]), "axis 0 is named twice"),
        (lambda g, x: g.Dropout(x, 0.5, True), "training mode"),
        (lambda g, x: g.Concat(x, np.array(["text"], object), axis=0), "input 1 is BYTES"),
    ],
)
def test_invalid_graph(tmp_path, build, words):
    g = Graph()
    g.output("y", build(g, g.input("x", "float32", ["batch", 4])))
    assert words in complaint(g.save(tmp_path / "m.onnx"))


def test_resize_of_a_scalar_has_no_aspect_to_keep(tmp_path):
    g = Graph()
    x, sizes = g.input("x", "float32", []), g.input("sizes", "int64", [None])
    g.output("y", g.Resize(x, None, None, sizes, keep_aspect_ratio_policy="not_larger"))
    assert check(g.save(tmp_path / "m.onnx")) == {"m": "1"}


def test_damaged_files_are_refused_and_the_others_serve_on(tmp_path):
    whole = models.bert().model().SerializeToString()
    short_weight = models.bert().model()
    short_weight.graph.initializer[0].dims[0] += 1
    damaged = {
        "empty": b"",
        "cut": whole[: len(whole) // 2],
        "pointer": b"version https://git-lfs.github.com/spec/v1\n",
        "short_weight": short_weight.SerializeToString(),
    }
    for name, content in {"whole": whole, **damaged}.items():
        (tmp_path / f"{name}.onnx").write_bytes(content)
    with LocalServer(tmp_path) as server, Client(server.grpc) as client:
        for name in damaged:
            with refusal("FAILED_PRECONDITION", "bytes" if name == "short_weight" else "damaged"):
                client.predict(name, [[1]])
        assert client.predict("whole", [[1]])["pooled"].values.shape == (1, 5)
        assert http_get(server.http, "/v2/health/ready")[0] == 400


def test_no_flipped_byte_crashes_a_load(tmp_path):
    model = models.bert().model()
    size = model.ByteSize()
    nodes = sum(node.ByteSize() for node in model.graph.node)
    random = np.random.default_rng(0)
    for index in range(300):
        content = bytearray(model.SerializeToString())
        content[random.integers(nodes if index % 2 else size)] ^= 1 << random.integers(8)
        (tmp_path / f"{index}.onnx").write_bytes(content)
    result = run("ragtime-server", "--check", tmp_path, errors="replace")
    assert result.returncode == 1
    assert len(re.findall(r": loaded in|: the model failed to load", result.stderr)) == 300


def test_server_with_nothing_to_serve_exits(tmp_path):
    (tmp_path / "m.onnx").write_text("text")
    ports = ["--grpc-port=0", "--http-port=0", "--metrics-port=0"]
    result = run("ragtime-server", tmp_path, *ports)
    assert result.returncode == 1
    assert "no model loaded" in result.stderr


def test_loads_what_onnx_runtime_loads_though_the_checker_objects(tmp_path):
    g = Graph(opset=7)
    weights = helper.make_tensor("w", onnx.TensorProto.FLOAT, [1], [3])  # Typed, and an input too.
    g.proto.initializer.append(weights)
    g.output("y", g.Relu(g.Mul(g.input("x", "float32", None), g.input("w", "float32", [1]))))
    g.proto.node.reverse()
    with LocalServer(g.save(tmp_path / "m.onnx")) as server, Client(server.grpc) as client:
        assert client.predict("m", [[1, -1]])["y"].values.ravel().tolist() == [3, 0]


def test_external_data_behind_a_hugging_face_caches_links(tmp_path, client):
    cache = tmp_path / "models--acme--tiny"
    models.bert().save(cache / "blobs" / "model.onnx", **EXTERNAL)
    snapshot = cache / "snapshots" / "abc123" / "onnx"
    snapshot.mkdir(parents=True)
    for name, blob in {"model.onnx": "1a", "weights.bin": "2b"}.items():
        (cache / "blobs" / name).rename(cache / "blobs" / blob)
        (snapshot / name).symlink_to(f"../../../blobs/{blob}")
    with LocalServer(snapshot.parent) as server, Client(server.grpc) as other:
        linked = other.predict("tiny", [[1, 2]])["hidden"].values
    assert_same_bits(linked, client.predict("bert", [[1, 2]])["hidden"].values)


@pytest.mark.parametrize(
    ("entries", "words"),
    [
        ({"location": "../outside.bin"}, "outside the model's folder"),
        ({"location": "sub/../../outside.bin"}, "outside the model's folder"),
        ({"location": "{root}/outside.bin"}, "outside the model's folder"),
        ({"location": "link.bin"}, "links to a file outside"),
        ({"location": "up/outside.bin"}, "links to a file outside"),
        ({"location": "missing.bin"}, "No such file"),
        ({"location": "inside.bin", "offset": "4"}, "outside its 16 bytes"),
        ({"location": "inside.bin", "length": "-1"}, "not a count of bytes"),
    ],
)
def test_bad_external_data(tmp_path, entries, words):
    folder = tmp_path / "model"
    folder.mkdir()
    for file in (tmp_path / "outside.bin", folder / "inside.bin"):
        file.write_bytes(bytes(16))
    (folder / "link.bin").symlink_to("../outside.bin")
    (folder / "up").symlink_to("..")
    g = Graph()
    g.output("y", g.Add(g.input("x", "float32", [4]), "w"))
    weights = g.proto.initializer.add(name="w", dims=[4], data_type=onnx.TensorProto.FLOAT)
    weights.data_location = weights.EXTERNAL
    for key, value in entries.items():
        weights.external_data.add(key=key, value=value.format(root=tmp_path))
    (folder / "m.onnx").write_bytes(g.model().SerializeToString())
    assert words in complaint(folder / "m.onnx")


def test_constants_that_keep_doubling_are_left_for_a_request_to_pay_for(tmp_path):
    path = models.doubler().save(tmp_path / "m.onnx")
    assert planned_operators(path)["Concat"] == 6
    with (
        LocalServer(path, "--max-request-memory=1MB") as server,
        Client(server.grpc) as client,
        refusal("RESOURCE_EXHAUSTED", "Concat node"),
    ):
        client.predict("m", [[1]])
