"""The designs about one that is solved, as points that a local search can move among."""

from dataclasses import replace

import numpy as np

from foamcgm.errors import FoamcgmError
from foamcgm.geometry.limits.repair import least_of_groups
from foamcgm.numerics.arrays import Array
from foamcgm.study.case.parameters import from_unit, to_unit
from foamcgm.study.designs.sets import Designs
from foamcgm.study.results.search import Confirmed
from foamcgm.study.search.known import KnownRun
from foamcgm.study.search.problem import FIRST_STEP, DesignProblem

STEP = 1e-4
MARGINS = 48  # of each inequality, at each linearisation
WIDE = 0.5  # a relative margin beyond which an inequality is of no concern


class Neighbourhood:
    """A point is steps along the leading modes, in the searched parameters, and in the trims.

    Zero is the centre. Shapes are linear in the point, about the last that `linearise` was given.
    """

    def __init__(
        self, problem: DesignProblem, centre: Confirmed, run: KnownRun, modes: int
    ) -> None:
        """`run` is one of the centre's."""
        self.problem, self.space, operating = problem, problem.space, problem.operating
        self._directions = self.space.directions[:modes] if self.space else np.empty((0, 0))
        self.modes = width = len(self._directions)
        shared = {name: width + at for at, name in enumerate(operating.shared)}
        self.searched = width = width + len(shared)  # the columns that the trust region bounds
        self._columns = {}  # of each free parameter, by condition
        for condition, names in operating.trimmed.items():
            self._columns[condition] = shared | {name: width + at for at, name in enumerate(names)}
            width += len(names)
        self._fractions, declared = np.zeros(width), problem.settings.parameters
        for condition, columns in self._columns.items():
            for name, at in columns.items():
                value = np.array(centre.at(condition).parameters[name])
                self._fractions[at] = np.clip(to_unit(declared[name], value), 0, 1)
        self.low, self.high = -self._fractions / FIRST_STEP, (1 - self._fractions) / FIRST_STEP
        self.low[: self.modes], self.high[: self.modes] = -np.inf, np.inf
        self._rows, self._margins = np.empty((0, self.modes)), np.empty(0)
        self._bounds = self._rows, self._margins
        if self.space:
            self._variables = self._variables_of(run)
            self.linearise(np.zeros(width))

    def _variables_of(self, run: KnownRun) -> Array:
        assert self.space is not None
        source, shape = self.space.source, run.shape
        if shape.basis is None:
            return self.space.origin
        if run.set.request.origin == source.identity:
            return np.concatenate(list(shape.variables.values()))
        return source.variables_near(self.space.shapes_of(shape)[0])

    def linearise(self, point: Array) -> None:
        """The inequalities' rows of earlier calls stay, as cutting planes."""
        assert self.space is not None
        source, steps = self.space.source, point[: self.modes]
        around = steps + STEP * np.eye(self.modes + 1, self.modes, -1)
        designs = self.space.relaxed.designs(self._variables + around @ self._directions, {}, False)
        shapes, variables = designs.coefficients, np.column_stack(list(designs.variables.values()))
        self._slopes = (shapes[1:] - shapes[0]) / STEP
        self._shape = shapes[0] - np.tensordot(steps, self._slopes, 1)
        if source.is_bounded:
            rates, (low, high) = (
                (variables[1:] - variables[0]).T / STEP,
                np.sort(source.ends, axis=0),
            )
            rows = np.vstack([rates, -rates])
            self._bounds = rows, np.append(variables[0] - low, high - variables[0]) - rows @ steps
        for inequality in source.projector.inequalities.values():
            margins, slopes = inequality.linearised(shapes[:1], WIDE)
            least = least_of_groups(margins, MARGINS)[0]
            least = least[margins[0, least] < WIDE]
            rows = np.tensordot(slopes(0 * least, least), self._slopes, ((1, 2), (1, 2)))
            self._rows = np.vstack([self._rows, rows])
            self._margins = np.append(self._margins, margins[0, least] - rows @ steps)

    def walls(self, radius: float) -> tuple[Array, Array]:
        """Those within the radius, as unit rows and distances: distances + rows @ steps >= 0."""
        rows = np.vstack([self._rows, self._bounds[0]])
        margins, sizes = np.append(self._margins, self._bounds[1]), np.linalg.norm(rows, axis=1)
        near = (sizes > 1e-7) & (margins / radius < sizes) & np.isfinite(margins)
        return rows[near] / sizes[near, None], margins[near] / sizes[near]

    def designs(self, points: Array) -> dict[str, Designs]:
        """By condition."""
        shapes = Designs(len(points))
        if self.space:
            moved = self._shape + np.tensordot(points[:, : self.modes], self._slopes, 1)
            shapes = Designs(len(points), {}, self.space.basis, moved)
        return self._at_conditions(shapes, points)

    def sound_designs(self, point: Array) -> dict[str, Designs] | None:
        """On all constraints. None if the mesh cannot follow."""
        shape: Designs | None = Designs(1)
        if self.space:
            shape = self.space.sound_design(
                self._variables + point[: self.modes] @ self._directions
            )
        return self._at_conditions(shape, point[None]) if shape else None

    def refined(self, point: Array) -> bool:
        """Linearises there. False if that changes nothing worth another search."""
        if not (self.space and point[: self.modes].any()):
            return False
        before = self.space.places(next(iter(self.designs(point[None]).values())))
        try:
            self.linearise(point)
        except FoamcgmError:  # the equalities cannot be met so far out
            return False
        after = self.space.places(next(iter(self.designs(point[None]).values())))
        rows, distances = self.walls(np.inf)
        missed = -np.min(distances + rows @ point[: self.modes], initial=0)
        return bool(max(np.linalg.norm(after - before), missed) > 0.02 * np.linalg.norm(point))

    def _at_conditions(self, shapes: Designs, points: Array) -> dict[str, Designs]:
        fractions, designs = np.clip(self._fractions + FIRST_STEP * points, 0, 1), {}
        declared, start = self.problem.settings.parameters, self.problem.operating.start
        for condition, columns in self._columns.items():
            values = {name: np.full(len(points), value) for name, value in start[condition].items()}
            values |= {
                name: from_unit(declared[name], fractions[:, at]) for name, at in columns.items()
            }
            designs[condition] = replace(shapes, parameters=values)
        return designs
