"""ONNX's deterministic node tests, as the installed onnx package makes them."""

import re
import warnings
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases

from tests.e2e.operators.wrapping import SMALL_TYPES, wrap

NUMERIC = {*range(TensorProto.FLOAT, TensorProto.UINT64 + 1), TensorProto.BFLOAT16} - {
    TensorProto.STRING
}

# These cancel large terms to leave values near 0, and then ask for more digits than their types
# keep. They get an absolute tolerance of 1e-6.
ILL_CONDITIONED = re.compile(
    r"dft_inverse(_opset19)?|geglu(_approximate_none)?(_expanded)?"
    r"|logsoftmax_small_log_probability_float(32|64)_.*_expanded(_ver18)?"
)


@dataclass
class NodeTest:
    kind: str
    """Which of the types beyond plain numbers its inputs and outputs have."""
    model: onnx.ModelProto
    feed: dict
    expected: dict
    relative_tolerance: float
    absolute_tolerance: float

    def assert_close(self, name, actual):
        """As in ONNX's own runner, but halves may be a step or two off: ours round only once."""
        expected = self.expected[name]
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if actual.dtype.kind in "biuO":
            np.testing.assert_array_equal(actual, expected)
            return
        of_type = {"float16": 2**-8, "bfloat16": 2**-6}.get(actual.dtype.name, 0)
        tolerance = max(of_type, self.relative_tolerance)
        actual, expected = actual.astype(float), expected.astype(float)
        np.testing.assert_allclose(actual, expected, tolerance, self.absolute_tolerance)


def kind_of(case):
    """Returns None for a test that is random, or that has complex numbers or maps."""
    if "bernoulli" in case.name or "training_dropout" in case.name:
        return None
    ports = [*case.model.graph.input, *case.model.graph.output]
    if any(port.type.WhichOneof("value") in ("sequence_type", "optional_type") for port in ports):
        return "sequences and optionals"
    types = {port.type.tensor_type.elem_type for port in ports} - NUMERIC
    if types <= {TensorProto.STRING}:
        return "strings" if types else "numbers"
    return "small types" if types <= SMALL_TYPES else None


def as_array(x):
    if x is None or isinstance(x, list):
        return x and [as_array(each) for each in x]
    array = numpy_helper.to_array(x) if isinstance(x, TensorProto) else np.asarray(x)
    return array.astype(object) if array.dtype.kind == "U" else array


def by_name(ports, values):
    return dict(zip((port.name for port in ports), map(as_array, values), strict=True))


def collect():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Some cases overflow or divide by zero on purpose.
        cases = collect_testcases(None)
    for case in filter(kind_of, cases):
        ((inputs, outputs),) = case.data_sets
        graph = case.model.graph
        feed, expected = by_name(graph.input, inputs), by_name(graph.output, outputs)
        name = case.name.removeprefix("test_")
        tolerance = 1e-6 if ILL_CONDITIONED.fullmatch(name) else case.atol
        yield name, NodeTest(kind_of(case), *wrap(case.model, feed, expected), case.rtol, tolerance)


CASES = dict(collect())
