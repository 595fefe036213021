"""Proper orthogonal decomposition by the method of snapshots.

Snapshots are any sequence of equally long rows, so a list of memory maps works as well as a
matrix. They are read in blocks and never copied whole.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from foamcgm.numerics.arrays import Array
from foamcgm.numerics.blocks import share_out

Snapshots = Sequence[Array] | Array

# The Gram matrix squares the condition number: smaller singular values are rounding noise.
NOISE_FLOOR = 2e-7


@dataclass(frozen=True)
class Pod:
    """snapshots ~ mean + coefficients @ modes, the modes orthonormal in the weighted product."""

    mean: Array  # (values,)
    modes: Array  # (rank, values)
    singular_values: Array  # all above the noise floor, also those past the rank
    coefficients: Array  # (snapshots, rank)

    def expand(self, coefficients: Array) -> Array:
        """(..., rank) -> (..., values)"""
        values = coefficients @ self.modes
        values += self.mean
        return values


def pod(snapshots: Snapshots, weights: Array | None = None, rank: int | None = None) -> Pod:
    """Decompose snapshots (n, values) in the inner product sum(weights * a * b)."""
    singular_values, vectors = gram_spectrum(centred_gram(snapshots, weights))
    kept, vectors = singular_values[:rank], vectors[:, :rank]
    mean, modes = mean_and_combinations(snapshots, (vectors / kept).T)
    return Pod(mean, modes, singular_values, vectors * kept)


def centred_gram(snapshots: Snapshots, weights: Array | None = None) -> Array:
    """Weighted inner products (n, n) of the snapshots less their mean."""
    count = len(snapshots)

    def accumulate(parts: list[slice]) -> Array:
        gram = np.zeros((count, count))
        for part, block in _differences(snapshots, parts):
            if weights is not None:
                block *= np.sqrt(weights[part])
            gram += block @ block.T
        return gram

    return centre_gram(np.sum(share_out(accumulate, len(snapshots[0]), count), axis=0))


def centre_gram(gram: Array) -> Array:
    """Inner products about any origin -> inner products about the mean."""
    gram = gram - gram.mean(axis=0)
    return gram - gram.mean(axis=1, keepdims=True)


def gram_spectrum(gram: Array) -> tuple[Array, Array]:
    """Singular values (rank,), largest first, and their left vectors (n, rank)."""
    eigenvalues, vectors = np.linalg.eigh(gram)
    eigenvalues, vectors = eigenvalues[::-1], vectors[:, ::-1]
    rank = np.count_nonzero(eigenvalues > max(eigenvalues[0], 0) * NOISE_FLOOR**2)
    return np.sqrt(eigenvalues[:rank]), vectors[:, :rank]


def mean_and_combinations(
    snapshots: Snapshots, mixing: Array, precision: type[np.floating[Any]] = np.float64
) -> tuple[Array, Array]:
    """The mean (values,) and mixing (rank, n) @ (snapshots - mean), in one pass."""
    count, length = len(snapshots), len(snapshots[0])
    rows = np.vstack([np.full(count, 1 / count), _about_the_mean(mixing)])
    mean, combinations = np.empty(length), np.empty((len(mixing), length), dtype=precision)

    def fill(parts: list[slice]) -> None:
        for part, block in _differences(snapshots, parts):
            product = rows @ block
            mean[part], combinations[:, part] = product[0] + snapshots[0][part], product[1:]

    share_out(fill, length, count)
    return mean, combinations


def root_mean_square(snapshots: Snapshots, mixing: Array) -> Array:
    """Over the rows of mixing (rows, n) @ (snapshots - mean), without forming them: (values,)."""
    rows, result = _about_the_mean(mixing), np.empty(len(snapshots[0]))

    def fill(parts: list[slice]) -> None:
        for part, block in _differences(snapshots, parts):
            product = rows @ block
            result[part] = np.sqrt(np.einsum("rv,rv->v", product, product) / len(rows))

    share_out(fill, len(result), len(snapshots))
    return result


def _about_the_mean(mixing: Array) -> Array:
    """Rows that sum to zero give the same combination about any origin."""
    return mixing - mixing.mean(axis=1, keepdims=True)


def _differences(snapshots: Snapshots, parts: list[slice]) -> Iterator[tuple[slice, Array]]:
    """Blocks of the snapshots less the first one: a large common part then cancels exactly."""
    if not parts:
        return
    buffer = np.empty((len(snapshots), parts[0].stop - parts[0].start))
    for part in parts:
        block = buffer[:, : part.stop - part.start]
        if isinstance(snapshots, np.ndarray):
            np.subtract(snapshots[:, part], snapshots[0, part], out=block, dtype=np.float64)
        else:
            np.stack([row[part] for row in snapshots], out=block)
            block -= snapshots[0][part]
        yield part, block
