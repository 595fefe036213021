"""Whether the runs are scattered, so that one left out stands for a new design."""

import numpy as np
from scipy.spatial import KDTree

from foamcgm.numerics.arrays import Array
from foamcgm.numerics.pod import gram_spectrum
from foamcgm.rom.layout import population
from foamcgm.rom.layout.repeats import drawn_designs, factors_of
from foamcgm.rom.regressor import FEWEST_DESIGNS, Inputs

VOID = 1.5  # how much farther from the runs a point between two can be, than they from each other
TAIL, CHANCE = 0.2, 0.002  # the share of the runs at either end, where they may thin out
NEIGHBOURS, OFF_CENTRE, IN_SWEEPS = 4, 0.15, 0.4  # of a run; of a step; of the runs


def is_patterned(inputs: Inputs) -> bool:
    """Whether they lie on a grid, in sweeps along any curve, or in clumps with voids between."""
    inputs = inputs.standardised()[0]
    if factors := factors_of(inputs):
        # Shapes are scattered, at however many speeds each was run.
        return all(len(factor.columns) == 1 for factor in factors)
    designs = drawn_designs(inputs)
    tests = _is_split, _has_voids, _is_swept
    return len(designs) > FEWEST_DESIGNS and any(test(designs) for test in tests)


def _is_split(designs: Array) -> bool:
    """Whether an input skips more of its range than even draws would by chance."""
    count, ordered = len(designs), np.sort(designs[:, np.ptp(designs, axis=0) > 0], axis=0)
    tail = int(TAIL * count)
    skipped = np.diff(ordered[tail : count - tail], axis=0) / np.ptp(ordered, axis=0)
    return bool(skipped.size * (1 - skipped.max()) ** (count - 2) < CHANCE)


def _has_voids(designs: Array) -> bool:
    tree = KDTree(designs)
    among, between = tree.query(designs, [2])[0], tree.query(population.between(designs))[0]
    return bool(np.quantile(between, 0.9) > max(VOID * np.quantile(among, 0.9), np.max(among)))


def _is_swept(designs: Array) -> bool:
    """In a sweep, a run is midway between two of its neighbours. One sweep alone hides nothing."""
    centred = designs - designs.mean(axis=0)
    if len(gram_spectrum(centred.T @ centred, 1e-4)[0]) < 2:
        return False
    ranks = list(range(2, min(NEIGHBOURS + 1, len(designs)) + 1))
    steps = designs[KDTree(designs).query(designs, ranks)[1]] - designs[:, None]
    sums = np.linalg.norm(steps[:, :, None] + steps[:, None], axis=-1)
    is_midway = sums < OFF_CENTRE * np.linalg.norm(steps, axis=-1)[..., None]
    return bool(is_midway.any(axis=(1, 2)).mean() > IN_SWEEPS)
