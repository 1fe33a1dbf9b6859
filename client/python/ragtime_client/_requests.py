"""From Python's values to a Predict request."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ragtime_client import _messages as pb
from ragtime_client._datatypes import datatype_of, dtype_of

Sequences = Iterable[ArrayLike]

_REDUCTIONS = ("mean", "max", "first", "last", "argmax")


def _add_sequence(message: Any, sequence: ArrayLike) -> None:
    """Arrays travel raw, in their own type. Plain numbers are left for the server to convert."""
    array = np.asarray(sequence)
    datatype = datatype_of(array.dtype)
    if datatype is None:
        raise ValueError(f"it holds {array.dtype}, where numbers are needed")
    encoded = message.sequences.add(shape=pb.Shape(sizes=array.shape))
    if not hasattr(sequence, "dtype"):
        if array.dtype.kind in "bi":
            encoded.integers.extend(array.astype(np.int64).ravel().tolist())
        else:
            encoded.floats.extend(array.ravel().tolist())
    elif array.size > 0:  # An empty array's type is an accident of how it was made.
        if message.datatype not in ("", datatype):
            raise ValueError(f"it is {datatype}, but those before it are {message.datatype}")
        message.datatype = datatype
        encoded.data = array.astype(dtype_of(datatype), copy=False).tobytes()


def encode_request(
    model: str,
    version: str,
    priority: int,
    inputs: Mapping[str, Sequences] | Sequences,
    outputs: list[Any],
) -> Any:
    request = pb.PredictRequest(model=model, version=version, priority=priority, outputs=outputs)
    for name, sequences in inputs.items() if isinstance(inputs, Mapping) else [("", inputs)]:
        message = request.inputs.add(name=name)
        for index, sequence in enumerate(sequences):
            try:
                _add_sequence(message, sequence)
            except ValueError as error:
                where = f"input {name!r}, sequence {index}" if name else f"sequence {index}"
                raise ValueError(f"{where}: {error}") from None
    return request


def encode_outputs(
    outputs: Iterable[str] | None,
    padding_value: float | Mapping[str, float],
    mask: bool,
    reduce: str | Mapping[str, str] | None,
    normalize: bool | Mapping[str, bool],
) -> list[Any]:
    names = [outputs] if isinstance(outputs, str) else list(outputs or [""])

    def for_each(keyword: str, given: Any) -> list[Any]:
        if not isinstance(given, Mapping):
            return [given] * len(names)
        if unknown := given.keys() - names:
            raise ValueError(f"{keyword} names {sorted(unknown)}, which `outputs` does not list")
        return [given.get(name) for name in names]

    reductions = for_each("reduce", reduce)
    if unknown := set(reductions) - {None, *_REDUCTIONS}:
        raise ValueError(f"reduce is {unknown.pop()!r}, which is none of {', '.join(_REDUCTIONS)}")
    paddings, norms = for_each("padding_value", padding_value), for_each("normalize", normalize)
    return [
        pb.RequestedOutput(
            name=name,
            padding_value=padding,
            omit_mask=not mask,
            reduction=reduction and reduction.upper(),
            normalize=norm,
        )
        for name, padding, reduction, norm in zip(names, paddings, reductions, norms, strict=True)
    ]
