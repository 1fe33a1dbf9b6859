"""Turns Python's values into a Predict request."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ragtime_client import _messages as pb
from ragtime_client._datatypes import dtype_of, encode_string
from ragtime_client._inputs import Inputs, Sequence, read_inputs

Texts = str | Iterable[str | Iterable[str]]

_REDUCTIONS = ("mean", "max", "first", "last", "argmax")
_NARROW = ("BF16", "FP16", "FP32")


def converted(values: NDArray[Any], datatype: str) -> NDArray[Any] | None:
    """Returns the values in that type, or None if one would change. Floats may be rounded."""
    with np.errstate(all="ignore"):
        result = values.astype(dtype_of(datatype), copy=False)
    if result is values:
        return values
    if "INT" not in datatype and datatype != "BOOL":
        return result if np.array_equal(np.isinf(result), np.isinf(values)) else None
    # A long double holds any 64-bit integer exactly, so a value that wrapped around differs.
    return result if np.array_equal(result, values.astype(np.longdouble)) else None


def _add_sequence(message: Any, sequence: Sequence, datatype: str | None) -> None:
    """Adds the sequence as raw bytes if it can have `datatype`.

    Otherwise it goes as a list of numbers, which the server converts or refuses.
    """
    values = sequence.values
    encoded = message.sequences.add(shape=pb.Shape(sizes=sequence.shape))
    if sequence.sparse is not None:
        encoded.sparse.SetInParent()
        encoded.sparse.indices.extend(sequence.sparse.indices.ravel().tolist())
    if values.size == 0:
        return
    if sequence.datatype == "BYTES":
        encoded.strings.extend(map(encode_string, values.ravel()))
    elif datatype and datatype != "BYTES" and (raw := converted(values, datatype)) is not None:
        message.datatype = datatype
        encoded.data = raw.tobytes()
    elif values.dtype.kind in "biu" and values.max() <= np.iinfo(np.int64).max:
        encoded.integers.extend(values.astype(np.int64).ravel().tolist())
    else:
        encoded.floats.extend(values.astype(np.float64).ravel().tolist())


def encode_inputs(
    request: Any, inputs: Mapping[str, list[Sequence]], datatypes: Mapping[str, str]
) -> None:
    """`datatypes` has the model's types, where they are known. Other inputs keep their own."""
    for name, sequences in inputs.items():
        message = request.inputs.add(name=name)
        own = next((each.datatype for each in sequences if each.datatype), None)
        datatype = datatypes.get(name, own)
        # FP16 or FP32 may have rounded a large id already. So such values are not converted to
        # integers, and the server refuses them.
        narrow = next((each.datatype for each in sequences if each.datatype in _NARROW), None)
        if narrow and "INT" in datatypes.get(name, ""):
            datatype = narrow
        for sequence in sequences:
            _add_sequence(message, sequence, datatype)


def add_texts(
    request: Any, inputs: Inputs | None, texts: Texts | None, truncate: bool | None, prompt: str
) -> None:
    if (inputs is None) == (texts is None):
        raise ValueError("give either inputs or texts")
    if truncate is not None:
        request.truncate = truncate
    request.prompt_name = prompt
    if texts is None:
        return
    if isinstance(texts, Mapping):
        raise ValueError("texts is a mapping; give its values, or another list of texts")
    for index, each in enumerate([texts] if isinstance(texts, str) else texts):
        is_pair = isinstance(each, tuple | list | np.ndarray) and len(each) == 2
        parts = list(each) if is_pair else [each]
        if not all(isinstance(part, str) for part in parts):
            raise ValueError(f"text {index}: {each!r:.80} is neither a text nor a pair of texts")
        try:
            request.texts.add(text=parts[0], pair=parts[1] if is_pair else None)
        except UnicodeEncodeError:
            raise ValueError(f"text {index}: it has half of a surrogate pair") from None
    if not request.texts:
        raise ValueError("there are no texts")


def encode_request(
    model: str, version: str, priority: int, inputs: Inputs, outputs: list[Any]
) -> Any:
    request = pb.PredictRequest(model=model, version=version, priority=priority, outputs=outputs)
    encode_inputs(request, read_inputs(inputs), {})
    return request


def encode_outputs(
    outputs: Iterable[str] | None,
    padding_value: float | Mapping[str, float],
    mask: bool,
    reduce: str | Mapping[str, str] | None,
    normalize: bool | Mapping[str, bool],
    nonzeros: bool | Mapping[str, bool] = False,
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
            nonzeros=sparse,
        )
        for name, padding, reduction, norm, sparse in zip(
            names, paddings, reductions, norms, for_each("nonzeros", nonzeros), strict=True
        )
    ]
