"""Moves design variables, by short steps along the equalities, until no inequality is missed."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.optimize import nnls

from foamcgm.geometry.limits.inequality import AT_ONCE, TOLERANCE, Inequality
from foamcgm.geometry.space import ShapeSpace
from foamcgm.numerics.arrays import Array, Index, Mask
from foamcgm.numerics.blocks import blocks

GROUPS = 16  # of an inequality's margins; the worst of each stands for it
MOST_STEPS = 30
MOST_AT_ONCE = 64  # designs
LONGEST_STEP = 2.0
FLAT = 1e-10  # a margin that the variables change by less cannot be mended
SPARE = 1e-9  # of a variable, by which a step overshoots so that it is the last


class Repair:
    """Gauss-Newton on the margins that have been missed so far, and on the curved equalities."""

    def __init__(
        self,
        space: ShapeSpace,
        inequalities: Sequence[Inequality],
        curved: Callable[[Array], tuple[Array, Array]],
        along: Callable[[Array], Array],
    ) -> None:
        """`curved` and `along` are as in Projector."""
        self._space, self._inequalities = space, inequalities
        self._curved, self._along = curved, along
        self._free = along(np.eye(space.dimensions))

    def __call__(self, variables: Array, bound: float) -> tuple[Array, Mask]:
        """From variables on the linear constraints. None ends farther from zero than the bound."""
        variables, met = variables.copy(), np.zeros(len(variables), dtype=bool)
        widest = max(len(one.places) for one in self._inequalities) // AT_ONCE
        for block in blocks(len(variables), max(widest, (1 << 17) // MOST_AT_ONCE)):
            met[block] = self._mend(variables[block], bound)
        return variables, met

    def _mend(self, variables: Array, bound: float) -> Mask:
        met, active = np.zeros(len(variables), dtype=bool), np.arange(len(variables))
        watched: dict[Inequality, Mask] = {}
        for _ in range(MOST_STEPS):
            own = variables[active]
            residuals, jacobians = self._curved(own)
            errors = np.maximum(
                np.abs(residuals).max(axis=1, initial=0), np.abs(own).max(1) - bound
            )
            rows = []
            for inequality in self._inequalities:
                margins, slopes = inequality.linearised(self._space.coefficients(own))
                errors = np.maximum(errors, -margins.min(axis=1))
                known = watched.setdefault(inequality, np.zeros(margins.shape, dtype=bool))
                known[active] |= _worst_missed(margins)
                rows.append((margins, slopes, known[active] & np.isfinite(margins)))
            met[active] = errors <= TOLERANCE / 2
            going = errors > TOLERANCE / 2
            equations = []
            for margins, slopes, counted in rows:
                designs, which = np.nonzero(counted & going[:, None])
                derivatives = self._along(self._space.pull_back(slopes(designs, which)))
                equations.append((designs, margins[designs, which], derivatives))
            designs, margins, derivatives = map(np.concatenate, zip(*equations, strict=True))
            for design in np.flatnonzero(going):
                mine = designs == design
                room = np.abs(own[design]) > bound / 2
                step = shortest_step(
                    np.vstack([derivatives[mine], -(np.sign(own[design]) * self._free).T[room]]),
                    np.append(margins[mine], bound - np.abs(own[design, room])),
                    jacobians[design],
                    residuals[design],
                )
                going[design] = step is not None
                if step is not None:
                    variables[active[design]] += step / np.maximum(
                        np.abs(step).max() / LONGEST_STEP, 1
                    )
            active = active[going]
            if not len(active):
                break
        return met


def least_of_groups(margins: Array, count: int = GROUPS) -> Index:
    """(shapes, margins) -> (shapes, groups): the number of the least margin in each."""
    starts = np.linspace(0, margins.shape[1], min(count, margins.shape[1]) + 1).astype(int)
    groups = np.split(margins, starts[1:-1], axis=1)
    return np.column_stack([group.argmin(axis=1) for group in groups]) + starts[:-1]


def _worst_missed(margins: Array) -> Mask:
    worst = np.zeros(margins.shape, dtype=bool)
    np.put_along_axis(worst, least_of_groups(margins), True, axis=1)
    return worst & (margins < -TOLERANCE / 2)


def shortest_step(slopes: Array, margins: Array, jacobian: Array, residuals: Array) -> Array | None:
    """The shortest with margins + slopes @ step >= 0 and residuals + jacobian @ step = 0, if any.

    Least-distance programming: Lawson and Hanson, "Solving Least Squares Problems", chapter 23.
    """
    step = np.zeros(slopes.shape[1])
    if len(residuals):
        inverse = np.linalg.pinv(jacobian, rtol=1e-9)
        step = -inverse @ residuals
        margins, slopes = margins + slopes @ step, slopes - (slopes @ inverse) @ jacobian
    lengths = np.linalg.norm(slopes, axis=1)
    acts = lengths > FLAT
    if not np.all(acts | (margins >= -TOLERANCE)):
        return None
    for spare in (SPARE, 0.0):
        needs = spare - margins[acts] / lengths[acts]
        if (scale := needs.max(initial=0)) <= 0:
            return step
        matrix = np.vstack([(slopes[acts] / lengths[acts, None]).T, needs / scale])
        target = np.eye(1, len(matrix), len(matrix) - 1)[0]
        misfit = matrix @ nnls(matrix, target, maxiter=30 * len(needs))[0] - target
        if misfit[-1] < -1e-10:
            return step - scale * misfit[:-1] / misfit[-1]
    return None
