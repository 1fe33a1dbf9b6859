"""One model with Triton's state and control inputs, and a script of calls with their outcomes.

Ragtime must give these outcomes, and test_exports_triton.py checks that a real Triton does.
"""

import queue

import numpy as np
import tritonclient.grpc as triton
from tritonclient.utils import InferenceServerException

from tests.e2e.support.calls import triton_inputs
from tests.e2e.support.graphs import Graph

TENSORS = """
max_batch_size: 4
input { name: "x" data_type: TYPE_FP32 dims: [1] }
output { name: "y" data_type: TYPE_FP32 dims: [5] }
"""
CONTROLS = """
max_sequence_idle_microseconds: 2000000
control_input { name: "START" control { kind: CONTROL_SEQUENCE_START fp32_false_true: [0, 1] } }
control_input { name: "END" control { kind: CONTROL_SEQUENCE_END int32_false_true: [-1, 7] } }
control_input { name: "READY" control { kind: CONTROL_SEQUENCE_READY bool_false_true: [0, 1] } }
control_input { name: "ID" control { kind: CONTROL_SEQUENCE_CORRID data_type: TYPE_UINT64 } }
"""
STATE = """
state {
  input_name: "before" output_name: "after" data_type: TYPE_FP32 dims: [-1]
  initial_state { name: "first" data_type: TYPE_FP32 dims: [1] data_file: "hundred" }
}
"""


def save_model(folder):
    """y is the total so far, which starts at 100, and then the four control inputs."""
    g = Graph()
    after = g.Add(g.input("x", "float32", ["n", 1]), g.input("before", "float32", ["n", 1]))
    types = {"START": "float32", "END": "int32", "READY": "bool", "ID": "uint64"}
    controls = [g.Cast(g.input(name, dtype, ["n", 1]), to=1) for name, dtype in types.items()]
    g.output("y", g.Concat(after, *controls, axis=1)).output("after", after)
    g.save(folder / "1/model.onnx")
    (folder / "initial_state").mkdir()
    (folder / "initial_state/hundred").write_bytes(np.float32(100).tobytes())
    config = f"{TENSORS} sequence_batching {{ oldest {{}} {CONTROLS} {STATE} }}"
    (folder / "config.pbtxt").write_text(config)


REFUSED = "StatusCode.INVALID_ARGUMENT"
START, END = {"sequence_start": True}, {"sequence_end": True}

# Each call has its id, its flags, its input's shape, and the outcome.
CALLS = [
    (0, {}, [1, 1], REFUSED),
    ("", START, [1, 1], REFUSED),
    (5, {}, [1, 1], REFUSED),
    (5, END, [1, 1], REFUSED),
    (5, START, [2, 1], REFUSED),
    (5, START, [1, 1], [101, 1, -1, 1, 5]),
    (6, START, [1, 1], [101, 1, -1, 1, 6]),
    (5, {}, [1, 1], [102, 0, -1, 1, 5]),
    (5, {}, [1, 3], REFUSED),
    (5, {}, [1, 1], [103, 0, -1, 1, 5]),
    (6, START, [1, 1], [101, 1, -1, 1, 6]),
    (6, END, [1, 1], [102, 0, 7, 1, 6]),
    (6, {}, [1, 1], REFUSED),
    (6, START | END, [1, 1], [101, 1, 7, 1, 6]),
    (6, {}, [1, 1], REFUSED),
    (5, END, [1, 1], [104, 0, 7, 1, 5]),
]


def outcome(client, sequence_id, flags, shape=(1, 1)):
    inputs = triton_inputs({"x": np.ones(shape, np.float32)})
    try:
        return client.infer("m", inputs, sequence_id=sequence_id, **flags).as_numpy("y")[0].tolist()
    except InferenceServerException as error:
        return error.status()


def check_calls(address):
    with triton.InferenceServerClient(address) as client:
        assert [outcome(client, *call[:3]) for call in CALLS] == [call[3] for call in CALLS]
        assert "sequence" in client.get_server_metadata().extensions
        metadata = client.get_model_metadata("m")
        assert [
            [each.name for each in tensors] for tensors in (metadata.inputs, metadata.outputs)
        ] == [["x"], ["y"]]
        batching = client.get_model_config("m").config.sequence_batching
        assert (batching.max_sequence_idle_microseconds, len(batching.control_input)) == (2e6, 4)


def check_stream(address):
    replies = queue.Queue()
    with triton.InferenceServerClient(address) as client:
        client.start_stream(lambda result, error: replies.put(error or result.as_numpy("y")[0]))
        for index in range(40):
            inputs = triton_inputs({"x": np.float32([[index]])})
            flags = {"sequence_start": index < 2, "sequence_end": index >= 38}
            client.async_stream_infer("m", inputs, sequence_id=1 + index % 2, **flags)
        answers = [replies.get(timeout=60) for _ in range(40)]
    for first in (0, 1):
        totals = [y[0] for y in answers if y[4] == 1 + first]
        assert totals == (100 + np.cumsum(range(first, 40, 2))).tolist()


def check_idling(address, wait_until_idle):
    with triton.InferenceServerClient(address) as client:
        assert outcome(client, 9, START)[0] == 101
        wait_until_idle()
        assert outcome(client, 9, {}) == REFUSED
