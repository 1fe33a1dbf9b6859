"""Each rule against finite differences in FP64, through ONNX's Gradient operator."""

import numpy as np
import pytest
from ragtime_client import Client

from examples.local_server import LocalServer
from tests.e2e.gradients.cases import FUNCTIONS, TypedGraph
from tests.e2e.support.calls import assert_same_bits
from tests.e2e.support.company import ample_budgets, predict_in_company

GRADIENT = "ai.onnx.preview.training.Gradient"
STEP = 1e-6
# Each function is served with these types, and with its sizes open or fixed.
FORMS = [("float64", "open"), ("float64", "fixed"), ("float32", "open"), ("float32", "fixed")]


def weighted_sum(g, value):
    """Each element gets another weight, so that a gradient in the wrong place shows."""
    positions = g.CastLike(g.Range(1, g.Add(g.Size(value), 1), 1), value)
    weights = g.Reshape(g.Sin(positions), g.Shape(value), allowzero=1)
    return g.ReduceSum(g.Mul(value, weights), keepdims=0)


def build(function, dtype, sizes):
    g = TypedGraph(dtype, function.opset)
    names = [
        g.input(
            f"x{i}",
            dtype,
            [None if sizes == "open" and isinstance(size, str) else int(size) for size in shape],
        )
        for i, shape in enumerate(function.shapes)
    ]
    results = function.build(g, *names)
    values = results if isinstance(results, list) else [results]
    if function.opset < 15:
        # These opsets lack what weighted_sum needs.
        g.output("loss", g.ReduceSum(g.Sin(values[0]), keepdims=0))
    else:
        g.output("loss", g.Sum(*(weighted_sum(g, value) for value in values)))
    gradients = g.node(GRADIENT, *names, outputs=len(names), xs=names, y="loss")
    for name, gradient in zip(names, np.atleast_1d(gradients).tolist(), strict=True):
        g.output(f"d{name}", gradient)
    return g


@pytest.fixture(scope="module")
def clients(tmp_path_factory):
    """One server has the optimised plans, and the other the graphs as they are written."""
    folder = tmp_path_factory.mktemp("rules")
    names = []
    for name, function in FUNCTIONS.items():
        for dtype, sizes in FORMS:
            names.append(f"{name}-{dtype}-{sizes}")
            build(function, dtype, sizes).save(folder / f"{names[-1]}.onnx")
    flags = [*ample_budgets(names), *(f"--set={name}.batch_axis=none" for name in names)]
    with (
        LocalServer(folder, *flags) as optimised,
        LocalServer(folder, *flags, "--no-rewrites") as as_written,
        Client(optimised.grpc) as first,
        Client(as_written.grpc) as second,
    ):
        yield first, second


def draw(function, seed):
    """FP32 holds the values exactly."""
    random = np.random.default_rng(seed)
    return {
        f"x{i}": np.asarray(
            np.float32(function.domain(random.normal(size=[*map(int, shape)]))), float
        )
        for i, shape in enumerate(function.shapes)
    }


def finite_differences(client, model, point, name):
    nudges = STEP * np.eye(point[name].size).reshape(-1, *point[name].shape)
    items = [point | {name: point[name] + sign * nudge} for sign in (1, -1) for nudge in nudges]
    above, below = client.predict(model, items, outputs="loss")["loss"].values.reshape(2, -1)
    return ((above - below) / (2 * STEP)).reshape(point[name].shape)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_gradient_equals_finite_differences(clients, name):
    points = [draw(FUNCTIONS[name], seed) for seed in range(3)]
    expected = {
        f"d{x}": finite_differences(clients[0], f"{name}-float64-open", points[1], x)
        for x in points[1]
    }
    assert np.abs(expected["dx0"]).max() > 1e-3
    for client in clients:
        for dtype, sizes in FORMS:
            model = f"{name}-{dtype}-{sizes}"
            items = [{x: values.astype(dtype) for x, values in each.items()} for each in points]
            alone, together = (
                client.predict(model, [items[1]]),
                predict_in_company(client, model, items),
            )
            for output, theirs in expected.items():
                ours = alone[output].values[0]
                share = 1e-6 if dtype == "float64" else 1e-4
                assert (ours.dtype, ours.shape) == (dtype, theirs.shape)
                np.testing.assert_allclose(
                    ours, theirs, 0, share * max(1, np.abs(theirs).max()), err_msg=model
                )
                assert_same_bits(together[output].values[1], ours)
