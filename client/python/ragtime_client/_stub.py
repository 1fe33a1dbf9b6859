"""The calls on one channel, and their errors."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote

import grpc
from google.protobuf import wrappers_pb2

from ragtime_client import _messages as pb
from ragtime_client._connection import Options, call_metadata, open_channel


class RagtimeError(Exception):
    """A call failed. `code` is gRPC's status, such as `grpc.StatusCode.INVALID_ARGUMENT`."""

    def __init__(self, code: grpc.StatusCode, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return f"{self.code.name}: {self.message}"


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except grpc.RpcError as error:
        message = error.details() or ""
        # gRPC has no distinct error for a port that answers in another protocol.
        if message.startswith("failed to connect"):
            message += (
                ". Check that this is the server's gRPC port (8001 by default) and not its HTTP "
                "port, and that both sides or neither use TLS"
            )
        raise RagtimeError(error.code(), message) from None


class Stub:
    """Each method returns its reply or, on a channel of grpc.aio, something to await."""

    def __init__(
        self, api: Any, address: str, options: Options, authority: str | None = None
    ) -> None:
        self._metadata = call_metadata(options)
        self.channel = open_channel(api, address, options, authority)

    def call(self, method: str, request: Any, timeout: float | None) -> Any:
        reply_type = getattr(pb, f"{method}Response")
        return self._invoke(f"/ragtime.v1.Inference/{method}", request, reply_type, timeout)

    def generate(self, request: Any, timeout: float | None) -> Any:
        """Returns the call, which yields its replies."""
        method = self.channel.unary_stream(
            "/ragtime.v1.Inference/Generate",
            type(request).SerializeToString,
            pb.GenerateResponse.FromString,
        )
        return method(request, timeout=timeout, metadata=self._metadata)

    def check_readiness(self, timeout: float | None) -> Any:
        # StringValue and Int32Value have the same encoding as grpc.health.v1's messages.
        request, reply_type = wrappers_pb2.StringValue(value="readiness"), wrappers_pb2.Int32Value
        return self._invoke("/grpc.health.v1.Health/Check", request, reply_type, timeout)

    def _invoke(self, path: str, request: Any, reply_type: Any, timeout: float | None) -> Any:
        method = self.channel.unary_unary(
            path, type(request).SerializeToString, reply_type.FromString
        )
        metadata = self._metadata
        # A proxy can keep a sequence on one replica by this header.
        if sequence_id := getattr(request, "sequence_id", ""):
            metadata += (("ragtime-sequence", quote(sequence_id, safe="")),)
        return method(request, timeout=timeout, metadata=metadata)
