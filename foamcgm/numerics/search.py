"""Optimisation of functions that are cheap in batches."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy.optimize import Bounds, minimize

from foamcgm.numerics.arrays import Array, Mask

STEP = 1e-4
MOST_ITERATIONS = 60
PRECISION = 1.04  # of a bisection, as a factor
SMALLEST_FACTOR = 1e-4


def constrained_minimum(
    function: Callable[[Array], Array], start: Array, low: Array, high: Array, equalities: int = 0
) -> Array:
    """Least function[0] where every function[1:] is at least 0, or the nearest to that.

    The first `equalities` of those must be 0.
    function: points (n, d) -> (n, 1 + limits), all of order one. One call gives all derivatives.
    """

    @lru_cache(1)
    def values(point: bytes) -> Array:
        return function(np.frombuffer(point)[None])[0]

    @lru_cache(1)
    def slopes(point: bytes) -> Array:
        moved = function(np.frombuffer(point) + STEP * np.eye(len(start)))
        return np.ascontiguousarray((moved - values(point)).T / STEP)

    def limits(kind: str, rows: slice) -> dict[str, object]:
        return {
            "type": kind,
            "fun": lambda x: values(x.tobytes())[rows],
            "jac": lambda x: slopes(x.tobytes())[rows],
        }

    found = minimize(  # type: ignore[call-overload]
        lambda x: values(x.tobytes())[0],
        np.clip(start, low, high),
        jac=lambda x: slopes(x.tobytes())[0].copy(),
        method="SLSQP",
        bounds=Bounds(low, high),
        constraints=[
            limits("eq", slice(1, 1 + equalities)),
            limits("ineq", slice(1 + equalities, None)),
        ],
        options={"maxiter": MOST_ITERATIONS, "ftol": 1e-5},
    )
    return np.clip(found.x, low, high)


def non_dominated(costs: Array) -> Mask:
    """Which rows of (n, objectives) no other row beats in one and equals or beats in all."""
    no_worse = np.all(costs[:, None] <= costs, axis=2)
    return ~np.any(no_worse & ~no_worse.T, axis=0)


def largest_passing(passes: Callable[[float], bool], high: float) -> float:
    """The largest factor up to `high` that passes, by bisection on a logarithmic scale."""
    if high == 0 or passes(high):
        return high
    low = high / 2
    while not passes(low):
        if low < SMALLEST_FACTOR:
            return 0.0
        low, high = low / 2, low
    while high > PRECISION * low:
        middle = (low * high) ** 0.5
        low, high = (middle, high) if passes(middle) else (low, middle)
    return low
