"""Searches a surrogate for the designs that `optimize` then solves."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle

import numpy as np

from foamcgm.geometry.limits.repair import least_of_groups
from foamcgm.numerics.arrays import Array
from foamcgm.numerics.expression import Expression
from foamcgm.numerics.search import constrained_minimum
from foamcgm.study.case.parameters import from_unit
from foamcgm.study.designs.sets import Designs, DesignSet
from foamcgm.study.runs.cases import CaseWriter
from foamcgm.study.search.estimating import Estimator, at_conditions
from foamcgm.study.search.goal import Limit, Values

OPTIMISM = (0.0, 1.5, -1.5, 4.0)  # standard deviations taken off the objective, in turn
CAUTION = (1.5, 1.0, 2.5, 0.5)  # and kept clear of each limit
TRUST = 1.4  # times the farthest run from the runs' mean shape
SAME = 0.01  # designs nearer than this, over the runs' usual distance from their mean, are one
RETREATS = (1.0, 0.8, 0.6, 0.4, 0.2)
RANDOM_STARTS = 200
WIDE = 0.03  # a geometric margin that counts as much as an output's spread


class Search:
    """A point is the source's variables, then the free parameters as fractions of their range.

    The shape's inequalities are limits of the search, which is smoother than mending each point.
    """

    def __init__(self, estimator: Estimator, control: Values, spent: int) -> None:
        self.estimator, self.control, self.spent = estimator, control, spent
        self.rounds, self.goal, operating = estimator.rounds, estimator.goal, estimator.operating
        self.model, source = self.rounds.model, self.rounds.source
        self.relaxed = source.relaxed() if source else None
        self.inequalities = list(source.projector.inequalities.values()) if source else []
        self.split = width = len(self.rounds.names)
        shared = {name: width + at for at, name in enumerate(operating.shared)}
        self.columns, width = {}, width + len(shared)  # of each free parameter, by condition
        for condition, names in operating.trimmed.items():
            self.columns[condition] = shared | {name: width + at for at, name in enumerate(names)}
            width += len(names)
        fractions = np.outer([0, 1], np.ones(width - self.split))
        self.low, self.high = np.hstack([self.rounds.ends(), fractions])
        domain = self.model.domain
        self.reach = TRUST * domain.distances(domain.shapes).max() if source else 0.0
        rng = np.random.default_rng([self.rounds.options.seed, spent])
        self.starts = rng.uniform(0.05, 0.95, (RANDOM_STARTS, width))
        if source:
            self.starts[:, : self.split] = source.from_unit(self.starts[:, : self.split])
        self.usual = estimator(self._designs(self.starts))[0]

    def propose(self, count: int, failed: Sequence[Designs]) -> Designs | None:
        """Up to `count` new shapes with sound meshes, at each condition. None if all are old."""
        centre = (self.low + self.high) / 2
        solved = self.model.encoding(self.model.rows).values
        avoided = np.vstack([solved[:0], *map(self.model.inputs, failed)])
        usual = np.sqrt(np.mean(np.sum(solved**2, axis=1)))
        design_set = DesignSet.unsaved(self._candidate(centre), self.rounds.patches)
        writer, chosen = CaseWriter(self.rounds.reference, design_set), []
        for _, (objective, limits, attitude) in zip(
            range(2 * count + 2), self._aims(), strict=False
        ):
            best = self._minimum(objective, limits, attitude)
            for share in RETREATS:
                design = self._candidate(centre + share * (best - centre))
                inputs = self.model.inputs(design)
                if _gaps(inputs, solved).max() < SAME * usual:
                    break
                if _gaps(inputs, avoided).min() > 0.2 * usual and _is_sound(writer, design):
                    chosen.append(design)
                    solved = np.vstack([solved, inputs])
                    break
            if len(chosen) == count:
                break
        return Designs.joined(chosen) if chosen else None

    def _candidate(self, point: Array) -> Designs:
        """On all constraints, and trimmed: one row for each condition."""
        source = self.rounds.source
        shape = (
            source.designs(point[None, : self.split], {}, bounded=True) if source else Designs(1)
        )
        values = {c: own.values(0) for c, own in self._designs(point[None]).items()}
        values = self.estimator.trimmed(shape, values, self.control)[0]
        return Designs.joined(list(at_conditions(shape, values).values()))

    def _designs(self, points: Array) -> dict[str, Designs]:
        shapes, declared = Designs(len(points)), self.rounds.workspace.settings.parameters
        if self.relaxed:
            shapes = self.relaxed.designs(points[:, : self.split], {}, bounded=False)
        designs = {}
        for condition, columns in self.columns.items():
            start = self.estimator.operating.start[condition]
            values = {name: np.full(len(points), value) for name, value in start.items()}
            values |= {
                name: from_unit(declared[name], points[:, at]) for name, at in columns.items()
            }
            designs[condition] = replace(shapes, parameters=values)
        return designs

    def _aims(self) -> Iterator[tuple[str, list[Limit], int]]:
        """A front is traced by limiting the second objective at ever finer levels."""
        (first, *others), limits = self.goal.signs, self.goal.limits
        spent = self.spent // len(self.columns)
        if not others:
            turns = range(len(OPTIMISM))
            yield from ((first, limits, (spent + turn) % len(turns)) for turn in cycle(turns))
        second = others[0]
        if spent == 0:
            yield from ((name, limits, 0) for name in (first, second))
        ends = np.array([self._minimum(name, limits, 0) for name in (first, second)])
        objective, sign = self.goal.objectives[second], self.goal.signs[second]
        worst, best = objective(self.estimator(self._designs(ends))[0])
        for turn in range(spent, spent + 10_000):
            level = best + (worst - best) * ((0.5 + turn * (5**0.5 - 1) / 2) % 1)
            yield first, [*limits, Limit(objective, -sign, Expression.parse(f"{level:.17g}"))], 0

    def _minimum(self, text: str, limits: list[Limit], attitude: int) -> Array:
        objective, sign, control = self.goal.objectives[text], self.goal.signs[text], self.control
        limits = sorted(limits, key=lambda limit: abs(limit.sign))
        equalities = sum(not limit.sign for limit in limits)
        usual = [objective(self.usual), *(limit.margin(self.usual, control) for limit in limits)]
        scales = [float(np.std(one[np.isfinite(one)])) or 1.0 for one in usual]

        def function(points: Array) -> Array:
            designs = self._designs(points)
            values, deviations = self.estimator(designs)
            doubt = objective.deviation(values, deviations)
            columns = [sign * objective(values) - OPTIMISM[attitude] * doubt]
            for limit in limits:
                doubt = abs(limit.sign) * limit.deviation(values, deviations, control)
                columns.append(limit.margin(values, control) - CAUTION[attitude] * doubt)
            scaled = np.column_stack(columns) / scales
            worst = np.where(np.arange(len(scales)) == 0, 1e3, -1e3)  # where one has no value
            room = self._room(next(iter(designs.values())))
            return np.column_stack([np.where(np.isfinite(scaled), scaled, worst), *room])

        def merit(points: Array) -> Array:
            values = function(points)
            values[:, 1 : 1 + equalities] = -np.abs(values[:, 1 : 1 + equalities])
            return values[:, 0] - 20 * np.minimum(values[:, 1:], 0).sum(axis=1)

        begin = self.starts[np.argsort(merit(self.starts))[:2]]
        found = np.array(
            [constrained_minimum(function, x, self.low, self.high, equalities) for x in begin]
        )
        return found[merit(found).argmin()]

    def _room(self, designs: Designs) -> list[Array]:
        """Above zero where the shape keeps its amplitude and inequalities, and near the runs."""
        domain = self.model.domain
        if designs.basis is None or domain.basis is None:
            return []
        variables = np.column_stack(list(designs.variables.values()))
        shapes = domain.basis.express(designs.basis, designs.coefficients, domain.areas)[0]
        room = [
            variables - self.low[: self.split],
            self.high[: self.split] - variables,
            1 - (domain.distances(shapes) / self.reach) ** 2,
        ]
        for inequality in self.inequalities:
            margins = inequality.linearised(designs.coefficients, WIDE)[0]
            least = np.take_along_axis(margins, least_of_groups(margins), axis=1)
            room.append(np.minimum(least, 1) / WIDE)
        return room


def _gaps(inputs: Array, others: Array) -> Array:
    """From each row to the nearest of the others."""
    return np.linalg.norm(others - inputs[:, None], axis=2).min(axis=1, initial=np.inf)


def _is_sound(writer: CaseWriter, design: Designs) -> bool:
    if writer.morph is None or writer.gate is None:
        return True
    points = writer.morph.apply(writer.reference.mesh.points, design.coefficients[0])
    return writer.gate.judge(points).fault is None
