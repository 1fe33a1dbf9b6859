"""What the server's replies become."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ragtime_client._datatypes import dtype_of


@dataclass(frozen=True, eq=False)
class Output:
    """One output for all N sequences of a request."""

    values: NDArray[Any]
    """[N, ...], padded to the longest."""
    mask: NDArray[np.bool_] | None
    """[N, longest], true at real steps. None if declined, or if there is no sequence axis."""
    shapes: list[tuple[int, ...]]
    """The true shape of each sequence's result."""
    sequence_axis: int | None
    """The axis of `values` that `mask` and `lengths` are for."""

    @property
    def lengths(self) -> NDArray[np.int64] | None:
        if self.sequence_axis is None:
            return None
        return np.array([shape[self.sequence_axis - 1] for shape in self.shapes], np.int64)

    def unpadded(self) -> list[NDArray[Any]]:
        """Each sequence's result without its padding, as a view of `values`."""
        cuts: list[tuple[Any, ...]] = [
            (index, *map(slice, shape), ...) for index, shape in enumerate(self.shapes)
        ]
        return [self.values[cut] for cut in cuts]


def _decode_output(message: Any) -> Output:
    values = np.frombuffer(bytearray(message.data), dtype_of(message.datatype))
    shape = tuple(message.shape)
    return Output(
        values=values.reshape(shape),
        mask=np.frombuffer(bytearray(message.mask), np.bool_).reshape(shape[0], shape[axis])
        if (axis := message.sequence_axis) and len(message.mask) == shape[0] * shape[axis]
        else None,
        shapes=[tuple(each.sizes) for each in message.sequence_shapes],
        sequence_axis=axis or None,
    )


class Prediction(Mapping[str, Output]):
    """The outputs, by name."""

    def __init__(self, reply: Any) -> None:
        self.model: str = reply.model
        self.version: str = reply.version
        self.filled_inputs: list[str] = list(reply.filled_inputs)
        """The inputs that were left out, and that the server filled in."""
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
    """Of one sequence, with -1 where a size varies. None if even the rank is unknown."""
    sequence_axis: int | None
    """Counted as in `Output`."""
    optional: bool


@dataclass(frozen=True)
class ModelInfo:
    name: str
    version: str
    inputs: dict[str, Port]
    outputs: dict[str, Port]
    max_length: int | None


def decode_model_info(reply: Any) -> ModelInfo:
    def decode(port: Any) -> Port:
        shape = tuple(port.shape.sizes) if port.HasField("shape") else None
        return Port(port.datatype, shape, port.sequence_axis or None, port.optional)

    return ModelInfo(
        name=reply.model,
        version=reply.version,
        inputs={port.name: decode(port) for port in reply.inputs},
        outputs={port.name: decode(port) for port in reply.outputs},
        max_length=reply.max_length or None,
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
