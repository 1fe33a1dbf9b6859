"""The blocking client, and the same client for asyncio."""

import asyncio
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import grpc
import numpy as np
from numpy.typing import NDArray

from ragtime_client import _messages as pb
from ragtime_client._connection import Options
from ragtime_client._generate import (
    AsyncGenerationStream,
    GenerateOptions,
    Generation,
    GenerationStream,
    Prompt,
    encode_request,
)
from ragtime_client._gradient import Gradient, encode_gradient
from ragtime_client._inputs import Inputs
from ragtime_client._predict import Conversions, PredictCall
from ragtime_client._replicas import Replicas
from ragtime_client._replies import (
    ModelInfo,
    ModelState,
    Prediction,
    decode_model_info,
    decode_model_states,
)
from ragtime_client._requests import Texts, add_texts, encode_outputs
from ragtime_client._sequence import AsyncOpenSequence, OpenSequence
from ragtime_client._stub import RagtimeError, Stub, plain_errors

if TYPE_CHECKING:
    from typing_extensions import Unpack

_SERVING = 1
_EMBEDDING = "ragtime.embedding"


class Client:
    """A thread-safe client. Calls from many threads share the server's minibatches.

    The keywords are the fields of `Options`. Timeouts are in seconds.
    """

    def __init__(self, address: str = "127.0.0.1:8001", **options: Any) -> None:
        self._options = Options(**options)
        self._stub = Stub(grpc, address, self._options)
        self._replicas = Replicas(grpc, address, self._options)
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
        nonzeros: bool | Mapping[str, bool] = False,
        gradient: Gradient | str | None = None,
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
                the model's types. SciPy's sparse arrays are sent sparse.
            texts: In place of `inputs`, a list of texts or of pairs of texts, for a model that has
                a tokenizer. One text stands for a list of one.
            truncate: Whether a text that is too long is cut, and not refused. By default, the
                model's setting says.
            prompt_name: Which of the model's prompts goes before each text.
            outputs: Which outputs to return; by default, all. With texts, there are also
                "ragtime.embedding", "ragtime.sparse_embedding", "ragtime.token_ids" and
                "ragtime.offsets".
            padding_value: One value for all outputs, or a mapping from the names in `outputs`.
                `reduce`, `normalize` and `nonzeros` may be such mappings too.
            mask: Whether to return masks.
            reduce: "mean", "max", "first" or "last" pools each sequence's real steps. "argmax"
                picks along the last axis, and adds the output "NAME.score".
            normalize: Scales results to an L2 norm of 1, or makes a score its softmax probability.
            nonzeros: Returns only the values that are not zero, and the output "NAME.indices".
            gradient: A `Gradient`, or just its method. The reply then has "ragtime.gradient" or
                "ragtime.scores", and the model's own outputs only if `outputs` names them.
            version: The model's version; by default, the highest.
            priority: Among the model's waiting requests, those of priority 1 go first.
        """
        wanted = encode_outputs(outputs, padding_value, mask, reduce, normalize, nonzeros)
        header = pb.PredictRequest(
            model=model,
            version=version,
            priority=priority,
            outputs=wanted,
            gradient=encode_gradient(gradient),
        )
        add_texts(header, inputs, texts, truncate, prompt_name)
        return self._predict(self._stub, header, {} if inputs is None else inputs, timeout)

    def sequence(
        self,
        model: str,
        *,
        id: str | int | None = None,
        outputs: Iterable[str] | None = None,
        mask: bool = True,
        reduce: str | Mapping[str, str] | None = None,
        normalize: bool | Mapping[str, bool] = False,
        version: str = "",
        priority: int = 0,
        timeout: float | None = None,
    ) -> OpenSequence:
        """Returns a sequence that is sent in chunks, and whose state the server holds.

        with client.sequence("tagger") as sequence:
            for chunk in chunks:
                steps = sequence.send(chunk)["tags"].values[0]

        Its id is a random number, unless one is given. The other keywords are those of `predict`,
        and apply to each chunk. With `balance`, it stays on the server that takes its first chunk.
        """
        wanted = encode_outputs(outputs, 0, mask, reduce, normalize)
        header = pb.PredictRequest(model=model, version=version, priority=priority, outputs=wanted)
        return OpenSequence(header, id, timeout, self._find_servers, self._predict)

    def embed(self, model: str, texts: Texts, **keywords: Any) -> NDArray[np.float32]:
        """Returns a vector for each text. It takes the keywords of `predict`."""
        return self.predict(model, texts=texts, outputs=[_EMBEDDING], **keywords)[_EMBEDDING].values

    def generate(
        self, model: str, prompt: Prompt | None = None, **options: "Unpack[GenerateOptions]"
    ) -> Generation:
        """Returns a decoder's whole answer.

        The prompt is a text, a list of token ids, or a list of chat messages such as
        {"role": "user", "content": "Hello"}. The keywords are the fields of `GenerateOptions`.
        """
        answer = Generation()
        for part in self.stream(model, prompt, **options):
            answer.add(part)
        return answer

    def stream(
        self, model: str, prompt: Prompt | None = None, **options: "Unpack[GenerateOptions]"
    ) -> GenerationStream:
        """Starts the same as `generate`, and yields the answer's parts as they come.

        for part in client.stream("smollm2", messages):
            print(part.text, end="")
        """
        request = encode_request(model, prompt, options)
        return GenerationStream(self._stub.generate(request, options.get("timeout")))

    def describe(self, model: str, *, version: str = "", timeout: float | None = None) -> ModelInfo:
        """Returns the model's inputs and outputs."""
        request = pb.DescribeRequest(model=model, version=version)
        with plain_errors():
            return decode_model_info(self._stub.call("Describe", request, timeout))

    def models(self, *, timeout: float | None = None) -> list[ModelState]:
        with plain_errors():
            reply = self._stub.call("ListModels", pb.ListModelsRequest(), timeout)
        return decode_model_states(reply)

    def ready(self, *, timeout: float | None = None) -> bool:
        """Returns whether the server is ready, and raises if it cannot be reached."""
        with plain_errors():
            return bool(self._stub.check_readiness(timeout).value == _SERVING)

    def close(self) -> None:
        for channel in [self._stub.channel, *self._replicas.channels()]:
            channel.close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _find_servers(self) -> list[Stub]:
        if not self._options.balance:
            return [self._stub]
        return self._replicas.stubs(*self._replicas.look_up())

    def _predict(
        self, stub: Stub, header: Any, inputs: Inputs, timeout: float | None
    ) -> Prediction:
        call = PredictCall(header, inputs, timeout, self._conversions)
        while True:
            try:
                with plain_errors():
                    return Prediction(stub.call("Predict", call.request(), call.seconds_left()))
            except RagtimeError as error:
                if error.code != grpc.StatusCode.INVALID_ARGUMENT or header.texts:
                    raise
                refusal = error
            request = pb.DescribeRequest(model=header.model, version=header.version)
            with plain_errors():
                info = decode_model_info(stub.call("Describe", request, call.seconds_left()))
            if not call.learn_types(info):
                raise RagtimeError(refusal.code, call.explain(refusal.message, info))


