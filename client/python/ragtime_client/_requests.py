"""From Python's values to a Predict request."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ragtime_client import _messages as pb
from ragtime_client._datatypes import datatype_of, dtype_of

Sequences = Iterable[ArrayLike]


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
    outputs: Iterable[str] | None,
    padding_value: float | Mapping[str, float],
    mask: bool,
) -> Any:
    request = pb.PredictRequest(model=model, version=version, priority=priority)
    for name, sequences in inputs.items() if isinstance(inputs, Mapping) else [("", inputs)]:
        message = request.inputs.add(name=name)
        for index, sequence in enumerate(sequences):
            try:
                _add_sequence(message, sequence)
            except ValueError as error:
                where = f"input {name!r}, sequence {index}" if name else f"sequence {index}"
                raise ValueError(f"{where}: {error}") from None

    names = [outputs] if isinstance(outputs, str) else list(outputs or [""])
    if not isinstance(padding_value, Mapping):
        padding_value = dict.fromkeys(names, padding_value)
    if unknown := padding_value.keys() - names:
        raise ValueError(f"padding_value names {sorted(unknown)}, which `outputs` does not list")
    for name in names:
        request.outputs.add(name=name, padding_value=padding_value.get(name, 0), omit_mask=not mask)
    return request
