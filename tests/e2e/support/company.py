"""Running items in company, and proving that they were."""

from collections import Counter

import numpy as np
from tritonclient.grpc import service_pb2, service_pb2_grpc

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
