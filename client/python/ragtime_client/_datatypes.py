"""Element types on the wire, and in NumPy."""

import struct
from collections.abc import Iterator
from typing import Any

import ml_dtypes
import numpy as np

_DTYPES: dict[str, np.dtype[Any]] = {
    "BOOL": np.dtype("?"),
    **{f"INT{8 * size}": np.dtype(f"<i{size}") for size in (1, 2, 4, 8)},
    **{f"UINT{8 * size}": np.dtype(f"<u{size}") for size in (1, 2, 4, 8)},
    **{f"FP{8 * size}": np.dtype(f"<f{size}") for size in (2, 4, 8)},
    "BF16": np.dtype(ml_dtypes.bfloat16),
    "BYTES": np.dtype(object),
}
_DATATYPES = {dtype: datatype for datatype, dtype in _DTYPES.items()}


def dtype_of(datatype: str) -> np.dtype[Any]:
    if datatype not in _DTYPES:
        raise TypeError(f"NumPy has no type for {datatype}")
    return _DTYPES[datatype]


def datatype_of(dtype: np.dtype[Any]) -> str | None:
    return _DATATYPES.get(dtype if dtype.isnative else dtype.newbyteorder("<"))


def decode_strings(records: bytes) -> Iterator[str]:
    """Bytes that are not UTF-8 become lone surrogates, which `encode_string` turns back."""
    place = 0
    while place < len(records):
        (length,) = struct.unpack_from("<I", records, place)
        place += 4 + length
        yield records[place - length : place].decode(errors="surrogateescape")


def encode_string(string: str | bytes) -> bytes:
    return bytes(string) if isinstance(string, bytes) else string.encode(errors="surrogateescape")
