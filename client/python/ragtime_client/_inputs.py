"""Turns what a caller passes as `inputs` into an array for each sequence of each input."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ragtime_client._datatypes import datatype_of
from ragtime_client._sparse import Sparse, is_sparse, read_sparse

Sequences = Iterable[ArrayLike]
Inputs = Mapping[str, Sequences | ArrayLike] | Iterable[Mapping[str, ArrayLike]] | Sequences


@dataclass(frozen=True, eq=False)
class Sequence:
    values: NDArray[Any]
    datatype: str | None
    """This is None for Python's numbers and for empty arrays, whose type nobody chose."""
    sparse: Sparse | None = None
    """If it is sparse, `values` has only its entries."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape if self.sparse is None else self.sparse.shape


def read_inputs(inputs: Inputs) -> dict[str, list[Sequence]]:
    """Returns each input's sequences by its name, which is empty if the caller gave none.

    An input that is given as one scalar is repeated for every sequence.
    """
    columns = dict(inputs) if _is_record(inputs) else _columns_of(inputs)
    result = {name: _read_column(name, column) for name, column in columns.items()}
    count = max(map(len, result.values()), default=0)
    for name, column in columns.items():
        if _is_single_value(column):
            result[name] *= count
    return result


def _is_record(value: Any) -> TypeGuard[Mapping[str, Any]]:
    """SciPy's dictionary of keys is a mapping too."""
    return isinstance(value, Mapping) and not is_sparse(value)


def _is_single_value(value: Any) -> bool:
    """Whether it is one value, and not a list of them."""
    return isinstance(value, str) or not np.iterable(value) or getattr(value, "ndim", None) == 0


def _columns_of(inputs: Any) -> dict[str, Any]:
    """`inputs` has the sequences of one input, or else a record of all inputs for each sequence."""
    if _is_single_value(inputs) or hasattr(inputs, "dtype"):
        return {"": inputs}
    records = list(inputs)
    if not records or not _is_record(records[0]):
        return {"": records}
    for index, record in enumerate(records):
        if not isinstance(record, Mapping) or set(record) != set(records[0]):
            raise ValueError(f"sequence {index}: it names other inputs than the first")
    return {name: [record[name] for record in records] for name in records[0]}


def _read_column(name: str, column: Any) -> list[Sequence]:
    sequences = []
    if is_sparse(column):
        column = list(read_sparse(column).rows())
    for index, sequence in enumerate(
        [column] if _is_single_value(column) else _torch_to_numpy(column)
    ):
        try:
            sequences.append(_read_sequence(_torch_to_numpy(sequence)))
        except ValueError as error:
            where = f"input {name!r}, sequence {index}" if name else f"sequence {index}"
            raise ValueError(f"{where}: {error}") from None
    return sequences


def _torch_to_numpy(value: Any) -> Any:
    """NumPy cannot read a tensor that needs gradients, is on a GPU, or holds BF16."""
    if not hasattr(value, "detach"):
        return value
    tensor = value.detach().cpu()
    return (tensor.float() if str(tensor.dtype) == "torch.bfloat16" else tensor).numpy()


def _read_sequence(sequence: Any) -> Sequence:
    if is_sparse(sequence):
        sequence = read_sparse(sequence)
    if isinstance(sequence, Sparse):
        return replace(_read_sequence(sequence.values), sparse=sequence)
    if np.ma.is_masked(sequence):
        raise ValueError(
            "it is a masked array; leave the masked steps out, or send a mask as input"
        )
    if getattr(sequence, "dtype", None) == np.dtype(object):
        sequence = sequence.tolist()
    if _starts_with_string(sequence):
        strings = np.asarray(sequence, object)  # NumPy's own strings lose zeros at their ends.
        if not all(isinstance(each, str | bytes) for each in strings.flat):
            raise ValueError("it holds both strings and other values")
        return Sequence(strings, "BYTES")
    values = np.asarray(sequence)
    if datatype_of(values.dtype) in (None, "BYTES"):
        if not np.can_cast(values.dtype, np.float64, "same_kind"):
            held = {"U": "text", "S": "text", "O": "objects"}.get(values.dtype.kind, values.dtype)
            raise ValueError(f"it holds {held}, where numbers are needed")
        values = values.astype(np.float64)
    if hasattr(sequence, "dtype"):
        return Sequence(values, datatype_of(values.dtype) if values.size > 0 else None)
    values = _with_exact_integers(sequence, values)
    # On the wire, plain integers are signed.
    return Sequence(values, "UINT64" if values.dtype == np.uint64 else None)


def _starts_with_string(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return len(value) > 0 and _starts_with_string(value[0])
    return isinstance(value, str | bytes) or (
        isinstance(value, np.ndarray) and value.dtype.kind in "UST"
    )


def _with_exact_integers(sequence: Any, values: NDArray[Any]) -> NDArray[Any]:
    """NumPy rounds a list's large integers to floats if they are among floats, or pass 2**63."""
    if values.dtype.kind != "f" or not (abs(values) >= 2.0**53).any():
        return values
    given = np.asarray(sequence, object)
    if (given == values.astype(object)).all() or not (values == np.trunc(values)).all():
        return values
    for dtype in (np.int64, np.uint64):
        if np.iinfo(dtype).min <= given.min() and given.max() <= np.iinfo(dtype).max:
            return given.astype(dtype)
    return values
