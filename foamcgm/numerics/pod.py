"""Proper orthogonal decomposition by the method of snapshots (POD-mNVAE, Eq. 1 to 3).

Snapshots are any sequence of equally long rows, so a list of memory maps works as well as a
matrix. They are read in blocks and never copied whole.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from foamcgm.numerics.arrays import Array
from foamcgm.numerics.blocks import share_out

Snapshots = Sequence[Array] | Array

# The Gram matrix squares the condition number: smaller singular values are rounding noise.
NOISE_FLOOR = 2e-7
SINGLE_FLOOR = 2e-6  # the same, where the products are taken in single precision
SKETCH_ENTRIES = 2  # how many rows of the sketch each snapshot is added to
CHUNK_ROWS, CHUNK_VALUES = 512, 1 << 25


@dataclass(frozen=True)
class Pod:
    """snapshots ~ mean + coefficients @ modes, the modes orthonormal in the weighted product."""

    mean: Array  # (values,)
    modes: Array  # (rank, values)
    singular_values: Array  # all above the noise floor, also those past the rank
    coefficients: Array  # (snapshots, rank)

    def expand(self, coefficients: Array) -> Array:
        """(..., rank) -> (..., values). POD-mNVAE, Eq. 6."""
        values = coefficients @ self.modes
        values += self.mean
        return values


def pod(snapshots: Snapshots, weights: Array | None = None, rank: int | None = None) -> Pod:
    """Decompose snapshots (n, values) in the inner product sum(weights * a * b)."""
    singular_values, vectors = gram_spectrum(centred_gram(snapshots, weights))
    kept, vectors = singular_values[:rank], vectors[:, :rank]
    mean, modes = mean_and_combinations(snapshots, (vectors / kept).T)
    return Pod(mean, modes, singular_values, vectors * kept)


def leading_pod(histories: Sequence[Array], rank: int) -> tuple[Pod, Array]:
    """The leading modes of very many snapshots, by one step of randomised subspace iteration.

    Each history is (snapshots, values), and is read three times from front to back. The products
    are in single precision, about the mean. Also returns the squared length of each snapshot's
    part outside the modes.
    """
    count = sum(map(len, histories))
    mean, basis = _sketch(histories, min(count, rank + max(20, min(rank, 200))))
    basis = _orthonormal(basis)
    sharpened = np.zeros_like(basis)
    for _, chunk in _chunks(histories, mean):
        sharpened += (basis @ chunk.T) @ chunk
    lengths = np.sqrt(np.einsum("rv,rv->r", sharpened, sharpened, dtype=float))
    sharpened /= np.maximum(lengths, np.finfo(np.float32).tiny).astype(np.float32)[:, None]
    basis = _orthonormal(sharpened)
    coefficients, squares = np.empty((count, len(basis))), np.empty(count)
    for rows, chunk in _chunks(histories, mean):
        coefficients[rows], squares[rows] = chunk @ basis.T, np.vecdot(chunk, chunk)
    singular_values, rotation = gram_spectrum(coefficients.T @ coefficients, SINGLE_FLOOR)
    rotation = rotation[:, :rank]
    coefficients = coefficients @ rotation
    outside = np.maximum(squares - np.vecdot(coefficients, coefficients), 0)
    modes = rotation.T.astype(np.float32) @ basis
    return Pod(mean, modes, singular_values, coefficients), outside


def _sketch(histories: Sequence[Array], size: int) -> tuple[Array, Array]:
    """The mean, and `size` sums of the centred snapshots with random weights."""
    count, rng = sum(map(len, histories)), np.random.default_rng(0)
    # Every row gets a snapshot, so that with as many rows as snapshots nothing is lost.
    rows = np.concatenate([rng.permutation(count) % size for _ in range(SKETCH_ENTRIES)])
    weights = rng.uniform(0.5, 1, len(rows)) * rng.choice([-1, 1], len(rows))
    weights[count:] *= count > 2 * size
    columns = np.tile(np.arange(count), SKETCH_ENTRIES)
    mixing = sparse.csc_array((weights.astype(np.float32), (rows, columns)), (size, count))
    origin = np.asarray(histories[0][0], dtype=float)
    total, sums = np.zeros(len(origin)), np.zeros((size, len(origin)), dtype=np.float32)
    for part, chunk in _chunks(histories, origin):
        sums += mixing[:, part] @ chunk
        total += np.ones(len(chunk), dtype=np.float32) @ chunk
    sums -= np.outer(mixing.sum(axis=1), (total / count).astype(np.float32))
    return origin + total / count, sums


def _chunks(histories: Sequence[Array], origin: Array) -> Iterator[tuple[slice, Array]]:
    """Runs of snapshots less the origin, in single precision, and their numbers."""
    step = max(1, min(CHUNK_ROWS, CHUNK_VALUES // len(origin)))
    buffer, done = np.empty((step, len(origin)), dtype=np.float32), 0
    for history in histories:
        for first in range(0, len(history), step):
            part = history[first : first + step]
            np.subtract(part, origin, out=buffer[: len(part)], casting="same_kind")
            yield slice(done, done + len(part)), buffer[: len(part)]
            done += len(part)


def _orthonormal(rows: Array) -> Array:
    """A basis of the rows' span, through their Gram matrix in double precision."""
    gram = np.zeros((len(rows), len(rows)))
    parts = [slice(first, first + 4096) for first in range(0, rows.shape[1], 4096)]
    for part in parts:
        block = rows[:, part].astype(float)
        gram += block @ block.T
    lengths, vectors = gram_spectrum(gram)
    mixing, basis = (vectors / lengths).T, np.empty((len(lengths), rows.shape[1]), np.float32)
    for part in parts:
        basis[:, part] = mixing @ rows[:, part]
    return basis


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


def gram_spectrum(gram: Array, floor: float = NOISE_FLOOR) -> tuple[Array, Array]:
    """Singular values (rank,), largest first, and their left vectors (n, rank)."""
    eigenvalues, vectors = np.linalg.eigh(gram)
    eigenvalues, vectors = eigenvalues[::-1], vectors[:, ::-1]
    rank = np.count_nonzero(eigenvalues > eigenvalues.max(initial=0) * floor**2)
    return np.sqrt(eigenvalues[:rank]), vectors[:, :rank]


def mean_and_combinations(
    snapshots: Snapshots, mixing: Array, into: Array | None = None
) -> tuple[Array, Array]:
    """The mean (values,) and mixing (rank, n) @ (snapshots - mean), in one pass."""
    count, length = len(snapshots), len(snapshots[0])
    rows = np.vstack([np.full(count, 1 / count), _about_the_mean(mixing)])
    mean, combinations = np.empty(length), np.empty((len(mixing), length)) if into is None else into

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
