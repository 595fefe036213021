"""Array types and the index arithmetic that ragged arrays need."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.floating[Any]]
Index = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Real = float | np.floating[Any]


def offsets_of(sizes: Index) -> Index:
    """Where each of a row of segments starts, and where the last ends: (n,) -> (n + 1,)."""
    offsets = np.zeros(len(sizes) + 1, dtype=np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return offsets


def ranges(starts: Index, sizes: Index) -> Index:
    """arange(start, start + size) for every pair, joined."""
    offsets = offsets_of(sizes)
    return np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], sizes)


def mask_of(indices: Index, size: int) -> Mask:
    mask = np.zeros(size, dtype=bool)
    mask[indices] = True
    return mask


def renumber(indices: Index, size: int) -> tuple[Index, Index]:
    """The sorted distinct values among indices below size, and indices into that list."""
    used = mask_of(indices, size)
    return np.flatnonzero(used), (np.cumsum(used) - 1)[indices]


def unit_vectors(vectors: Array) -> Array:
    """Along the last axis. Zero stays zero."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-300)
