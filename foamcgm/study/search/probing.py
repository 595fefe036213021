"""Steps along the smoothest modes and the parameters, where no run shows what those do."""

import numpy as np

from foamcgm.numerics.arrays import Array
from foamcgm.study.designs.sets import Designs
from foamcgm.study.search.neighbourhood import Neighbourhood

MODES = 6
LENGTH = 0.5
RETREATS = (1.0, 0.5, 0.2)
NEW = 0.6  # of a step: how much of it must be at right angles to all that has been tried
SHORTEST = 0.03


def probes(near: Neighbourhood, tried: Array, modes: int, count: int) -> list[Designs]:
    """Along the searched parameters, and then that many modes. `tried` are positions.

    Each goes the way that bounds and inequalities leave more open.
    """
    positions = near.problem.positions
    origin = positions(_any(near.designs(np.zeros((1, len(near.low))))))[0]
    tried, found = tried - origin, list[Designs]()
    for column in (*range(near.modes, near.searched), *range(min(modes, near.modes))):
        if len(found) == count:
            break
        strengths, axes = np.linalg.svd(tried, full_matrices=False)[1:]
        known = axes[strengths > SHORTEST]
        ways = [way for sign in (1, -1) if (way := _sound(near, column, sign))]
        steps = np.reshape([positions(_any(way))[0] - origin for way in ways], (-1, len(origin)))
        new = np.linalg.norm(steps - steps @ known.T @ known, axis=1)
        new[new < NEW * np.linalg.norm(steps, axis=1)] = 0
        if new.max(initial=0) > SHORTEST:
            best = int(new[-1] > 1.2 * new[0])
            found.append(Designs.joined(list(ways[best].values())))
            tried = np.vstack([tried, steps[best]])
    return found


def _sound(near: Neighbourhood, column: int, sign: int) -> dict[str, Designs] | None:
    step = sign * LENGTH * np.eye(len(near.low))[column]
    return next(filter(None, (near.sound_designs(share * step) for share in RETREATS)), None)


def _any(designs: dict[str, Designs]) -> Designs:
    return next(iter(designs.values()))
