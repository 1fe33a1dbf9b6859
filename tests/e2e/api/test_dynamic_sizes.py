"""What validation and tracing find out about a model's inputs and outputs."""

import numpy as np
import pytest
import tritonclient.grpc as triton
from onnx import TensorProto, helper
from ragtime_client import Client

from examples.local_server import LocalServer
from tests.e2e.support.calls import assert_near, complaint, reference, refusal
from tests.e2e.support.graphs import Graph

# Graphs of x [batch, steps, width], and the width that they leave it.
WIDTHS = {
    "product": (lambda g, x: g.MatMul(g.Relu(x), g.weights(6, 2)), 6),
    "on_the_right": (lambda g, x: g.MatMul(g.weights(2, 6), g.Transpose(x, perm=[0, 2, 1])), 6),
    "pooled": (lambda g, x: g.Gemm(g.ReduceMean(x, [1], keepdims=0), g.weights(2, 6), transB=1), 6),
    "doubled": (lambda g, x: g.MatMul(g.Concat(x, x, axis=2), g.weights(12, 2)), 6),
    "norm": (lambda g, x: g.LayerNormalization(x, g.weights(6)), 6),
    "gru": (lambda g, x: g.GRU(x, g.weights(1, 6, 6), g.weights(1, 6, 2), layout=1), 6),
    "broadcast": (lambda g, x: g.Add(x, g.weights(6)), -1),  # A width of 1 is right too.
    "mean": (lambda g, x: g.ReduceMean(x, [1], keepdims=0), -1),
}


@pytest.fixture(scope="module")
def open_server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("widths")
    for name, (build, _) in WIDTHS.items():
        g = Graph()
        g.output("y", build(g, g.input("x", "float32", ["batch", "steps", "width"])))
        if name in ("pooled", "mean"):
            declared = helper.make_tensor_value_info("y", TensorProto.FLOAT, ["batch", "steps"])
            g.proto.output[0].CopyFrom(declared)
        g.save(folder / f"{name}.onnx")
    with LocalServer(
        folder, f"named={folder}/mean.onnx", "--set=named.sequence_axis:x=1"
    ) as server:
        yield server


@pytest.mark.parametrize("name", WIDTHS)
def test_an_open_size_is_inferred_from_the_weights(open_server, name):
    width = WIDTHS[name][1]
    with triton.InferenceServerClient(open_server.grpc) as client:
        assert client.get_model_metadata(name).inputs[0].shape == [-1, -1, width]
    if width > 0:
        with Client(open_server.grpc) as client:
            assert client.describe(name).inputs["x"].sequence_axis == 1
            with refusal(
                "INVALID_ARGUMENT", '"x", sequence 1: got shape [3, 5], but the model takes [-1, 6]'
            ):
                client.predict(name, [np.ones((2, 6), "f"), np.ones((3, 5), "f")])


def test_weights_that_disagree_are_refused_at_load(tmp_path):
    g = Graph()
    x = g.input("x", "float32", ["batch", "width"])
    g.output("y", g.Add(g.MatMul(x, g.weights(6, 2)), g.MatMul(x, g.weights(7, 2))))
    assert "6] by [7, 2]" in complaint(g.save(tmp_path / "m.onnx"))


def test_broadcasting_errors_give_the_node_and_both_shapes(open_server, tmp_path):
    with Client(open_server.grpc) as client:
        assert client.predict("broadcast", [np.ones((2, 1), "f")])["y"].values.shape == (1, 2, 6)
        with refusal("INVALID_ARGUMENT", 'cannot broadcast [1, 2, 5] with [6] (Add node "Add0")'):
            client.predict("broadcast", [np.ones((2, 5), "f")])
    g = Graph()
    g.output("y", g.Add(g.input("x", "float32", [2, 5]), g.weights(6)))
    assert 'Add node "Add0": cannot broadcast [2, 5] with [6]' in complaint(
        g.save(tmp_path / "m.onnx")
    )


@pytest.mark.parametrize("name", ["pooled", "mean", "named"])
def test_a_pooled_output_that_declares_a_dynamic_width_gets_no_mask(open_server, name):
    with Client(open_server.grpc) as client:
        output = client.predict(name, [np.ones((2, 6), "f"), np.ones((6, 6), "f")])["y"]
    assert (output.values.ndim, output.mask, output.sequence_axis) == (2, None, None)


@pytest.mark.parametrize("name", ["lstm", "time_first_lstm"])
def test_steps_and_states_are_traced_through_a_recurrent_model(client, model_folder, name):
    random = np.random.default_rng(0)
    # As many sequences as directions, and steps as units, so that no size gives its axis away.
    inputs = {"x": [random.normal(size=(length, 5)).astype("f") for length in (4, 2)]}
    if name == "time_first_lstm":
        inputs["h0"] = random.normal(size=(2, 2, 4)).astype("f")
    y, h = client.predict(name, inputs).values()
    assert (y.values.shape, y.mask.sum(axis=1).tolist()) == ((2, 4, 8), [4, 2])
    assert (h.values.shape, h.mask) == ((2, 2, 4), None)
    for n in range(2):
        axis = 0 if name == "lstm" else 1
        feed = {key: np.expand_dims(each[n], axis) for key, each in inputs.items()}
        steps, state = reference(model_folder / f"{name}.onnx").run(None, feed)
        assert_near(y.unpadded()[n], steps[:, 0])
        assert_near(h.values[n], state[:, 0])
