"""Checks that an item has the same bits alone and "in company": in a minibatch with other items."""

from collections import Counter

import numpy as np
from onnxruntime.capi import onnxruntime_pybind11_state as errors
from ragtime_client import Client
from tritonclient.grpc import service_pb2, service_pb2_grpc

from examples.local_server import LocalServer
from tests.e2e.support.calls import (
    assert_near,
    assert_same_bits,
    model_infer,
    placed_operators,
    reference,
)

# A budget that holds all the items of any test.
AMPLE_ROWS = 10_000_000


def ample_budgets(names):
    """The flags that let each of these models take a whole request in one minibatch."""
    return [f"--set={name}.max_rows={AMPLE_ROWS}" for name in names]


def minibatches(client, model):
    """How many minibatches of each size the model has run.

    These are the counts behind ragtime_minibatch_items. The page of metrics has them for all models
    at once, which is too slow to read for each call to a server of thousands.
    """
    stub = service_pb2_grpc.GRPCInferenceServiceStub(client._stub.channel)
    (statistics,) = stub.ModelStatistics(service_pb2.ModelStatisticsRequest(name=model)).model_stats
    return Counter({each.batch_size: each.compute_infer.count for each in statistics.batch_stats})


def predict_in_company(client, model, inputs, **options):
    """Calls Predict, and asserts that each of the items shared its minibatch with another."""
    before = minibatches(client, model)
    prediction = client.predict(model, inputs, **options)
    sizes = sorted((minibatches(client, model) - before).elements())
    assert sizes and sizes[0] > 1, f"an item of {model} had no company: minibatches of {sizes}"
    return prediction


def assert_same_bits_in_company(client, model, inputs, alone, outputs=None):
    """Runs the items in company, checks them against `alone`, and returns the prediction.

    `alone` has a list for each item, with the results that the item got by itself. The results are
    those of the named `outputs`, or by default of all the model's outputs, in order.
    """
    prediction = predict_in_company(client, model, inputs)
    for name, results in zip(outputs or prediction, zip(*alone, strict=True), strict=True):
        for in_company, by_itself in zip(prediction[name].unpadded(), results, strict=True):
            assert_same_bits(in_company, by_itself)
    return prediction


def assert_right_in_company(path, sequences, max_rows=AMPLE_ROWS):
    """For a model of one input and one output, which it returns for all the sequences together."""
    with (
        LocalServer(f"m={path}", f"--set=m.max_rows={max_rows}") as server,
        Client(server.grpc) as client,
    ):
        (together,) = predict_in_company(client, "m", sequences).values()
    with (
        LocalServer(f"m={path}", "--set=m.max_rows=1", "--threads=1") as server,
        Client(server.grpc) as client,
    ):
        (alone,) = client.predict("m", sequences).values()
    assert_same_bits(together.values, alone.values)
    session = reference(path)
    for sequence, ours in zip(sequences, together.unpadded(), strict=True):
        assert_near(ours, session.run(None, {session.get_inputs()[0].name: sequence[None]})[0][0])
    return together


def assert_node_is_right(client, triton_client, model, graph, candidates):
    """Checks each feed that ONNX Runtime accepts against it, and then all of them in company."""
    session = reference(graph.model().SerializeToString())
    feeds, answers = [], []
    for feed in candidates:
        try:
            expected = session.run(None, feed)
        except (errors.Fail, errors.InvalidArgument, errors.RuntimeException):
            assert feeds, "the case itself must be valid"
            continue
        actual = model_infer(triton_client, model, feed)
        for ours, theirs in zip(actual, expected, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=2e-5, atol=2e-5, strict=True)
        if not answers or actual[0].ndim == answers[0][0].ndim:
            feeds.append(feed)
            answers.append(actual)

    inputs = {name: [feed[name] for feed in feeds] for name in feeds[0]}
    assert_same_bits_in_company(client, model, inputs, answers)


def assert_device_agrees_with_cpu(path, sequences, precision, share):
    """For a classifier, all of which must be on the device."""
    steps = placed_operators(path, f"--precision={precision}")
    assert {place for _, place in steps} == {"opencl"}
    copies = [op for op, _ in steps if op.endswith("load")]
    assert copies == ["ragtime.Upload", "ragtime.Download"]
    for memory in ("buffer", "image"):
        settings = "device=opencl", f"precision={precision}", f"device_memory={memory}"
        flags = [*(f"--set=device.{each}" for each in settings), *ample_budgets(["device"])]
        with (
            LocalServer(f"cpu={path}", f"device={path}", *flags) as server,
            Client(server.grpc) as client,
        ):
            (expected,) = client.predict("cpu", sequences).values()
            (together,) = predict_in_company(client, "device", sequences).values()
            (alone,) = client.predict("device", sequences[-1:]).values()
        assert_near(together.values, expected.values, share)
        assert_same_bits(alone.values[0], together.values[-1])


def other_values(x):
    """An array of the same shape and type, within the same domain for any operator."""
    if x.dtype == bool:
        return np.asarray(~x)
    if x.dtype.kind == "f":
        return np.asarray(np.flip(x) / 2, x.dtype)
    return np.roll(x, 1)


def companions(feed, data):
    """The feed, and others that differ from it, which a node may or may not accept.

    The first has other values in the input `data`, so that reading a neighbour's values shows. The
    rest have more rows, and fewer.
    """

    def change_rows(change):
        return {name: change(x) if x.ndim > 1 else x for name, x in feed.items()}

    flipped = change_rows(lambda x: x[::-1])
    if data in feed:
        flipped[data] = other_values(feed[data])
    longer = change_rows(lambda x: np.concatenate([x[::-1], x]))
    return [feed, flipped, longer, change_rows(lambda x: x[-1:])]
