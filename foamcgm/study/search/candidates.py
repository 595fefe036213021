"""Searches the trust region for the designs that `optimize` then solves."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from foamcgm.numerics.arrays import Array
from foamcgm.numerics.search import constrained_minimum
from foamcgm.study.designs.sets import Designs
from foamcgm.study.search.estimating import Estimator, at_conditions
from foamcgm.study.search.goal import Limit, Values
from foamcgm.study.search.merit import Merit
from foamcgm.study.search.neighbourhood import Neighbourhood

RETREATS = (1.0, 0.7, 0.45, 0.25, 0.1)
RANDOM_STARTS = 100
MOST_PASSES = 4
APART = 0.3  # of the radius: from a failed design, and from the others of its batch


@dataclass(frozen=True)
class Aim:
    objective: str
    limits: Sequence[Limit]
    radius: float
    optimism: float  # standard deviations taken off the objective
    caution: float  # and kept clear of each limit


@dataclass(frozen=True)
class Candidate:
    designs: Designs  # one for each condition
    position: Array
    hope: float  # its objective with the aim's optimism, to be minimised
    mean: float  # and without


class Search:
    def __init__(
        self,
        estimator: Estimator,
        near: Neighbourhood,
        merit: Merit,
        control: Values,
        rng: np.random.Generator,
    ) -> None:
        self._estimator, self._near, self._merit = estimator, near, merit
        self._control, self._rng, self._goal = control, rng, estimator.goal

    def candidate(self, aim: Aim, avoided: Sequence[Array]) -> Candidate | None:
        """`avoided` are positions. None if no step towards the best point leaves a sound mesh."""
        point = self._minimum(aim, avoided, None)
        for _ in range(MOST_PASSES - 1):
            if not self._near.refined(point):
                break
            point = self._minimum(aim, avoided, point)
        for share in RETREATS:
            if designs := self._near.sound_designs(share * point):
                shape = next(iter(designs.values()))
                values = {condition: own.values(0) for condition, own in designs.items()}
                designs = at_conditions(
                    shape, self._estimator.trimmed(shape, values, self._control)[0]
                )
                scale, position = (
                    self._merit.scales[aim.objective],
                    self._near.problem.positions(shape),
                )
                hope, mean = (
                    scale * float(self._columns(one, designs)[0][0])
                    for one in (aim, replace(aim, optimism=0))
                )
                return Candidate(Designs.joined(list(designs.values())), position[0], hope, mean)
        return None

    def _columns(self, aim: Aim, designs: dict[str, Designs]) -> list[Array]:
        """The objective and the limits' margins, equalities first, each of order one."""
        (values, deviations), control = self._estimator(designs), self._control
        objective, sign = self._goal.objectives[aim.objective], self._goal.signs[aim.objective]
        hope = sign * objective(values)
        if aim.optimism:
            hope -= aim.optimism * objective.deviation(values, deviations)
        columns = [
            np.nan_to_num(hope / self._merit.scales[aim.objective], nan=1e9, posinf=1e9, neginf=1e9)
        ]
        for limit in sorted(aim.limits, key=lambda limit: abs(limit.sign)):
            margin = limit.margin(values, control)
            if limit.sign and aim.caution:
                margin -= aim.caution * limit.deviation(values, deviations, control)
            columns.append(
                np.nan_to_num(
                    margin / self._merit.scale_of(limit), nan=-1e3, posinf=1e3, neginf=-1e3
                )
            )
        return columns

    def _minimum(self, aim: Aim, avoided: Sequence[Array], start: Array | None) -> Array:
        near, radius = self._near, aim.radius
        rows, distances = near.walls(radius)
        equalities = sum(not limit.sign for limit in aim.limits)

        def function(scaled: Array) -> Array:
            """Of points in units of the radius."""
            designs = near.designs(radius * scaled)
            columns = [column / radius for column in self._columns(aim, designs)]
            columns.append(1 - np.sum(scaled[:, : near.searched] ** 2, axis=1))
            if avoided:
                positions = near.problem.positions(next(iter(designs.values())))
                columns += [
                    np.linalg.norm(positions - one, axis=1) / radius - APART for one in avoided
                ]
            return np.column_stack(
                [*columns, distances / radius + scaled[:, : near.modes] @ rows.T]
            )

        def merit(scaled: Array) -> Array:
            values = function(scaled)
            values[:, 1 : 1 + equalities] = -np.abs(values[:, 1 : 1 + equalities])
            return values[:, 0] - 20 * np.minimum(values[:, 1:], 0).sum(axis=1)

        low, high = near.low / radius, near.high / radius
        low[: near.searched], high[: near.searched] = (
            low[: near.searched].clip(-1),
            high[: near.searched].clip(max=1),
        )
        if start is None:
            random = self._rng.normal(size=(RANDOM_STARTS, len(low))) / np.sqrt(
                1 + np.arange(len(low))
            )
            random[:, near.searched :] = 0
            random *= (
                self._rng.uniform(0.2, 1, (len(random), 1))
                / np.linalg.norm(random, axis=1)[:, None]
            )
            random = np.clip(random, low, high)
            starts = [0.01 * random[0], random[merit(random).argmin()]]
        else:
            starts = [start / radius]
        found = np.array([constrained_minimum(function, x, low, high, equalities) for x in starts])
        found[:, : near.searched] /= np.linalg.norm(
            found[:, : near.searched], axis=1, keepdims=True
        ).clip(1)
        return radius * found[merit(found).argmin()]
