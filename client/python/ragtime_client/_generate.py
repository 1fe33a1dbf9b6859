"""Generation: its requests, and its answers as they come."""

from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from operator import index
from typing import Any, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from ragtime_client import _messages as pb
from ragtime_client._stub import plain_errors

Prompt = str | Iterable[int] | Iterable[Mapping[str, str]]


class GenerateOptions(TypedDict, total=False):
    """Where one is left out or is None, the model's folder decides."""

    features: ArrayLike
    """In place of a prompt: what the encoder of a speech or image model takes, without a batch."""
    answer_start: str
    """For a model with an encoder: the answer goes on from this text."""
    max_tokens: int | None
    min_tokens: int
    temperature: float | None
    """With 0, which is the default unless the model's folder asks to sample, the likeliest wins."""
    top_k: int | None
    top_p: float | None
    min_p: float
    repetition_penalty: float | None
    presence_penalty: float
    frequency_penalty: float
    logit_bias: Mapping[int, float]
    seed: int | None
    stop: str | Iterable[str]
    stop_ids: Iterable[int]
    ignore_eos: bool
    logprobs: int | None
    """Gives each token its log-probability, and this many of the likeliest tokens."""
    score_prompt: bool
    """Does the same for the prompt's tokens after the first."""
    cache_salt: str
    """Only requests with the same salt share the prefix cache."""
    version: str
    priority: int
    timeout: float | None
    """For the whole answer, in seconds."""


@dataclass(frozen=True)
class Token:
    id: int
    logprob: float | None = None
    piece: bytes = b""
    """What it adds to a text, which may be only part of a character. It comes with `logprob`."""
    top: tuple["Token", ...] = ()


@dataclass(frozen=True)
class Usage:
    prompt_tokens: int
    cached_tokens: int
    generated_tokens: int


@dataclass
class Generation:
    """A whole answer, or the part of one that a step has added."""

    text: str = ""
    tokens: list[Token] = field(default_factory=list)
    prompt_tokens: list[Token] = field(default_factory=list)
    finish_reason: str | None = None
    """It is "stop" or "length". Only an answer's last part has this and `usage`."""
    usage: Usage | None = None

    @property
    def ids(self) -> list[int]:
        return [token.id for token in self.tokens]

    def add(self, part: "Generation") -> None:
        self.text += part.text
        self.tokens += part.tokens
        self.prompt_tokens += part.prompt_tokens
        self.finish_reason, self.usage = part.finish_reason, part.usage


class GenerationStream:
    """Yields an answer's parts. Closing it, or leaving a loop over it, cancels the rest."""

    def __init__(self, call: Any) -> None:
        self._call = call

    def __iter__(self) -> Iterator[Generation]:
        with self, plain_errors():
            for reply in self._call:
                yield _decode(reply)

    def close(self) -> None:
        self._call.cancel()

    def __enter__(self) -> "GenerationStream":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class AsyncGenerationStream:
    """The same as `GenerationStream`, for asyncio."""

    def __init__(self, call: Any) -> None:
        self._call = call

    async def __aiter__(self) -> AsyncIterator[Generation]:
        async with self:
            with plain_errors():
                async for reply in self._call:
                    yield _decode(reply)

    def close(self) -> None:
        self._call.cancel()

    async def __aenter__(self) -> "AsyncGenerationStream":
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()


def encode_request(model: str, prompt: Prompt | None, options: Mapping[str, Any]) -> Any:
    if unknown := set(options) - set(GenerateOptions.__annotations__):
        raise TypeError(f"generation has no option {min(unknown)!r}")
    fields = {key: value for key, value in options.items() if value is not None}
    fields.pop("timeout", None)
    if isinstance(fields.get("stop"), str):
        fields["stop"] = [fields["stop"]]
    biases = fields.pop("logit_bias", {}).items()
    fields["logit_bias"] = [pb.LogitBias(id=index(id), bias=bias) for id, bias in biases]
    if "features" in fields:
        features = np.asarray(fields["features"], np.float32)
        shape = pb.Shape(sizes=features.shape)
        fields["features"] = pb.Sequence(shape=shape, data=features.tobytes())
    return pb.GenerateRequest(model=model, **_prompt_fields(prompt), **fields)


def _prompt_fields(prompt: Prompt | None) -> dict[str, Any]:
    if prompt is None or isinstance(prompt, str):
        return {"text": prompt}
    items: list[Any] = [prompt] if isinstance(prompt, Mapping | bytes) else list(prompt)
    try:
        if items and isinstance(items[0], Mapping):
            return {"messages": [pb.ChatMessage(**message) for message in items]}
        return {"ids": [index(id) for id in items]}
    except (TypeError, ValueError) as error:
        raise ValueError(
            "a prompt is one text, a list of token ids, or a list of messages that have a role "
            f"and a content: {error}"
        ) from None


def _decode_token(token: Any) -> Token:
    logprob = token.logprob if token.HasField("logprob") else None
    return Token(token.id, logprob, token.piece, tuple(map(_decode_token, token.top)))


def _decode(reply: Any) -> Generation:
    usage = reply.usage
    return Generation(
        reply.text,
        [_decode_token(token) for token in reply.tokens],
        [_decode_token(token) for token in reply.prompt_tokens],
        reply.finish_reason or None,
        Usage(usage.prompt_tokens, usage.cached_tokens, usage.generated_tokens)
        if reply.HasField("usage")
        else None,
    )
