"""ONNX Runtime behind as little gRPC as will serve MiniLM. It prints its address.

python -m bench.thin_server MODEL MODE
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
import numpy as np
from ragtime_client import _messages as messages

from bench.models.networks import MiniLM
from bench.peers import MODES, load_onnx_runtime


def main(model: str, mode_name: str) -> None:
    mode, network = MODES[mode_name], MiniLM()
    infer, _ = load_onnx_runtime(model, mode, fixed_size=False)

    def describe(request: bytes, context: Any) -> Any:
        port = messages.Port(name="input_ids", datatype="INT64", shape={"sizes": [-1]})
        return messages.DescribeResponse(inputs=[port]).SerializeToString()

    def predict(request: bytes, context: Any) -> Any:
        (sequence,) = messages.PredictRequest.FromString(request).inputs[0].sequences
        ids = np.array(sequence.integers or np.frombuffer(sequence.data, np.int64))
        states = infer(network.batch([{"input_ids": ids}]))
        output = messages.Output(
            name="last_hidden_state",
            datatype="FP32",
            shape=states.shape,
            data=states.tobytes(),
            sequence_shapes=[{"sizes": states.shape[1:]}],
        )
        return messages.PredictResponse(outputs=[output]).SerializeToString()

    handlers = {"Describe": describe, "Predict": predict}
    service = grpc.method_handlers_generic_handler(
        "ragtime.v1.Inference",
        {name: grpc.unary_unary_rpc_method_handler(each) for name, each in handlers.items()},
    )
    server = grpc.server(ThreadPoolExecutor(mode.workers), [service])
    print(f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}", flush=True)
    server.start()
    server.wait_for_termination()


if __name__ == "__main__":
    main(*sys.argv[1:])
