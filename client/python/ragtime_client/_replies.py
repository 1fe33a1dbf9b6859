"""The classes that hold the server's replies, and the functions that decode them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ragtime_client._datatypes import decode_strings, dtype_of


@dataclass(frozen=True, eq=False)
class Output:
    """One output for all N sequences of a request."""

    values: NDArray[Any]
    """[N, ...], padded to the longest sequence, or to the width that was sent with a mask."""
    mask: NDArray[np.bool_] | None
    """[N, width], true at real steps, which need not come first. None if declined, or if there is
    no sequence axis."""
    shapes: list[tuple[int, ...]]
    """The shape that was computed for each sequence. It includes masked steps before a real one."""
    sequence_axis: int | None
    """The axis of `values` that `mask` and `lengths` are for."""

    @property
    def lengths(self) -> NDArray[np.int64] | None:
        """How many real steps each sequence has. None if there is no sequence axis."""
        if self.sequence_axis is None:
            return None
        if self.mask is not None:
            return np.asarray(self.mask.sum(axis=1), np.int64)
        return np.array([shape[self.sequence_axis - 1] for shape in self.shapes], np.int64)

    def unpadded(self) -> list[NDArray[Any]]:
        """Each sequence's result without its padding, and with only the steps that the mask keeps.

        It is a view of `values`, unless a masked step comes before a real one.
        """
        return [self._unpadded(index) for index in range(len(self.shapes))]

    def _unpadded(self, index: int) -> NDArray[Any]:
        cut: tuple[Any, ...] = (index, *map(slice, self.shapes[index]), ...)
        computed: NDArray[Any] = self.values[cut]
        if self.mask is None or self.sequence_axis is None:
            return computed
        axis = self.sequence_axis - 1
        kept = self.mask[index, : computed.shape[axis]]
        return computed if kept.all() else computed.compress(kept, axis)


def _decode_output(message: Any) -> Output:
    if message.datatype == "BYTES":
        values = np.array(list(decode_strings(message.data)), object)
    else:
        values = np.frombuffer(bytearray(message.data), dtype_of(message.datatype))
    shape = tuple(message.shape)
    axis = message.sequence_axis
    mask = None
    if axis and len(message.mask) == shape[0] * shape[axis]:
        mask = np.frombuffer(bytearray(message.mask), np.bool_).reshape(shape[0], shape[axis])
    return Output(
        values=values.reshape(shape),
        mask=mask,
        shapes=[tuple(each.sizes) for each in message.sequence_shapes],
        sequence_axis=axis or None,
    )


@dataclass(frozen=True)
class Span:
    """A part of a text, with a label and a score. `text` is its text[start:end]."""

    label: str
    score: float
    text: str
    start: int
    end: int
    in_pair: bool
    """Whether it lies in the second text of a pair."""


def _decode_spans(lists: Any) -> list[list[Span]]:
    return [
        [Span(s.label, s.score, s.text, s.start, s.end, s.in_pair) for s in each.spans]
        for each in lists
    ]


class Prediction(Mapping[str, Output]):
    """The outputs, by name."""

    def __init__(self, reply: Any) -> None:
        self.model: str = reply.model
        self.version: str = reply.version
        self.filled_inputs: list[str] = list(reply.filled_inputs)
        """The inputs that were left out, and that the server filled in."""
        self.spans: list[list[Span]] = _decode_spans(reply.spans)
        """For each text, if the model labels tokens."""
        self.attributions: list[list[Span]] = _decode_spans(reply.attributions)
        """For each text, its tokens with their scores, if a gradient's method gives scores."""
        self._outputs = {output.name: _decode_output(output) for output in reply.outputs}

    def __getitem__(self, name: str) -> Output:
        return self._outputs[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._outputs)

    def __len__(self) -> int:
        return len(self._outputs)

    def __repr__(self) -> str:
        shapes = {name: output.values.shape for name, output in self.items()}
        return f"Prediction(model={self.model!r}, outputs={shapes})"


@dataclass(frozen=True)
class Port:
    """An input or output of a model."""

    datatype: str
    shape: tuple[int, ...] | None
    """The shape of one sequence, with -1 where a size varies. It is None if the rank is unknown."""
    sequence_axis: int | None
    """The axis is counted as in `Output`, where axis 0 runs over the sequences."""
    optional: bool
    labels: tuple[str, ...] = ()
    """For an output of probabilities, the class of each column, if the model names them."""


@dataclass(frozen=True)
class TextAbility:
    """What a model does with texts."""

    task: str
    """It is embedding, sparse-embedding, reranking, classification or token-classification, or
    else empty."""
    max_length: int | None
    labels: list[str]
    prompt_names: list[str]


@dataclass(frozen=True)
class GenerationAbility:
    """What a model can do in `Client.generate`."""

    context_length: int
    chats: bool
    takes_features: bool


@dataclass(frozen=True)
class ModelInfo:
    name: str
    version: str
    inputs: dict[str, Port]
    outputs: dict[str, Port]
    max_length: int | None
    texts: TextAbility | None = None
    """It is None if the model takes no texts."""
    takes_chunks: bool = False
    """Whether it can be called through `Client.sequence`."""
    needs_sequence_id: bool = False
    """Whether it can be called in no other way."""
    generation: GenerationAbility | None = None
    """It is None if the model does not generate."""


def decode_model_info(reply: Any) -> ModelInfo:
    def decode(port: Any) -> Port:
        shape = tuple(port.shape.sizes) if port.HasField("shape") else None
        labels = tuple(label.decode(errors="surrogateescape") for label in port.labels)
        return Port(port.datatype, shape, port.sequence_axis or None, port.optional, labels)

    texts = reply.texts
    ability = TextAbility(
        texts.task, texts.max_length or None, [*texts.labels], [*texts.prompt_names]
    )
    own = reply.generation
    generation = GenerationAbility(own.context_length, own.chats, own.takes_features)
    return ModelInfo(
        generation=generation if reply.HasField("generation") else None,
        name=reply.model,
        version=reply.version,
        inputs={port.name: decode(port) for port in reply.inputs},
        outputs={port.name: decode(port) for port in reply.outputs},
        max_length=reply.max_length or None,
        texts=ability if reply.HasField("texts") else None,
        takes_chunks=reply.takes_chunks,
        needs_sequence_id=reply.needs_sequence_id,
    )


@dataclass(frozen=True)
class ModelState:
    name: str
    version: str
    """Empty if no version is served."""
    state: str
    """READY, LOADING or UNAVAILABLE."""
    reason: str
    """Why it is not ready or, if it is, why its last reload failed."""


def decode_model_states(reply: Any) -> list[ModelState]:
    return [ModelState(each.name, each.version, each.state, each.reason) for each in reply.models]
