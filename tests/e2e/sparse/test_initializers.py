"""ONNX's sparse weights."""

import numpy as np
import pytest
from onnx import helper, numpy_helper

from tests.e2e.support.calls import complaint
from tests.e2e.support.company import assert_right_in_company
from tests.e2e.support.graphs import Graph


def sparse_tensor(name, values, indices, shape):
    parts = numpy_helper.from_array(values, name), numpy_helper.from_array(indices)
    return helper.make_sparse_tensor(*parts, shape)


@pytest.mark.parametrize("as_coordinates", [False, True])
def test_sparse_weights_and_constants(tmp_path, as_coordinates):
    g = Graph()

    def tensor(name, *shape):
        dense = g.random.standard_normal(shape, np.float32) * (g.random.random(shape) < 0.2)
        indices = np.argwhere(dense) if as_coordinates else np.flatnonzero(dense)
        return sparse_tensor(name, dense[dense != 0], indices, shape)

    # The weights are larger than one of the blocks in which they are packed.
    g.proto.sparse_initializer.append(tensor("weights", 500, 400))
    product = g.MatMul(g.input("x", "float32", ["n", "t", 500]), "weights")
    g.output("y", g.Add(product, g.Constant(sparse_value=tensor("", 400))))
    sequences = [g.random.standard_normal((length, 500), np.float32) for length in (3, 1)]
    assert_right_in_company(g.save(tmp_path / "m.onnx"), sequences)


@pytest.mark.parametrize(
    ("indices", "words"),
    [
        ([1, 6], "its index [6] is outside the shape [2, 3]"),
        ([[0, 1], [0, 3]], "its index [0, 3] is outside"),
        ([2, 2], "do not ascend"),
        ([1, 2, 3], "must be INT64 [2] or [2, 2]"),
    ],
)
def test_wrong_indices_are_refused(tmp_path, indices, words):
    g = Graph()
    g.proto.sparse_initializer.append(
        sparse_tensor("w", np.float32([1, 2]), np.int64(indices), [2, 3])
    )
    g.output("y", g.Add(g.input("x", "float32", [2, 3]), "w"))
    message = complaint(g.save(tmp_path / "m.onnx"))
    assert 'weight "w"' in message
    assert words in message
