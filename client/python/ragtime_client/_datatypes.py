"""Element types on the wire, and in NumPy."""

from typing import Any

import numpy as np

_DTYPES: dict[str, np.dtype[Any]] = {
    "BOOL": np.dtype("?"),
    **{f"INT{8 * size}": np.dtype(f"<i{size}") for size in (1, 2, 4, 8)},
    **{f"UINT{8 * size}": np.dtype(f"<u{size}") for size in (1, 2, 4, 8)},
    **{f"FP{8 * size}": np.dtype(f"<f{size}") for size in (2, 4, 8)},
}
_DATATYPES = {dtype: datatype for datatype, dtype in _DTYPES.items()}


def dtype_of(datatype: str) -> np.dtype[Any]:
    if datatype not in _DTYPES:
        raise TypeError(f"NumPy has no type for {datatype}")
    return _DTYPES[datatype]


def datatype_of(dtype: np.dtype[Any]) -> str | None:
    return _DATATYPES.get(dtype.newbyteorder("<"))
