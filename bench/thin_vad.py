"""ONNX Runtime behind as little gRPC as will serve Silero VAD, on one thread.

    python -m bench.thin_vad

It prints its address. The client holds each stream's state.
"""

import asyncio
from typing import Any

import grpc
import numpy as np
import onnxruntime
from ragtime_client import _messages as messages

from examples.vad import RATE, model_file


def load() -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(model_file(), options)


async def main() -> None:
    session, rate = load(), np.array(RATE)

    async def predict(request: bytes, context: Any) -> Any:
        samples, _, state = (
            each.sequences[0].data for each in messages.PredictRequest.FromString(request).inputs
        )
        feed = {
            "input": np.frombuffer(samples, np.float32).reshape(1, -1),
            "state": np.frombuffer(state, np.float32).reshape(2, 1, -1),
            "sr": rate,
        }
        reply = messages.PredictResponse()
        for name, values in zip(("output", "stateN"), session.run(None, feed), strict=True):
            reply.outputs.add(name=name, datatype="FP32", data=values.tobytes())
        return reply.SerializeToString()

    handlers = {"Predict": grpc.unary_unary_rpc_method_handler(predict)}
    server = grpc.aio.server(
        handlers=[grpc.method_handlers_generic_handler("ragtime.v1.Inference", handlers)]
    )
    port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    print(f"127.0.0.1:{port}", flush=True)
    await server.wait_for_termination()


if __name__ == "__main__":
    asyncio.run(main())
