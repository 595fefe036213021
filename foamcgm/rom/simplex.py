"""Which runs enclose a design, and with what weights."""

import numpy as np
from scipy.optimize import nnls

from foamcgm.numerics.arrays import Array, Mask
from foamcgm.rom.layout.repeats import designs_of

FIRMNESS = 1e5  # of reproducing the design, against preferring near runs
NEGLIGIBLE = 1e-6


def distinct(values: Array, targets: Array) -> tuple[Array, Array]:
    """The different designs, sorted, with the mean of the targets of each."""
    _, first, design = np.unique(values.round(10), axis=0, return_index=True, return_inverse=True)
    means = [targets[design.ravel() == index].mean(axis=0) for index in range(len(first))]
    return values[first], np.array(means)


def simplex_weights(values: Array, point: Array) -> tuple[Array, bool]:
    """Barycentric weights (runs,) of a point in the Delaunay simplex that holds it, if one does.

    Of all convex combinations that give the point, that one has the least mean squared distance,
    so no triangulation is needed. Outside the runs' hull, its nearest point stands in.
    """
    offsets = values - point
    offsets = offsets / (np.linalg.norm(offsets, axis=1).max() or 1)
    rows = np.vstack([FIRMNESS * offsets.T, np.full(len(values), FIRMNESS)])
    wanted = np.zeros(len(rows) + 1)
    wanted[-2] = FIRMNESS
    cost = 1 + np.sum(offsets**2, axis=1)
    weights = nnls(np.vstack([rows, cost]), wanted, maxiter=50 * len(values))[0]
    weights[weights < NEGLIGIBLE * weights.max()] = 0
    weights /= weights.sum()
    return weights, bool(np.linalg.norm(weights @ offsets) < 10 * NEGLIGIBLE)


def enclosed(values: Array) -> Mask:
    """Which runs lie in the hull of the other designs: leaving one out is then interpolation."""
    designs = designs_of(values)
    others = (values[designs != design] for design in designs)
    return np.array(
        [
            len(rest) > 0 and simplex_weights(rest, point)[1]
            for rest, point in zip(others, values, strict=True)
        ]
    )
