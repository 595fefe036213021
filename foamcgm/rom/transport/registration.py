"""Finds the warp that lays one run's features on another's.

A feature is where a field is steep in one run and not in most. Optimal transport pairs the
features of the two runs, however far apart, and Gauss-Newton steps then match the fields there.
"""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from foamcgm.numerics.arrays import Array, Index
from foamcgm.rom.transport.cloud import Cloud
from foamcgm.rom.transport.warp import Warps

PAIRS, PROBES = 200, 1500
MOST_RUNS_FOR_THE_USUAL = 12
MOST_STEPS = 15
PAIRING_STIFFNESS, STIFFNESS, FIRMEST = 1e-3, 1e-5, 1e4
FLAT = 3e-3  # of the fields' steepness: a direction with less has none


class Registration:
    def __init__(self, cloud: Cloud, fields: Sequence[Array], central: int) -> None:
        """Every field (places, components) is laid on the central one."""
        self._cloud, self._central = cloud, np.asarray(fields[central], dtype=float)
        some = fields[:: -(-len(fields) // MOST_RUNS_FOR_THE_USUAL)]
        self._usual = np.quantile([_steepness(cloud.gradients(f)) for f in some], 0.1, axis=0)
        density = self._density(cloud.gradients(self._central))
        self._paired, self._probes = _drawn(density, PAIRS), _drawn(np.sqrt(density), PROBES)
        self._firmness = _firmness([cloud.gradients(field) for field in some])
        self.features = cloud.places[self._probes]
        self.warps = Warps.around(cloud.places[self._paired])

    def moves(self, field: Array) -> tuple[Array, float]:
        """And the share that they leave of the field's squared difference from the central one."""
        cloud, gradients = self._cloud, self._cloud.gradients(field)
        functions, target = self.warps.functions(self.features), self._central[self._probes]
        target = target - target.mean(axis=0)
        size = np.sum(target**2) or 1.0

        def state(moves: Array) -> tuple[float, Array, Array]:
            """A run's features may be stronger than the central one's, or on another level."""
            values, slopes = cloud.sample(field, gradients, self.features + functions @ moves)
            values = values - values.mean(axis=0)
            gain = np.sqrt(size / (np.sum(values**2) or 1.0))
            misses = (gain * values - target) / np.sqrt(size)
            rows = np.einsum("pf,pdc->pcfd", functions, slopes * (gain / np.sqrt(size)))
            rows = (rows - rows.mean(axis=0)).reshape(misses.size, -1)
            return float(np.sum(misses**2)), misses.ravel(), rows

        moves = self._by_pairing(self._density(gradients))
        unmoved, first = state(0 * moves), state(moves)
        if unmoved[0] < first[0]:
            moves, first = 0 * moves, unmoved
        (misfit, misses, rows), damping = first, 1e-3
        # Scaled so that a sharp feature is held no less than a wide one.
        sharpness = np.sum(rows[:, : cloud.dimensions] ** 2) / functions[0, 0] ** 2
        stiffness = np.kron(np.eye(len(moves)), STIFFNESS * sharpness * self._firmness)
        for _ in range(MOST_STEPS):
            normal = rows.T @ rows + stiffness
            pull = rows.T @ misses + stiffness @ moves.ravel()
            step = np.linalg.solve(normal + damping * np.diag(normal.diagonal() + 1e-300), pull)
            tried = state(new := moves - step.reshape(moves.shape))
            gain = misfit - tried[0] + (moves + new).ravel() @ stiffness @ step
            if gain > 0:
                moves, (misfit, misses, rows) = new, tried
            if abs(gain) < 1e-3 * misfit + 1e-8:
                break
            damping *= 0.1 if gain > 0 else 30
        return moves, misfit / (unmoved[0] or 1.0)

    def _by_pairing(self, density: Array) -> Array:
        ours, theirs = (self._cloud.places[at] for at in (self._paired, _drawn(density, PAIRS)))
        offsets = theirs[linear_sum_assignment(cdist(ours, theirs, "sqeuclidean"))[1]] - ours
        functions, weights = self.warps.functions(ours), np.ones(PAIRS)
        for _ in range(5):  # pairs that cross from one feature to another count ever less
            weighted = functions.T * (weights / weights.sum())
            normal = weighted @ functions + PAIRING_STIFFNESS * np.eye(functions.shape[1])
            moves = np.linalg.solve(normal, weighted @ offsets)
            misses = np.sum((functions @ moves - offsets) ** 2, axis=1)
            weights = 1 / (misses + 2 * np.median(misses) + 1e-12)
        return moves

    def _density(self, gradients: Array) -> Array:
        unusual = np.maximum(_steepness(gradients) - self._usual, 0)
        return unusual * self._cloud.spacing**self._cloud.dimensions + 1e-300


def _firmness(gradients: Sequence[Array]) -> Array:
    """(dimensions, dimensions). No move is told from another along which no field changes."""
    energies, axes = np.linalg.eigh(sum(np.einsum("pdc,pec->de", one, one) for one in gradients))
    shares = energies / (energies.sum() or 1.0)
    return axes * (1 + FIRMEST / (1 + (shares / FLAT) ** 4)) @ axes.T


def _steepness(gradients: Array) -> Array:
    return np.einsum("pdc,pdc->p", gradients, gradients)


def _drawn(density: Array, count: int) -> Index:
    total = np.cumsum(density)
    return np.searchsorted(total, (np.arange(count) + 0.5) / count * total[-1])
