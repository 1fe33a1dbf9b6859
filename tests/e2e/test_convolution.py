"""Networks of convolutions: what is fused, what stays channels-last, and what is refused."""

from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pytest
import tritonclient.grpc as triton
from ragtime_client import Client

from examples.local_server import LocalServer
from tests.e2e.calls import (
    assert_near,
    assert_same_bits,
    complaint,
    model_infer,
    planned_operators,
    reference,
    refusal,
)
from tests.e2e.graphs import Graph

C = 20
SAME = {"pads": [1, 1, 1, 1]}
KINDS = {
    "Conv": lambda g, x: g.Conv(x, g.weights(C, C, 3, 3), g.weights(C), **SAME),
    "Conv-depthwise": lambda g, x: g.Conv(x, g.weights(C, 1, 3, 3), group=C, **SAME),
    "Conv-grouped": lambda g, x: g.Conv(x, g.weights(C, C // 2, 3, 3), group=2, **SAME),
    "Linear": lambda g, x: g.Conv(x, g.weights(C, C, 1, 1)),
    "ConvTranspose": lambda g, x: g.ConvTranspose(
        x, g.weights(C, C // 2, 3, 3), g.weights(C), group=2, **SAME
    ),
}


def batch_norm(g, y):
    return g.BatchNormalization(y, g.weights(C), g.weights(C), g.weights(C), np.full(C, 2, "f"))


# Of a convolution's result y, and its input x. All of each is fused.
ENDINGS = {
    "relu": lambda g, y, x: g.Relu(g.Add(batch_norm(g, y), x)),
    "clip": lambda g, y, x: g.Clip(g.Add(y, g.weights(1, C, 1, 1)), 0.0, 1.5),
    "leaky": lambda g, y, x: g.LeakyRelu(g.Add(g.Mul(2.0, y), 0.5), alpha=0.2),
    "prelu": lambda g, y, x: g.PRelu(g.Add(x, y), g.weights(C, 1, 1)),
    "sigmoid": lambda g, y, x: g.Sigmoid(g.Div(g.Sub(y, g.weights(C, 1, 1)), 3.0)),
    "tanh": lambda g, y, x: g.Tanh(g.Add(y, g.input("bias", "float32", ["n", C, 1, 1]))),
    "hard_sigmoid": lambda g, y, x: g.HardSigmoid(y, alpha=0.3),
    "hard_swish": lambda g, y, x: g.Div(g.Mul(y, g.Clip(g.Add(y, 3.0), 0.0, 6.0)), 6.0),
    "hard_swish_gated": lambda g, y, x: g.Mul(y, g.HardSigmoid(y, alpha=1 / 6)),
    "swish": lambda g, y, x: g.Mul(g.Sigmoid(y), y),
}

# Between two convolutions. None makes the channels move.
MIDDLES = {
    "excite": lambda g, y: g.Mul(y, g.Sigmoid(KINDS["Linear"](g, g.GlobalAveragePool(y)))),
    "split": lambda g, y: g.Concat(*g.Split(y, [5, 15], axis=1, outputs=2)[::-1], axis=-3),
    "slice": lambda g, y: g.Slice(y, [1], [99], [-1]),
    "pad": lambda g, y: g.Pad(y, [0, 0, 1, 0, 0, 0, 2, 1], mode="edge"),
    "resize": lambda g, y: g.Resize(y, None, np.float32([1, 1, 2, 1.5]), mode="linear"),
    "resize_back": lambda g, y: g.Resize(
        g.MaxPool(y, kernel_shape=[2, 2], strides=[2, 2]), None, None, g.Shape(y)
    ),
    "norm": lambda g, y: g.InstanceNormalization(
        batch_norm(g, g.Abs(y)), g.weights(C), g.weights(C)
    ),
    "softmax": lambda g, y: g.Softmax(g.Sub(y, g.ReduceMax(y, [3])), axis=1),
    "round_trip": lambda g, y: g.Transpose(
        g.LayerNormalization(g.Transpose(y, perm=[0, 2, 3, 1]), g.weights(C)), perm=[0, 3, 1, 2]
    ),
    "idle_pool": lambda g, y: g.MaxPool(y, kernel_shape=[1, 1]),
}


def image_graph(build):
    g = Graph()
    return g.output("y", build(g, g.input("x", "float32", ["n", C, "height", "width"])))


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
    for (kind, convolve), (name, end) in product(KINDS.items(), ENDINGS.items()):
        image_graph(lambda g, x, c=convolve, e=end: e(g, c(g, x), x)).save(
            folder / f"{kind}-{name}.onnx"
        )
    for name, middle in MIDDLES.items():
        convolve = KINDS["Conv"]
        image_graph(lambda g, x, c=convolve, m=middle: c(g, m(g, c(g, x)))).save(
            folder / f"{name}.onnx"
        )
    clips().save(folder / "clips.onnx")
    shapeless().save(folder / "shapeless.onnx")
    return folder


@pytest.fixture(scope="module")
def clients(folder):
    with (
        LocalServer(folder, "--max-request-memory=100000000") as server,
        Client(server.grpc) as client,
        triton.InferenceServerClient(server.grpc) as triton_client,
    ):
        yield client, triton_client


def check_alone_and_in_company(clients, path):
    client, triton_client = clients
    random, session = np.random.default_rng(0), reference(path)
    inputs = {
        "x": [
            random.normal(size=(C, *size)).astype("f") for size in [(2, 2), (5, 9), (3, 4), (2, 31)]
        ]
    }
    if len(session.get_inputs()) > 1:
        inputs["bias"] = random.normal(size=(4, C, 1, 1)).astype("f")
    for index, ours in enumerate(client.predict(path.stem, inputs)["y"].unpadded()):
        feed = {name: each[index][None] for name, each in inputs.items()}
        assert_near(ours, session.run(None, feed)[0][0], 1e-5)
        assert_same_bits(ours, model_infer(triton_client, path.stem, feed)[0][0])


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
        LocalServer(folder / f"{name}.onnx", "--no-rewrites") as server,
        Client(server.grpc) as client,
        triton.InferenceServerClient(server.grpc) as triton_client,
    ):
        check_alone_and_in_company((client, triton_client), folder / f"{name}.onnx")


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
