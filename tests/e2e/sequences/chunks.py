"""Ways to send a sequence in chunks."""

import itertools

import numpy as np
from ragtime_client import Prediction
from ragtime_client import _messages as pb
from ragtime_client._stub import plain_errors


def random_cuts(random, length):
    """The bounds of chunks of mixed sizes, some of which are empty."""
    most = int(random.choice([1, 3, 12, length + 1]))
    bounds = [0]
    while bounds[-1] < length or len(bounds) == 1:
        bounds.append(min(bounds[-1] + int(random.integers(0, most + 1)), length))
    return list(itertools.pairwise(bounds))


def steps(array, axis, begin, end):
    return array[(slice(None),) * axis + (slice(begin, end),)]


def joined(predictions):
    """Each output's steps in all the chunks, or its last value if it has no steps."""
    predictions = [each for each in predictions if each]
    return {
        name: last.values[0]
        if last.sequence_axis is None
        else np.concatenate([each[name].values[0] for each in predictions], last.sequence_axis - 1)
        for name, last in predictions[-1].items()
    }


def streamed(client, model, chunks, ends_with_last=False):
    with client.sequence(model) as sequence:
        answers = [
            sequence.send(chunk, end=ends_with_last and index == len(chunks) - 1)
            for index, chunk in enumerate(chunks)
        ]
    return joined([*answers, sequence.close()])


def chunk_request(model, sequence_id, values=None, **fields):
    """A Predict with these fields, each without its prefix "sequence_" if it has one."""
    names = {"start": "sequence_start", "end": "sequence_end", "number": "sequence_chunk"}
    inputs = [] if values is None else [pb.Input(sequences=[pb.Sequence(floats=values)])]
    fields = {names.get(name, name): value for name, value in fields.items()}
    return pb.PredictRequest(model=model, sequence_id=sequence_id, inputs=inputs, **fields)


def send(client, *arguments, timeout=60, **fields):
    """Sends a `chunk_request`, with none of the client's bookkeeping."""
    with plain_errors():
        return Prediction(
            client._stub.call("Predict", chunk_request(*arguments, **fields), timeout)
        )


def start_sending(channel, *arguments, timeout=60, **fields):
    call = channel.unary_unary("/ragtime.v1.Inference/Predict", None, pb.PredictResponse.FromString)
    return call.future(chunk_request(*arguments, **fields).SerializeToString(), timeout=timeout)
