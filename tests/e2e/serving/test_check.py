"""`ragtime-server --check`."""

import json
import re
import subprocess
from collections import defaultdict
from importlib.metadata import distribution

import numpy as np
import pytest
from ragtime_client import Client

from examples.local_server import LocalServer
from tests.e2e.support.calls import assert_near, complaint, run
from tests.e2e.support.graphs import Graph
from tests.e2e.support.heavy import LOOP_INPUTS


def listing(*arguments):
    result = run("ragtime-server", "--check", *arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout.partition("steps:\n")[2]


def summary(*arguments):
    """The text of each of the summary's labels. That of "note" has all the notes."""
    result = run("ragtime-server", "--check", *arguments)
    assert result.returncode == 0, result.stderr
    fields = defaultdict(str)
    for label, text in re.findall(
        r"^  (.{14}) (.*(?:\n {17}.*)*)", result.stdout.split("\n\n")[1], re.M
    ):
        fields[label.strip()] += " ".join(text.split())
    return fields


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


def test_summary(tmp_path):
    assert summary(mixed(tmp_path)) == {
        "weights": "0.0 MB",
        "operators": "1 Softmax, 1 Transpose, 1 ai.ragtime.ToSequence, "
        "1 ai.ragtime.UnpackSequence, 1 ragtime.Linear",
        "kernels": "3 C++, 1 product, 1 softmax",
        "per item": "1 Softmax, 1 Transpose",
        # For each step, 2 * 4 * 8 operations in the product and 8 in the softmax.
        "arithmetic": "88.9% row-wise, 11.1% per item",
        "multiply-adds": "4096 at T = 128: 100.0% FP32",
    }


def test_how_much_arithmetic_is_shared(model_folder):
    def row_wise(*flags):
        text = summary(model_folder / "bert.onnx", *flags)["arithmetic"]
        return float(re.search(r"([\d.]+)% row-wise", text)[1])

    assert summary(model_folder / "lstm.onnx")["arithmetic"] == "100.0% layout-aware"
    assert "kernel product + lstm_gates; layout-aware" in listing(model_folder / "lstm.onnx")
    assert row_wise() > 50 > row_wise("--no-rewrites")


def test_multiply_adds_by_precision_with_symbolic_sizes(tmp_path):
    g = Graph()
    x = g.input("x", "float32", ["n", 8, "height", "width"])
    x = g.Conv(x, g.weights(16, 8, 1, 1), strides=[2, 2])
    x = g.BinaryConvolve(x, g.weights(24, 16, 1, 1))
    x = g.ConvInteger(g.QuantizeLinear(x, 0.1, np.uint8(9)), np.ones((12, 24, 1, 1), np.int8))
    fields = summary(g.output("y", x).save(tmp_path / "m.onnx"))
    # Each of the 64 * 64 pixels takes 8 * 16, 16 * 24 and 24 * 12.
    assert fields["multiply-adds"] == (
        "3.28 million at ? = 128: 48.0% binary, 36.0% int8, 16.0% FP32"
    )
    assert "note" not in fields


def test_a_size_that_depends_on_the_data_makes_an_estimate(tmp_path):
    g = Graph()
    x = g.input("x", "float32", [1, "t", 4])
    kept = g.Compress(x, g.Greater(g.ReduceSum(x, [0, 2], keepdims=0), 0.0), axis=1)
    doubled = g.Concat(kept, kept, axis=1)
    fields = summary(g.output("y", g.MatMul(doubled, g.weights(4, 8))).save(tmp_path / "m.onnx"))
    assert fields["multiply-adds"].startswith(f"{2 * 128 * 4 * 8} at T = 128")
    assert "is an estimate" in fields["note"]


def branching(tmp_path, condition, then, otherwise):
    """An If on a sequence of rows of 4. The three functions take a graph and that sequence."""
    g = Graph()
    x = g.input("x", "float32", [1, "t", 4])
    then, otherwise = (g.subgraph({}, lambda s, f=f: [f(s, x)]) for f in (then, otherwise))
    y = g.If(condition(g, x), then_branch=then, else_branch=otherwise)
    return g.output("y", y).save(tmp_path / "m.onnx")


def is_positive(g, x):
    return g.Greater(g.ReduceSum(x, keepdims=0), 0.0)


def product(columns):
    return lambda g, x: g.MatMul(x, g.weights(4, columns, name=f"w{columns}"))


def test_a_branch_is_listed_with_its_shapes(tmp_path):
    path = branching(tmp_path, is_positive, product(8), product(16))
    assert listing(path).splitlines()[5:14] == [
        "      FP32 [1, T, ?]; layout inputs; kernel C++; layout-aware; on cpu",
        "      then_branch(x):",
        "        1/MatMul0.0 = ragtime.Linear(x, w8)",
        "            FP32 [1, T, 8]; layout inputs; kernel product; row-wise; on cpu",
        "        return 1/MatMul0.0",
        "      else_branch(x):",
        "        2/MatMul0.0 = ragtime.Linear(x, w16)",
        "            FP32 [1, T, 16]; layout inputs; kernel product; row-wise; on cpu",
        "        return 2/MatMul0.0",
    ]
    fields = summary(path)
    assert fields["subgraphs"] == "2, with 2 more steps"
    assert fields["operators"].startswith("2 ragtime.Linear")
    assert fields["multiply-adds"].startswith(f"{128 * 4 * 16} at")
    assert "is an estimate" in fields["note"]


def test_a_branch_that_the_length_decides_is_no_estimate(tmp_path):
    def is_one_step(g, x):
        return g.Equal(g.Gather(g.Shape(x), 1), 1)

    fields = summary(branching(tmp_path, is_one_step, product(16), product(8)))
    assert fields["multiply-adds"].startswith(f"{128 * 4 * 8} at")
    assert "note" not in fields


def test_a_branch_that_cannot_run_says_why(tmp_path):
    path = branching(tmp_path, is_positive, lambda g, x: g.MatMul(x, g.weights(5, 99)), product(8))
    assert "an item that takes this branch fails: then_branch: " in listing(
        path, f"--graphviz={tmp_path}/m.dot"
    )
    assert summary(path)["multiply-adds"].startswith(f"{128 * 4 * 8} at")


@pytest.mark.parametrize(("trips", "counted"), [(7, 7), (2**63 - 1, 128), (None, 128)])
def test_a_loop_counts_its_iterations(tmp_path, trips, counted):
    def body(s, _, going, state):
        return [going, s.MatMul(s.Tanh(s.MatMul(state, s.weights(1, 3))), s.weights(3, 1))]

    g = Graph()
    y = g.Loop(trips, True, g.input("x", "float32", [1, 1]), body=g.subgraph(LOOP_INPUTS, body))
    fields = summary(g.output("y", y).save(tmp_path / "m.onnx"))
    assert fields["multiply-adds"].startswith(f"{6 * counted}:")
    assert ("note" in fields) == (trips != counted)


def test_a_scan_counts_its_steps(tmp_path):
    g = Graph()
    inputs = {"total": ("float32", [1, 8]), "step": ("float32", [1, 4])}
    body = g.subgraph(inputs, lambda s, total, step: [s.Add(total, product(8)(s, step))])
    x = g.input("x", "float32", [1, "t", 4])
    y = g.Scan(np.zeros((1, 8), "f"), x, body=body, num_scan_inputs=1, scan_input_axes=[1])
    fields = summary(g.output("y", y).save(tmp_path / "m.onnx"))
    assert fields["multiply-adds"].startswith(f"{128 * 4 * 8} at")
    assert "note" not in fields


def test_dynamic_quantisation_is_pointed_out_in_a_subgraph_too(tmp_path):
    def quantized(g, x):
        values, scale, zero = g.DynamicQuantizeLinear(x, outputs=3)
        return g.Mul(g.Cast(g.MatMulInteger(values, np.ones((4, 8), np.int8), zero), to=1), scale)

    note = summary(branching(tmp_path, is_positive, quantized, product(8)))["note"]
    assert all(
        each in note for each in ("DynamicQuantizeLinear", "never skipped", "precision=int8")
    )
    note = summary(branching(tmp_path, is_positive, product(4), product(8)))["note"]
    assert "DynamicQuantizeLinear" not in note


def test_silero_vad_is_all_inside_an_if(tmp_path):
    path = distribution("silero-vad").locate_file("silero_vad/data/silero_vad.onnx")
    fields = summary(path, f"--graphviz={tmp_path}/m.dot")
    assert {"6 ragtime.Conv", "4 ragtime.WinogradConv"} <= set(fields["operators"].split(", "))
    # The branch for 16 kHz refuses the usual 128 steps.
    assert fields["multiply-adds"].endswith("at T = 16000: 100.0% FP32")
    drawn = json.loads(subprocess.check_output(["dot", "-Tjson0", tmp_path / "m.dot"]))
    boxes = [each["label"] for each in drawn["objects"] if each["name"].startswith("cluster")]
    assert set(boxes) == {"then_branch", "else_branch"}
    assert len(boxes) == listing(path).count("_branch(")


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
