"""A sequence that is sent in chunks, and whose state the server holds."""

import asyncio
import secrets
import threading
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any

import grpc
from numpy.typing import ArrayLike

from ragtime_client import _messages as pb
from ragtime_client._inputs import Inputs
from ragtime_client._replies import Prediction
from ragtime_client._stub import RagtimeError, Stub

Chunk = Mapping[str, ArrayLike] | ArrayLike

# After an exception, the server is told that the sequence is over only if that is quick.
_SECONDS_TO_ABANDON = 1


class _Progress:
    """How far a sequence has come. Both kinds of sequence share this."""

    def __init__(self, header: Any, sequence_id: str | int | None, timeout: float | None) -> None:
        """`header` is a PredictRequest without inputs."""
        if sequence_id in ("", 0):
            raise ValueError("a sequence's id cannot be empty or 0")
        # A number suits a model that takes the id as an input, too.
        self.id = str(1 + secrets.randbelow(2**63 - 1) if sequence_id is None else sequence_id)
        self._header = header
        self._timeout = timeout
        self._chunks = 0
        self._rest: Prediction | None = None  # What `close` returns, once the sequence has ended.
        # The sequence is on the last of these. Until it has started, the others are fallbacks.
        self._stubs: list[Stub] = []

    def _next_header(self, end: bool) -> Any:
        if self._rest is not None:
            raise ValueError("the sequence has ended")
        header = pb.PredictRequest(
            sequence_id=self.id,
            sequence_start=self._chunks == 0,
            sequence_end=end,
            sequence_chunk=self._chunks + 1,
        )
        header.MergeFrom(self._header)
        return header

    def _seconds(self, timeout: float | None) -> float | None:
        return self._timeout if timeout is None else timeout

    def _moves_on_after(self, error: RagtimeError) -> bool:
        """Returns whether to try the next server."""
        if self._chunks > 0 or error.code != grpc.StatusCode.UNAVAILABLE:
            return False
        self._stubs.pop()
        return bool(self._stubs)

    def _count(self, end: bool) -> None:
        self._chunks += 1
        if end:
            self._rest = Prediction(pb.PredictResponse())

    def _rest_if_not_open(self) -> Prediction | None:
        if self._rest is None and self._chunks == 0:
            self._rest = Prediction(pb.PredictResponse())
        return self._rest


class OpenSequence(_Progress):
    """`Client.sequence` makes one. Threads may share it, and their chunks then take turns."""

    def __init__(
        self,
        header: Any,
        sequence_id: str | int | None,
        timeout: float | None,
        find_servers: Callable[[], list[Stub]],
        predict: Callable[[Stub, Any, Inputs, float | None], Prediction],
    ) -> None:
        super().__init__(header, sequence_id, timeout)
        self._find_servers = find_servers
        self._predict = predict
        self._lock = threading.Lock()

    def send(self, chunk: Chunk, *, end: bool = False, timeout: float | None = None) -> Prediction:
        """Sends the next chunk, and returns its outputs as a batch of one.

        If this raises, the chunk does not count, and it or another can be sent in its place.

        Args:
            chunk: Each input's next steps, without the batch axis, or just those steps if the model
                needs one input.
            end: Whether it is the last.
            timeout: For this chunk, in place of the sequence's.
        """
        with self._lock:
            return self._send([chunk], end, timeout)  # type: ignore[arg-type]

    def close(self, *, timeout: float | None = None) -> Prediction:
        """Ends the sequence, and returns the steps that a streamed model has held back.

        Any other model returns no outputs. A later call returns the same again, so those steps can
        also be fetched after the `with` block.
        """
        with self._lock:
            rest = self._rest_if_not_open()
            if rest is None:
                rest = self._rest = self._send({}, True, timeout)
            return rest

    def _send(self, inputs: Inputs, end: bool, timeout: float | None) -> Prediction:
        header = self._next_header(end)
        self._stubs = self._stubs or self._find_servers()
        while True:
            try:
                prediction = self._predict(self._stubs[-1], header, inputs, self._seconds(timeout))
                self._count(end)
                return prediction
            except RagtimeError as error:
                if not self._moves_on_after(error):
                    raise

    def __enter__(self) -> "OpenSequence":
        return self

    def __exit__(self, error_type: object, *exception: object) -> None:
        if error_type is None:
            self.close()
            return
        with suppress(RagtimeError):
            self.close(timeout=_SECONDS_TO_ABANDON)


class AsyncOpenSequence(_Progress):
    """The same as `OpenSequence`, for asyncio. Chunks go in the order in which `send` starts."""

    def __init__(
        self,
        header: Any,
        sequence_id: str | int | None,
        timeout: float | None,
        find_servers: Callable[[], Awaitable[list[Stub]]],
        predict: Callable[[Stub, Any, Inputs, float | None], Awaitable[Prediction]],
    ) -> None:
        super().__init__(header, sequence_id, timeout)
        self._find_servers = find_servers
        self._predict = predict
        self._lock = asyncio.Lock()

    async def send(
        self, chunk: Chunk, *, end: bool = False, timeout: float | None = None
    ) -> Prediction:
        async with self._lock:
            return await self._send([chunk], end, timeout)  # type: ignore[arg-type]

    async def close(self, *, timeout: float | None = None) -> Prediction:
        async with self._lock:
            rest = self._rest_if_not_open()
            if rest is None:
                rest = self._rest = await self._send({}, True, timeout)
            return rest

    async def _send(self, inputs: Inputs, end: bool, timeout: float | None) -> Prediction:
        header = self._next_header(end)
        self._stubs = self._stubs or await self._find_servers()
        while True:
            try:
                stub = self._stubs[-1]
                prediction = await self._predict(stub, header, inputs, self._seconds(timeout))
                self._count(end)
                return prediction
            except RagtimeError as error:
                if not self._moves_on_after(error):
                    raise

    async def __aenter__(self) -> "AsyncOpenSequence":
        return self

    async def __aexit__(self, error_type: object, *exception: object) -> None:
        if error_type is None:
            await self.close()
            return
        with suppress(RagtimeError):
            await self.close(timeout=_SECONDS_TO_ABANDON)
