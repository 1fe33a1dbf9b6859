"""Networks of convolutions: what is fused, what stays channels-last, and what is refused."""

from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pytest
import tritonclient.grpc as triton
from ragtime_client import Client

from examples.local_server import LocalServer
from tests.e2e.support.calls import (
    assert_near,
    assert_same_bits,
    complaint,
    model_infer,
    planned_operators,
    reference,
    refusal,
)
from tests.e2e.support.company import (
    ample_budgets,
    assert_right_in_company,
    assert_same_bits_in_company,
)
from tests.e2e.support.graphs import Graph
from tests.e2e.support.image_networks import (
    ENDINGS,
    KINDS,
    MIDDLES,
    C,
    all_networks,
    image_graph,
    ragged_inputs,
)


def clips():
    g = Graph()
    x = g.input("x", "float32", ["n", "channels", "samples"])
    return g.output("y", g.Conv(x, g.weights(4, 2, 10), strides=[5]))


def shapeless():
    g = Graph()
    return g.output(
        "y",
        g.Conv(
            g.input("x", "float32", None), g.weights(4, 2, 3), dilations=[2], auto_pad="SAME_LOWER"
        ),
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("convolutions")
    for name, graph in all_networks().items():
        graph.save(folder / f"{name}.onnx")
    clips().save(folder / "clips.onnx")
    shapeless().save(folder / "shapeless.onnx")
    return folder


@pytest.fixture(scope="module")
def clients(folder):
    budgets = ample_budgets(path.stem for path in folder.iterdir())
    with (
        LocalServer(folder, "--max-request-memory=100000000", *budgets) as server,
        Client(server.grpc) as client,
        triton.InferenceServerClient(server.grpc) as triton_client,
    ):
        yield client, triton_client


def check_alone_and_in_company(clients, path):
    client, triton_client = clients
    session = reference(path)
    inputs = ragged_inputs(session)
    alone = []
    for sequences in zip(*inputs.values(), strict=True):
        feed = {name: each[None] for name, each in zip(inputs, sequences, strict=True)}
        ours = model_infer(triton_client, path.stem, feed)[0][0]
        assert_near(ours, session.run(None, feed)[0][0], 1e-5)
        alone.append([ours])
    assert_same_bits_in_company(client, path.stem, inputs, alone, ["y"])


@pytest.mark.parametrize(("kind", "ending"), list(product(KINDS, ENDINGS)))
def test_what_follows_a_convolution_is_fused(clients, folder, kind, ending):
    steps = planned_operators(path := folder / f"{kind}-{ending}.onnx")
    assert steps == {
        f"ragtime.{kind.partition('-')[0]}": 1,
        "Transpose": 3 if ending == "tanh" else 2,
    }
    check_alone_and_in_company(clients, path)


@pytest.mark.parametrize("name", MIDDLES)
def test_channels_stay_last_between_convolutions(clients, folder, name):
    steps = planned_operators(path := folder / f"{name}.onnx")
    assert steps["Transpose"] == 2
    assert steps["ragtime.MaxPool"] == (name == "resize_back")
    check_alone_and_in_company(clients, path)


@pytest.mark.parametrize(
    "name", ["Conv-depthwise-prelu", "ConvTranspose-relu", "resize_back", "norm"]
)
def test_a_graph_as_written_gives_the_same(folder, name):
    with (
        LocalServer(folder / f"{name}.onnx", "--no-rewrites", *ample_budgets([name])) as server,
        Client(server.grpc) as client,
        triton.InferenceServerClient(server.grpc) as triton_client,
    ):
        check_alone_and_in_company((client, triton_client), folder / f"{name}.onnx")


# The shape of the kernel, the size of a large input, and the attributes.
TRANSPOSED = {
    "1d": ([16], [5000], {"strides": [8], "pads": [4, 4]}),
    "1d_with_gaps": ([2], [9000], {"strides": [5], "dilations": [2], "output_padding": [3]}),
    "2d": ([4, 3], [90, 70], {"strides": [2, 1], "pads": [3, 1, 0, 1], "group": 2}),
    "2d_depthwise": ([3, 3], [190, 120], {"strides": [2, 2], "pads": [1, 1, 1, 1], "group": 8}),
    "2d_dilated": ([3, 2], [150, 40], {"dilations": [3, 2]}),
    "3d": ([3, 2, 2], [60, 9, 8], {"strides": [2, 2, 1]}),
}


@pytest.mark.parametrize("name", TRANSPOSED)
def test_a_transposed_convolution_keeps_its_bits_when_threads_divide_it(tmp_path, name):
    kernel, size, attributes = TRANSPOSED[name]
    g = Graph()
    x = g.input("x", "float32", ["n", 8, *"dhw"[: len(size)]])
    filters = 1 if attributes.get("group") == 8 else 6
    y = g.ConvTranspose(x, g.weights(8, filters, *kernel), **attributes)
    path = g.output("y", g.LeakyRelu(y)).save(tmp_path / "m.onnx")
    images = [g.random.normal(0, 1, (8, n, *size[1:])).astype("f") for n in (size[0], 7)]
    assert_right_in_company(path, images)


def test_a_pool_whose_indices_are_used_is_no_identity(tmp_path):
    g = image_graph(lambda g, x: g.MaxPool(x, kernel_shape=[1, 1], outputs=2)[1])
    assert planned_operators(g.save(tmp_path / "m.onnx"))["ragtime.MaxPool"] == 1


def test_the_first_opset_of_max_pool(tmp_path):
    g = Graph(1)
    g.output("y", g.MaxPool(g.input("x", "float32", ["n", 1, "t"]), kernel_shape=[2], pads=[1, 0]))
    with LocalServer(g.save(tmp_path / "m.onnx")) as server, Client(server.grpc) as client:
        assert client.predict("m", [[[-3, -1, -2]]])["y"].values.tolist() == [[[-3, -1, -1]]]


def test_masks_follow_strides(clients):
    y = clients[0].predict("clips", [np.ones((2, n), "f") for n in (10, 14, 15, 52)])["y"]
    assert (y.sequence_axis, y.mask.sum(axis=1).tolist()) == (2, [1, 1, 2, 9])


def test_same_padding_counts_the_dilation(clients, folder):
    x = np.random.default_rng(0).normal(size=(1, 2, 6)).astype("f")
    g = Graph()
    g.output(
        "y",
        g.Conv(g.input("x", "float32", [1, 2, 6]), g.weights(4, 2, 3), dilations=[2], pads=[2, 2]),
    )
    expected = reference(g.model().SerializeToString()).run(None, {"x": x})[0]
    assert_near(model_infer(clients[1], "shapeless", {"x": x})[0], expected)


def test_a_bad_clip_names_the_node_and_spares_the_others(clients):
    client, good = clients[0], np.ones((2, 30), "f")
    expected = client.predict("clips", [good])["y"].values

    def call(kind):
        if kind == "good":
            assert_same_bits(client.predict("clips", [good])["y"].values, expected)
        elif kind == "short":
            with refusal(
                "INVALID_ARGUMENT", "sequence 1: an input of 9", "spans 10", 'Conv node "Conv0"'
            ):
                client.predict("clips", [good, good[:, :9]])
        else:
            with refusal("INVALID_ARGUMENT", "has 3 channels", "take 2", 'Conv node "Conv0"'):
                client.predict("shapeless", [np.ones((3, 30), "f")])

    with ThreadPoolExecutor(12) as pool:
        list(pool.map(call, ["good", "short", "channels"] * 60))
    with refusal("INVALID_ARGUMENT", "got shape [3, 30], but the model takes [2, -1]"):
        client.predict("clips", [np.ones((3, 30), "f")])


@pytest.mark.parametrize(
    ("op", "weights", "attributes", "message"),
    [
        ("Conv", (4, C, 3, 3), {"strides": [1, 0]}, "strides is [1, 0], but each must be from 1"),
        ("Conv", (4, C, 3, 3), {"pads": [0, 0, -1, 0]}, "pads is [0, 0, -1, 0]"),
        ("Conv", (4, C, 3, 3), {"dilations": [2**40, 1]}, "dilations is"),
        (
            "Conv",
            (4, 3, 3, 3),
            {},
            f"has {C} channels, but weights of shape [4, 3, 3, 3] in 1 groups take 3",
        ),
        ("Conv", (5, C // 2, 3, 3), {"group": 2}, "are not filters in 2 groups"),
        ("Conv", (4, C, 3, 3), {"group": 0}, "group must be positive"),
        ("Conv", (4, C, 3), {}, "its input has 4 axes, but a kernel of [3] takes 3"),
        ("Conv", (4, C, 3, 3), {"kernel_shape": [3, 2]}, "do not fit a kernel of [3, 3]"),
        ("Conv", (4, C, 3, 3), {"auto_pad": "SAME"}, 'auto_pad "SAME"'),
        ("Conv", (4, C, 3, 3), {"activation": 1}, 'attribute "activation" is not supported'),
        ("ConvTranspose", (C, 4, 3, 3), {"strides": [0, 1]}, "strides is [0, 1]"),
        ("MaxPool", None, {"kernel_shape": [2, 2], "strides": [0, 0]}, "strides is [0, 0]"),
        ("AveragePool", None, {}, "it has no kernel_shape"),
    ],
)
def test_a_wrong_node_is_refused_at_load(tmp_path, op, weights, attributes, message):
    g = image_graph(
        lambda g, x: g.node(op, x, *([g.weights(*weights)] if weights else []), **attributes)
    )
    said = complaint(g.save(tmp_path / "m.onnx"))
    assert f'{op} node "{op}0"' in said
    assert message in said
