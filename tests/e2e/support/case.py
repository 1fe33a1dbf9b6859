"""One node with its inputs, and seeded values for them."""

import numpy as np

RANDOM = np.random.default_rng(0)


class Case:
    def __init__(self, op, *inputs, opset=21, outputs=1, **attributes):
        self.op, self.opset, self.outputs, self.attributes = op, opset, outputs, attributes
        self.inputs = [None if each is None else np.asarray(each) for each in inputs]


def values(*shape, dtype="float32"):
    if dtype == "bool":
        return np.asarray(RANDOM.random(shape) < 0.5)
    if np.dtype(dtype).kind == "f":
        return np.asarray(RANDOM.normal(0, 2, shape), dtype)
    return np.asarray(RANDOM.integers(-9, 10, shape)).astype(dtype)


def positive(*shape, dtype="float32"):
    return np.asarray(np.abs(values(*shape, dtype=dtype)) + 1, dtype)
