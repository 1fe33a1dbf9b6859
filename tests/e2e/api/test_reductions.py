"""Predict's reductions."""

import asyncio
import json

import numpy as np
import pytest
from ragtime_client import AsyncClient, Client

from examples.local_server import LocalServer
from tests.e2e.support.calls import assert_same_bits, refusal, run

X = [np.random.default_rng(n).normal(size=(n, 2)).astype(np.float32) for n in (3, 1, 700)]
POOLS = {
    "mean": lambda x: x.mean(axis=0, dtype=float).astype(x.dtype),
    "max": lambda x: x.max(axis=0),
    "first": lambda x: x[0],
    "last": lambda x: x[-1],
}


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("name", POOLS)
def test_pools_the_real_steps_wherever_their_axis_is(client, name, normalize):
    prediction = client.predict("reshaper", X, reduce=name, normalize=normalize, padding_value=99)

    def expected(pool, cut=slice(None)):
        pooled = np.stack([pool(x[cut]) for x in X])
        return pooled / np.linalg.norm(pooled, axis=1, keepdims=True) if normalize else pooled

    for output, values in {
        "time_first": expected(POOLS[name]),
        "time_last": expected(POOLS[name]),
        "strided": expected(POOLS[name], slice(None, None, 2)),
        "mean": expected(POOLS["mean"]),  # It has no steps, and is passed over.
    }.items():
        np.testing.assert_allclose(prediction[output].values, values, rtol=1e-6, strict=True)
        assert prediction[output].mask is None


def test_each_output_may_have_its_own(client):
    outputs = ["time_first", "strided"]
    prediction = client.predict(
        "reshaper", X, outputs=outputs, reduce={"strided": "max"}, normalize={"time_first": True}
    )
    assert prediction["strided"].values.shape == (3, 2)
    steps = prediction["time_first"]
    np.testing.assert_allclose(np.linalg.norm(steps.values, axis=2), steps.mask, rtol=1e-6)


@pytest.mark.parametrize("normalize", [False, True])
def test_argmax_comes_with_its_score(client, normalize):
    options = {"outputs": "time_first", "reduce": "argmax", "padding_value": -1}
    places, scores = client.predict("reshaper", X, normalize=normalize, **options).values()
    assert places.lengths.tolist() == scores.lengths.tolist() == list(map(len, X))
    assert places.values[1, 1:3].tolist() == [-1, -1]
    for x, place, score in zip(X, places.unpadded(), scores.unpadded(), strict=True):
        assert_same_bits(place, x.argmax(axis=1))
        values = np.exp(x) / np.exp(x).sum(axis=1, keepdims=True) if normalize else x
        np.testing.assert_allclose(score, values.max(axis=1), rtol=1e-6, strict=True)


def test_argmax_over_steps_with_ties_nan_and_none(client):
    prediction = client.predict("double", [[1, 5, 5], [1, np.nan, 9], []], reduce="argmax")
    assert list(prediction) == ["y", "y.score"]
    assert (prediction["y"].values.tolist(), prediction["y"].mask) == ([1, 1, -1], None)
    np.testing.assert_equal(prediction["y.score"].values, [10, np.nan, 0])


def test_edges(client):
    for name in POOLS:
        pooled = client.predict("double", [[], [2]], reduce=name, padding_value=-3)["y"]
        assert pooled.values.tolist() == [-3, 4]
    assert client.predict("double_bytes", [[1, 9], [2]], reduce="max")["y"].values.tolist() == [
        18,
        4,
    ]
    unit = client.predict("double", [[0, 0], [3e37, 4e37]], normalize=True)["y"].values
    np.testing.assert_allclose(unit, [[0, 0], [0.6, 0.8]], rtol=1e-6)


def test_refusals(client):
    with refusal("INVALID_ARGUMENT", 'output "mean": it has no sequence axis'):
        client.predict("reshaper", X, outputs="mean", reduce="last")
    with refusal("INVALID_ARGUMENT", 'output "y": it is UINT8, but this reduction takes FP32'):
        client.predict("double_bytes", [[1]], reduce="mean")
    with refusal("INVALID_ARGUMENT", "no axis left to normalise"):
        client.predict("double", [[1]], reduce="mean", normalize=True)
    with pytest.raises(ValueError, match="'sum', which is none of mean, max"):
        client.predict("double", [[1]], reduce="sum")


def test_the_limit_is_on_the_reduced_reply(model_folder):
    with (
        LocalServer(model_folder / "reshaper.onnx", "--max-reply-bytes=4000") as server,
        Client(server.grpc) as client,
    ):
        with refusal("RESOURCE_EXHAUSTED"):
            client.predict("reshaper", X, outputs="time_first")
        assert len(client.predict("reshaper", X, outputs="time_first", reduce="mean")) == 1


def test_other_clients(server):
    async def pool():
        async with AsyncClient(server.grpc) as client:
            return await client.predict("double", [[1, 2], [5]], reduce="mean")

    assert asyncio.run(pool())["y"].values.tolist() == [3, 10]

    def predict(*flags):
        command = ["predict", "--server", server.grpc, "double", "-", "--format=json", *flags]
        outputs = json.loads(run("ragtime", *command, input="[[4, 4], [5]]").stdout)["outputs"]
        return {name: output["values"] for name, output in outputs.items()}

    assert predict("--reduce=last") == {"y": [8, 10]}
    assert predict("--reduce=argmax", "--normalize") == {"y": [0, 0], "y.score": [0.5, 1]}
