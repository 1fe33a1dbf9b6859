"""The connection to a server."""

from collections.abc import Iterable, Mapping
from typing import Any

import grpc

from ragtime_client._proto import inference_pb2 as pb
from ragtime_client._replies import ModelInfo, Prediction, decode_model_info
from ragtime_client._requests import Sequences, encode_request

_OPTIONS = [
    ("grpc.max_send_message_length", 512 << 20),
    ("grpc.max_receive_message_length", -1),  # The server keeps the limit, and explains a refusal.
]


class RagtimeError(Exception):
    """A call failed. `code` is gRPC's status, such as `grpc.StatusCode.INVALID_ARGUMENT`."""

    def __init__(self, code: grpc.StatusCode, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return f"{self.code.name}: {self.message}"


class Client:
    """Thread-safe. Calls from many threads share the server's minibatches."""

    def __init__(self, address: str = "127.0.0.1:8001") -> None:
        self._channel = grpc.insecure_channel(address, options=_OPTIONS)

    def predict(
        self,
        model: str,
        inputs: Mapping[str, Sequences] | Sequences,
        *,
        outputs: Iterable[str] | None = None,
        padding_value: float | Mapping[str, float] = 0,
        mask: bool = True,
        version: str = "",
        timeout: float | None = None,
    ) -> Prediction:
        """Runs a model on sequences of any lengths.

        Args:
            model: The model's name.
            inputs: For each input, its sequences, unpadded and without the batch axis; or just the
                sequences, if the model needs one input. Arrays must have the model's type, while
                plain lists are converted.
            outputs: Which outputs to return; by default, all.
            padding_value: One for all outputs, or one for each name in `outputs`.
            mask: Whether to return masks.
            version: By default, the highest.
            timeout: In seconds.
        """
        request = encode_request(model, version, inputs, outputs, padding_value, mask)
        return Prediction(self._call("Predict", request, pb.PredictResponse, timeout))

    def describe(self, model: str, *, version: str = "", timeout: float | None = None) -> ModelInfo:
        """What a model takes and returns."""
        request = pb.DescribeRequest(model=model, version=version)
        return decode_model_info(self._call("Describe", request, pb.DescribeResponse, timeout))

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _call(self, method: str, request: Any, reply_type: Any, timeout: float | None) -> Any:
        call = self._channel.unary_unary(
            f"/ragtime.v1.Inference/{method}",
            request_serializer=type(request).SerializeToString,
            response_deserializer=reply_type.FromString,
        )
        try:
            return call(request, timeout=timeout)
        except grpc.RpcError as error:
            raise RagtimeError(error.code(), error.details() or "") from None
