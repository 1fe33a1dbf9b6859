"""Sequences of tensors whose length depends on the input, and optionals that may be empty."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from tests.e2e.support.company import assert_right_in_company
from tests.e2e.support.graphs import Graph

TENSOR = helper.make_tensor_type_proto(TensorProto.FLOAT, None)
STEP = helper.make_tensor_type_proto(TensorProto.FLOAT, [None, 1, 4])
COUNTERS = {"trip": ("int64", []), "going": ("bool", [])}


def recurrence(g, x, position=None):
    """A Python loop over x.unbind(1) that appends to a list, and then stacks that."""
    steps, weights = g.SplitToSequence(x, axis=1, keepdims=0), g.weights(4, 4)

    def body(s, trip, going, state, outputs):
        state = s.Tanh(s.Add(s.MatMul(state, weights), s.SequenceAt(steps, trip)))
        return going, state, s.SequenceInsert(outputs, state, position)

    loop = g.subgraph(COUNTERS | {"state": ("float32", None), "outputs": ("float32", None)}, body)
    loop.input[3].type.CopyFrom(helper.make_sequence_type_proto(TENSOR))
    start = g.ReduceMean(x, [1], keepdims=0)
    first = g.SequenceEmpty() if position is None else g.SequenceConstruct(start)
    _, outputs = g.Loop(g.SequenceLength(steps), True, start, first, body=loop, outputs=2)
    return g.ConcatFromSequence(outputs, axis=1, new_axis=1)


def uneven_chunks(g, x):
    parts = g.SplitToSequence(x, 2, axis=1)
    last = g.ReduceSum(g.SequenceAt(parts, -1), [1])
    return g.Add(g.ConcatFromSequence(parts, axis=1), last)


def loop_over_chunks(g, x, axis, first):
    """The last chunk may be shorter, and the shortest input has none."""
    chunks = g.SplitToSequence(g.Slice(x, [1], [99], [1]), 3, axis=1)

    def body(s, trip, going, results):
        return going, s.SequenceInsert(results, s.Softmax(s.SequenceAt(chunks, trip), axis=1))

    loop = g.subgraph(COUNTERS | {"results": ("float32", None)}, body)
    loop.input[2].type.CopyFrom(helper.make_sequence_type_proto(TENSOR))
    results = g.Loop(g.SequenceLength(chunks), True, g.SequenceConstruct(first), body=loop)
    return g.ConcatFromSequence(results, axis=axis)


def unbound(g, x):
    """This is how PyTorch writes x.unbind(1)[-1]."""
    return g.SequenceAt(g.SplitToSequence(x, 1, axis=1, keepdims=0), -1)


def erased(g, x):
    steps = g.SequenceInsert(g.SplitToSequence(x, axis=1), g.ReduceMax(x, [1]))
    return g.ConcatFromSequence(g.SequenceErase(steps, 0), axis=1)


def optional_shift(g, x):
    shift = g.If(
        g.Greater(g.ReduceSum(x, keepdims=0), 0.0),
        then_branch=g.subgraph({}, lambda s: [s.Optional(s.ReduceMean(x, [1]))]),
        else_branch=g.subgraph({}, lambda s: [s.Optional(type=STEP)]),
    )
    return g.If(
        g.OptionalHasElement(shift),
        then_branch=g.subgraph({}, lambda s: [s.Sub(x, s.OptionalGetElement(shift))]),
        else_branch=g.subgraph({}, lambda s: [s.Neg(x)]),
    )


BUILDERS = {
    "appending": recurrence,
    "prepending": lambda g, x: recurrence(g, x, 0),
    "uneven_chunks": uneven_chunks,
    "joined": lambda g, x: loop_over_chunks(g, x, 1, x),
    "joined_from_the_end": lambda g, x: loop_over_chunks(g, x, -2, g.ReduceMax(x, [1])),
    "unbound": unbound,
    "erased": erased,
    "optional": optional_shift,
}


@pytest.mark.parametrize("name", BUILDERS)
def test_agrees_with_onnx_runtime_alone_and_in_company(tmp_path, name):
    g = Graph()
    g.output("y", BUILDERS[name](g, g.input("x", "float32", ["batch", "steps", 4])))
    onnx.save(g.model(), tmp_path / "m.onnx")
    random = np.random.default_rng(0)
    sequences = [random.normal((-1) ** n, 1, (n, 4)).astype("f") for n in (5, 1, 2, 8)]
    assert_right_in_company(tmp_path / "m.onnx", sequences)
