"""A field known at scattered places: its gradients, and its values in between."""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from foamcgm.numerics.arrays import Array, Index

NEIGHBOURS = {1: 2, 2: 8, 3: 18}  # by dimensions


class Cloud:
    def __init__(self, places: Array) -> None:
        """Places are (n, dimensions), and fields (n, components)."""
        self.places, self.tree = places, KDTree(places)
        self.dimensions = places.shape[1]

    @cached_property
    def _neighbours(self) -> tuple[Array, Index]:
        count = min(NEIGHBOURS[self.dimensions] + 1, len(self.places))
        distances, found = map(np.asarray, self.tree.query(self.places, count, workers=-1))
        return distances[:, 1:], found[:, 1:]

    @cached_property
    def spacing(self) -> Array:
        """(n,)"""
        return self._neighbours[0][:, : 2 * self.dimensions].mean(axis=1)

    @cached_property
    def _slopes(self) -> sparse.csr_array:
        """(n * dimensions, n): least squares over each place's neighbours."""
        (distances, found), count = self._neighbours, len(self.places)
        lines = self.places[found] - self.places[:, None]
        weighted = lines / np.where(distances > 0, distances, np.inf)[..., None] ** 2
        moments = weighted.mT @ lines + 1e-3 * np.eye(self.dimensions)
        rows = np.linalg.solve(moments, weighted.mT)
        entries = np.concatenate([rows, -rows.sum(axis=2, keepdims=True)], axis=2)
        columns = np.repeat(np.column_stack([found, np.arange(count)]), self.dimensions, axis=0)
        starts = np.arange(0, entries.size + 1, columns.shape[1])
        return sparse.csr_array((entries.ravel(), columns.ravel(), starts), (len(columns), count))

    def gradients(self, field: Array) -> Array:
        """(n, dimensions, components)"""
        return (self._slopes @ field).reshape(len(field), self.dimensions, -1)

    def sample(self, field: Array, gradients: Array, wanted: Array) -> tuple[Array, Array]:
        """Values and gradients at other places. No new extreme arises, also past the boundary."""
        count = min(2**self.dimensions, len(field))
        distances, found = self.tree.query(wanted, count, workers=-1)
        near = np.asarray(found)
        weights = 1 / (distances + 1e-12 * self.spacing[near] + 1e-300) ** 2
        weights /= weights.sum(axis=1, keepdims=True)
        values, slopes = field[near], gradients[near]
        rises = np.einsum("wnd,wndc->wnc", wanted[:, None] - self.places[near], slopes)
        blend = np.einsum("wn,wnc->wc", weights, values + rises)
        blend = np.clip(blend, values.min(axis=1), values.max(axis=1))
        return blend, np.einsum("wn,wndc->wdc", weights, slopes)

    def at(self, field: Array, wanted: Array) -> Array:
        return self.sample(field, self.gradients(field), wanted)[0]
