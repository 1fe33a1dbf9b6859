"""`ragtime-server --check`."""

import json
import re
import subprocess

import numpy as np
from ragtime_client import Client

from examples.local_server import LocalServer
from tests.e2e.support.calls import assert_near, complaint, run
from tests.e2e.support.graphs import Graph


def listing(*arguments):
    result = run("ragtime-server", "--check", *arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout.partition("steps:\n")[2]


def mixed(tmp_path, name="x"):
    g = Graph()
    steps = g.ToSequence(g.input(name, "float32", ["n", "t", 4]))
    dense = g.Relu(g.Add(g.MatMul(steps, g.weights(4, 8, name="w")), g.weights(8, name="b")))
    return g.output("y", g.UnpackSequence(g.Softmax(g.Transpose(dense, perm=[0, 2, 1])))).save(
        tmp_path / "m.onnx"
    )


def test_each_node_has_its_shape_layout_kernel_and_way(tmp_path):
    assert listing(mixed(tmp_path)).splitlines()[:10] == [
        "  ToSequence0.0 = ai.ragtime.ToSequence(x)",
        "      FP32 [1, T, 4]; layout ToSequence0.0; kernel C++; layout-aware; on cpu",
        "  Relu3.0 = ragtime.Linear(ToSequence0.0, w, b)",
        "      FP32 [1, T, 8]; layout ToSequence0.0; kernel product; row-wise; on cpu",
        "  Transpose4.0 = Transpose(Relu3.0)",
        "      FP32 [1, 8, T]; layout ToSequence0.0; kernel C++; per item; on cpu",
        "  Softmax5.0 = Softmax(Transpose4.0)",
        "      FP32 [1, 8, T]; layout ToSequence0.0; kernel softmax; per item; on cpu",
        "  y = ai.ragtime.UnpackSequence(Softmax5.0)",
        "      FP32 [1, 8, T]; layout inputs; kernel C++; layout-aware; on cpu",
    ]


def test_before_the_rewrites(tmp_path):
    text = listing(mixed(tmp_path), "--no-rewrites")
    assert "  MatMul1.0 = MatMul(ToSequence0.0, w)\n      FP32 [1, T, 8]" in text
    assert "  y = Identity(" in text
    assert "ragtime.Linear" not in text


def test_a_graph_as_written_also_serves(model_folder, client):
    with (
        LocalServer(model_folder / "bert.onnx", "--no-rewrites") as server,
        Client(server.grpc) as plain,
    ):
        ours, theirs = (
            each.predict("bert", [[1, 2, 3], [4]])["hidden"].values for each in (client, plain)
        )
    assert_near(ours, theirs)
    assert not np.array_equal(ours, theirs)


def test_summary(tmp_path, model_folder):
    def shares(*arguments):
        return list(map(float, re.findall(r"([\d.]+)%", listing(*arguments))))

    # For each step, 2 * 4 * 8 operations in the product and 8 in the softmax.
    assert shares(mixed(tmp_path)) == [88.9, 88.9, 0, 11.1]
    assert shares(model_folder / "lstm.onnx") == [100, 0, 100, 0]
    assert "kernel product + lstm_gates; layout-aware" in listing(model_folder / "lstm.onnx")
    assert (
        shares(model_folder / "bert.onnx")[0]
        > 50
        > shares(model_folder / "bert.onnx", "--no-rewrites")[0]
    )


def test_graphviz_is_read_by_dot_and_names_stay_text(tmp_path):
    name = 'a"b\\N &amp; <c>\n}'
    text = listing(mixed(tmp_path, name), f"--graphviz={tmp_path}/m.dot")
    assert f"ToSequence({json.dumps(name)})" in text
    drawn = json.loads(subprocess.check_output(["dot", "-Tjson", tmp_path / "m.dot"]))
    labels = [
        [op["text"] for op in node["_ldraw_"] if op["op"] == "T"] for node in drawn["objects"]
    ]
    assert labels[0] == [json.dumps(name)]
    assert labels[2][0] == "Relu3.0 = ragtime.Linear"
    assert [(edge["tail"], edge["head"]) for edge in drawn["edges"]] == [
        (i, i + 1) for i in range(6)
    ]


def test_graphviz_needs_a_place(tmp_path):
    assert "cannot write" in complaint(mixed(tmp_path), f"--graphviz={tmp_path}/absent/m.dot")
