"""Keeps shapes that cross themselves, or another wall, out of every set."""

from collections.abc import Callable, Sequence

import numpy as np

from foamcgm.errors import FoamcgmError, listed
from foamcgm.numerics.arrays import Array, Index
from foamcgm.study import store
from foamcgm.study.case.bodies import Body
from foamcgm.study.designs.sets import Designs

REDRAWS = (1.0, 1.0, 1.0, 0.8, 0.6, 0.4, 0.2)  # how far each may reach from the middle


def crossing_faults(body: Body, designs: Designs) -> dict[int, str]:
    basis = designs.basis
    return body.crossings(basis).faults(basis.functions, designs.coefficients) if basis else {}


def redrawn(
    body: Body, unit: Array, designs_at: Callable[[Array, Index], Designs], seed: int
) -> Array:
    """Points of the unit cube, with others in place of those whose shapes cross.

    `designs_at` is given some points, and the numbers of the designs that they are for.
    """
    unit, rng, numbers = unit.copy(), np.random.default_rng([seed, 1]), np.arange(len(unit))
    for reach in REDRAWS:
        numbers = numbers[list(crossing_faults(body, designs_at(unit[numbers], numbers)))]
        if not len(numbers):
            break
        unit[numbers] = 0.5 + reach * (rng.random(unit[numbers].shape) - 0.5)
    return unit


def refuse_crossing(body: Body, designs: Designs, names: Sequence[str] = ()) -> None:
    """`names` are those of the files that the designs came from, in turn."""
    if faults := crossing_faults(body, designs):
        labels = [names[n % len(names)] if names else store.design_id(n) for n in faults]
        raise FoamcgmError(
            f"no real body has the shape of {listed(dict.fromkeys(labels))}. In {labels[0]}, "
            f"{next(iter(faults.values()))}. "
            + ("Leave those out." if names else "Ask for smaller moves, or lower the amplitude.")
        )
