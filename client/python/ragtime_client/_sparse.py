"""Reads SciPy's sparse arrays and matrices, without importing SciPy."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Sparse:
    shape: tuple[int, ...]
    indices: NDArray[np.int64]
    """It has a row for each value, and a column for each axis."""
    values: NDArray[Any]

    def rows(self) -> Iterator["Sparse"]:
        """Splits it along its first axis."""
        order = np.argsort(self.indices[:, 0], kind="stable")
        indices, values = self.indices[order], self.values[order]
        for begin, end in pairwise(np.searchsorted(indices[:, 0], range(self.shape[0] + 1))):
            yield Sparse(self.shape[1:], indices[begin:end, 1:], values[begin:end])


def is_sparse(value: Any) -> bool:
    return hasattr(value, "tocoo")


def read_sparse(array: Any) -> Sparse:
    entries = array.tocoo()
    axes = entries.coords if hasattr(entries, "coords") else (entries.row, entries.col)
    return Sparse(entries.shape, np.stack(axes, axis=1).astype(np.int64), entries.data)
