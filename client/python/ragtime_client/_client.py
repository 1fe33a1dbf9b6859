"""The blocking client, and the same client for asyncio."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import grpc
import numpy as np
from google.protobuf import wrappers_pb2
from numpy.typing import NDArray

from ragtime_client import _messages as pb
from ragtime_client._connection import Options, call_metadata, open_channel
from ragtime_client._inputs import Inputs
from ragtime_client._predict import Conversions, PredictCall
from ragtime_client._replies import (
    ModelInfo,
    ModelState,
    Prediction,
    decode_model_info,
    decode_model_states,
)
from ragtime_client._requests import Texts, add_texts, encode_outputs

_SERVING = 1
_EMBEDDING = "ragtime.embedding"


class RagtimeError(Exception):
    """A call failed. `code` is gRPC's status, such as `grpc.StatusCode.INVALID_ARGUMENT`."""

    def __init__(self, code: grpc.StatusCode, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return f"{self.code.name}: {self.message}"


@contextmanager
def _plain_errors() -> Iterator[None]:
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


class _Stub:
    """Each method returns its reply or, on a channel of grpc.aio, something to await."""

    def __init__(self, api: Any, address: str, options: Options) -> None:
        self._metadata = call_metadata(options)
        self.channel = open_channel(api, address, options)

    def call(self, method: str, request: Any, timeout: float | None) -> Any:
        reply_type = getattr(pb, f"{method}Response")
        return self._invoke(f"/ragtime.v1.Inference/{method}", request, reply_type, timeout)

    def check_readiness(self, timeout: float | None) -> Any:
        # StringValue and Int32Value have the same encoding as grpc.health.v1's messages.
        request, reply_type = wrappers_pb2.StringValue(value="readiness"), wrappers_pb2.Int32Value
        return self._invoke("/grpc.health.v1.Health/Check", request, reply_type, timeout)

    def _invoke(self, path: str, request: Any, reply_type: Any, timeout: float | None) -> Any:
        method = self.channel.unary_unary(
            path, type(request).SerializeToString, reply_type.FromString
        )
        return method(request, timeout=timeout, metadata=self._metadata)


class Client:
    """A thread-safe client. Calls from many threads share the server's minibatches.

    The keywords are the fields of `Options`. Timeouts are in seconds.
    """

    def __init__(self, address: str = "127.0.0.1:8001", **options: Any) -> None:
        self._stub = _Stub(grpc, address, Options(**options))
        self._conversions: Conversions = {}

    def predict(
        self,
        model: str,
        inputs: Inputs | None = None,
        *,
        texts: Texts | None = None,
        truncate: bool | None = None,
        prompt_name: str = "",
        outputs: Iterable[str] | None = None,
        padding_value: float | Mapping[str, float] = 0,
        mask: bool = True,
        reduce: str | Mapping[str, str] | None = None,
        normalize: bool | Mapping[str, bool] = False,
        version: str = "",
        priority: int = 0,
        timeout: float | None = None,
    ) -> Prediction:
        """Runs a model on sequences or texts of any lengths.

        Args:
            model: The model's name.
            inputs: For each input, its sequences without the batch axis, or one scalar for all of
                them. It may also be a list of such mappings with one sequence each, or just the
                sequences if the model needs one input. Lists, arrays and tensors are converted to
                the model's types.
            texts: In place of `inputs`, a list of texts or of pairs of texts, for a model that has
                a tokenizer. One text stands for a list of one.
            truncate: Whether a text that is too long is cut, and not refused. By default, the
                model's setting says.
            prompt_name: Which of the model's prompts goes before each text.
            outputs: Which outputs to return; by default, all. With texts, there are also
                "ragtime.embedding", "ragtime.token_ids" and "ragtime.offsets".
            padding_value: One value for all outputs, or a mapping from the names in `outputs`.
                `reduce` and `normalize` may be such mappings too.
            mask: Whether to return masks.
            reduce: "mean", "max", "first" or "last" pools each sequence's real steps. "argmax"
                picks along the last axis, and adds the output "NAME.score".
            normalize: Scales results to an L2 norm of 1, or makes a score its softmax probability.
            version: The model's version; by default, the highest.
            priority: Among the model's waiting requests, those of priority 1 go first.
        """
        wanted = encode_outputs(outputs, padding_value, mask, reduce, normalize)
        header = pb.PredictRequest(model=model, version=version, priority=priority, outputs=wanted)
        add_texts(header, inputs, texts, truncate, prompt_name)
        call = PredictCall(header, {} if inputs is None else inputs, timeout, self._conversions)
        while True:
            try:
                with _plain_errors():
                    reply = self._stub.call("Predict", call.request(), call.seconds_left())
                return Prediction(reply)
            except RagtimeError as error:
                if error.code != grpc.StatusCode.INVALID_ARGUMENT:
                    raise
                refusal = error
            if texts is not None:
                raise refusal
            info = self.describe(model, version=version, timeout=call.seconds_left())
            if not call.learn_types(info):
                raise RagtimeError(refusal.code, call.explain(refusal.message, info))

    def embed(self, model: str, texts: Texts, **keywords: Any) -> NDArray[np.float32]:
        """Returns a vector for each text. It takes the keywords of `predict`."""
        return self.predict(model, texts=texts, outputs=[_EMBEDDING], **keywords)[_EMBEDDING].values

    def describe(self, model: str, *, version: str = "", timeout: float | None = None) -> ModelInfo:
        """Returns the model's inputs and outputs."""
        request = pb.DescribeRequest(model=model, version=version)
        with _plain_errors():
            return decode_model_info(self._stub.call("Describe", request, timeout))

    def models(self, *, timeout: float | None = None) -> list[ModelState]:
        with _plain_errors():
            reply = self._stub.call("ListModels", pb.ListModelsRequest(), timeout)
        return decode_model_states(reply)

    def ready(self, *, timeout: float | None = None) -> bool:
        """Returns whether the server is ready, and raises if it cannot be reached."""
        with _plain_errors():
            return bool(self._stub.check_readiness(timeout).value == _SERVING)

    def close(self) -> None:
        self._stub.channel.close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class AsyncClient:
    """The same as `Client`, for asyncio. Cancelling a task cancels its call.

    It works only in the event loop in which it was made.
    """

    def __init__(self, address: str = "127.0.0.1:8001", **options: Any) -> None:
        self._stub = _Stub(grpc.aio, address, Options(**options))
        self._conversions: Conversions = {}

    async def predict(
        self,
        model: str,
        inputs: Inputs | None = None,
        *,
        texts: Texts | None = None,
        truncate: bool | None = None,
        prompt_name: str = "",
        outputs: Iterable[str] | None = None,
        padding_value: float | Mapping[str, float] = 0,
        mask: bool = True,
        reduce: str | Mapping[str, str] | None = None,
        normalize: bool | Mapping[str, bool] = False,
        version: str = "",
        priority: int = 0,
        timeout: float | None = None,
    ) -> Prediction:
        wanted = encode_outputs(outputs, padding_value, mask, reduce, normalize)
        header = pb.PredictRequest(model=model, version=version, priority=priority, outputs=wanted)
        add_texts(header, inputs, texts, truncate, prompt_name)
        call = PredictCall(header, {} if inputs is None else inputs, timeout, self._conversions)
        while True:
            try:
                with _plain_errors():
                    reply = await self._stub.call("Predict", call.request(), call.seconds_left())
                return Prediction(reply)
            except RagtimeError as error:
                if error.code != grpc.StatusCode.INVALID_ARGUMENT:
                    raise
                refusal = error
            if texts is not None:
                raise refusal
            info = await self.describe(model, version=version, timeout=call.seconds_left())
            if not call.learn_types(info):
                raise RagtimeError(refusal.code, call.explain(refusal.message, info))

    async def embed(self, model: str, texts: Texts, **keywords: Any) -> NDArray[np.float32]:
        prediction = await self.predict(model, texts=texts, outputs=[_EMBEDDING], **keywords)
        return prediction[_EMBEDDING].values

    async def describe(
        self, model: str, *, version: str = "", timeout: float | None = None
    ) -> ModelInfo:
        request = pb.DescribeRequest(model=model, version=version)
        with _plain_errors():
            return decode_model_info(await self._stub.call("Describe", request, timeout))

    async def models(self, *, timeout: float | None = None) -> list[ModelState]:
        with _plain_errors():
            reply = await self._stub.call("ListModels", pb.ListModelsRequest(), timeout)
        return decode_model_states(reply)

    async def ready(self, *, timeout: float | None = None) -> bool:
        with _plain_errors():
            return bool((await self._stub.check_readiness(timeout)).value == _SERVING)

    async def close(self) -> None:
        await self._stub.channel.close()

    async def __aenter__(self) -> "AsyncClient":
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()
