"""Replies that are wider than any sequence, and whose masks have holes, in the clients."""

import json

import numpy as np
import pytest
from ragtime_client import Client
from ragtime_client import _messages as pb

from tests.e2e.support.calls import assert_same_bits, run
from tests.e2e.support.stand_in import port, stand_in

MASK = np.array([[0, 1, 0, 1, 0], [1, 1, 0, 0, 0], [0, 0, 0, 0, 0]], bool)
COMPUTED = [4, 2, 0]
VALUES = np.arange(30, dtype=np.float32).reshape(3, 5, 2)
KEPT = [[[2, 3], [6, 7]], [[10, 11], [12, 13]], []]
MODEL = pb.DescribeResponse(model="m", inputs=[port("x", "INT64", [-1])])


def reply_for(count):
    """The same values twice: "y" has its steps first, and "z" last."""

    def output(name, values, axis, shapes):
        return pb.Output(
            name=name,
            datatype="FP32",
            shape=values[:count].shape,
            data=values[:count].tobytes(),
            sequence_shapes=[pb.Shape(sizes=shape) for shape in shapes[:count]],
            sequence_axis=axis,
            mask=MASK[:count].tobytes(),
        )

    y = output("y", VALUES, 1, [(steps, 2) for steps in COMPUTED])
    z = output("z", VALUES.swapaxes(1, 2), 2, [(2, steps) for steps in COMPUTED])
    return pb.PredictResponse(model="m", outputs=[y, z])


@pytest.fixture(scope="module")
def address():
    with stand_in(MODEL, reply_for(3)) as (address, _):
        yield address


def predict(address, *flags, text="[[1], [2], [3]]"):
    result = run("ragtime", "predict", "m", "-", "--server", address, *flags, input=text)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_python(address):
    with Client(address) as client:
        y, z = client.predict("m", [[1], [2], [3]]).values()
    assert [each.tolist() for each in y.unpadded()] == KEPT
    assert [each.T.tolist() for each in z.unpadded()] == KEPT
    assert y.lengths.tolist() == z.lengths.tolist() == [2, 2, 0]
    assert_same_bits(y.values, VALUES)
    assert_same_bits(y.mask, MASK)
    assert np.shares_memory(y.unpadded()[1], y.values)


def test_json(address):
    y = json.loads(predict(address, "--format=json"))["outputs"]["y"]
    assert (y["values"], y["mask"]) == (VALUES.tolist(), MASK.tolist())
    assert (y["lengths"], y["sequence_shapes"]) == ([2, 2, 0], [[4, 2], [2, 2], [0, 2]])


def test_json_lines():
    with stand_in(MODEL, reply_for(1)) as (address, _):
        line = json.loads(predict(address, "--format=jsonl", text="[1]"))
    assert line["outputs"] == {"y": [[2, 3], [6, 7]], "z": [[2, 6], [3, 7]]}


def test_table(address):
    assert predict(address).splitlines()[:3] == [
        'output "y": FP32 [3, 5, 2]',
        "  sequence  shape           mask   values",
        "  0         [2, 2]          01010  0 1 2 3 4 5 ...",
    ]


def test_npy(address, tmp_path):
    predict(address, "--format=npy", f"--folder={tmp_path}")
    assert_same_bits(np.load(tmp_path / "y.npy"), VALUES)
    assert_same_bits(np.load(tmp_path / "z.mask.npy"), MASK)