class AsyncClient:
    """The same as `Client`, for asyncio. Cancelling a task cancels its call.

    It works only in the event loop in which it was made.
    """

    def __init__(self, address: str = "127.0.0.1:8001", **options: Any) -> None:
        self._options = Options(**options)
        self._stub = Stub(grpc.aio, address, self._options)
        self._replicas = Replicas(grpc.aio, address, self._options)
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
        nonzeros: bool | Mapping[str, bool] = False,
        gradient: Gradient | str | None = None,
        version: str = "",
        priority: int = 0,
        timeout: float | None = None,
    ) -> Prediction:
        wanted = encode_outputs(outputs, padding_value, mask, reduce, normalize, nonzeros)
        header = pb.PredictRequest(
            model=model,
            version=version,
            priority=priority,
            outputs=wanted,
            gradient=encode_gradient(gradient),
        )
        add_texts(header, inputs, texts, truncate, prompt_name)
        return await self._predict(self._stub, header, {} if inputs is None else inputs, timeout)

    def sequence(
        self,
        model: str,
        *,
        id: str | int | None = None,
        outputs: Iterable[str] | None = None,
        mask: bool = True,
        reduce: str | Mapping[str, str] | None = None,
        normalize: bool | Mapping[str, bool] = False,
        version: str = "",
        priority: int = 0,
        timeout: float | None = None,
    ) -> AsyncOpenSequence:
        wanted = encode_outputs(outputs, 0, mask, reduce, normalize)
        header = pb.PredictRequest(model=model, version=version, priority=priority, outputs=wanted)
        return AsyncOpenSequence(header, id, timeout, self._find_servers, self._predict)

    async def embed(self, model: str, texts: Texts, **keywords: Any) -> NDArray[np.float32]:
        prediction = await self.predict(model, texts=texts, outputs=[_EMBEDDING], **keywords)
        return prediction[_EMBEDDING].values

    async def generate(
        self, model: str, prompt: Prompt | None = None, **options: "Unpack[GenerateOptions]"
    ) -> Generation:
        answer = Generation()
        async for part in self.stream(model, prompt, **options):
            answer.add(part)
        return answer

    def stream(
        self, model: str, prompt: Prompt | None = None, **options: "Unpack[GenerateOptions]"
    ) -> AsyncGenerationStream:
        request = encode_request(model, prompt, options)
        return AsyncGenerationStream(self._stub.generate(request, options.get("timeout")))

    async def describe(
        self, model: str, *, version: str = "", timeout: float | None = None
    ) -> ModelInfo:
        request = pb.DescribeRequest(model=model, version=version)
        with plain_errors():
            return decode_model_info(await self._stub.call("Describe", request, timeout))

    async def models(self, *, timeout: float | None = None) -> list[ModelState]:
        with plain_errors():
            reply = await self._stub.call("ListModels", pb.ListModelsRequest(), timeout)
        return decode_model_states(reply)

    async def ready(self, *, timeout: float | None = None) -> bool:
        with plain_errors():
            return bool((await self._stub.check_readiness(timeout)).value == _SERVING)

    async def close(self) -> None:
        for channel in [self._stub.channel, *self._replicas.channels()]:
            await channel.close()

    async def __aenter__(self) -> "AsyncClient":
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def _find_servers(self) -> list[Stub]:
        if not self._options.balance:
            return [self._stub]
        return self._replicas.stubs(*await asyncio.to_thread(self._replicas.look_up))

    async def _predict(
        self, stub: Stub, header: Any, inputs: Inputs, timeout: float | None
    ) -> Prediction:
        call = PredictCall(header, inputs, timeout, self._conversions)
        while True:
            try:
                with plain_errors():
                    return Prediction(
                        await stub.call("Predict", call.request(), call.seconds_left())
                    )
            except RagtimeError as error:
                if error.code != grpc.StatusCode.INVALID_ARGUMENT or header.texts:
                    raise
                refusal = error
            request = pb.DescribeRequest(model=header.model, version=header.version)
            with plain_errors():
                info = decode_model_info(await stub.call("Describe", request, call.seconds_left()))
            if not call.learn_types(info):
                raise RagtimeError(refusal.code, call.explain(refusal.message, info))
