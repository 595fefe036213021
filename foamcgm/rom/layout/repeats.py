"""Which runs repeat a design, or a part of one, exactly or nearly."""

from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import pdist

from foamcgm.numerics.arrays import Array, Index
from foamcgm.rom.regressor import FEWEST_DESIGNS, Inputs

# The width of a cluster of runs, over its distance from the rest.
SAME, NEAR, NEAR_LEVEL = 0.01, 0.4, 0.15
LARGEST_CLUSTER = 2 / 3  # of the runs: a larger one is where the design space lies
WIDEST_CLUSTER = 1 / 2  # of any input's range
FEW_LEVELS = 0.6  # of the designs
TOGETHER = 1.5  # two inputs have at most so many times the levels of one, if they change together
COPY = 1e-3  # of the spread: the difference of results that rounding can make


@dataclass(frozen=True)
class Factor:
    """Inputs that take the same few values in many designs: a grid's axis, or a shape that was run
    at several speeds."""

    columns: Index
    level_of: Index  # (runs,)

    def levels(self, values: Array) -> Array:
        """(levels, columns), from the runs' inputs."""
        own = values[:, self.columns]
        return np.array([own[self.level_of == i].mean(axis=0) for i in np.unique(self.level_of)])


def designs_of(values: Array) -> Index:
    """The number of each run's design."""
    designs = _repeats(values, NEAR)
    return designs if designs.max() + 1 >= FEWEST_DESIGNS else _clusters(values, 0)[0]


def kin_of(inputs: Inputs) -> Index:
    """As designs_of, with one number for all the runs of a shape.

    Unless there are so few shapes that they are a factor, whose levels are left out apart.
    """
    designs, shapes, drawn = designs_of(inputs.values), inputs.shapes, inputs.drawn
    if shapes is None or len(set(shapes[drawn])) < FEW_LEVELS * len(set(designs[drawn])):
        return designs
    _, first, shape_of = np.unique(shapes, return_index=True, return_inverse=True)
    return np.unique(designs[first][shape_of], return_inverse=True)[1]


def drawn_designs(inputs: Inputs) -> Array:
    """The inputs of the typical runs, each design once."""
    drawn = inputs.values[inputs.drawn]
    return drawn[_firsts(designs_of(drawn))]


def _firsts(numbers: Index) -> Index:
    """The first run that has each of the numbers."""
    return np.unique(numbers, return_index=True)[1]


def factors_of(inputs: Inputs) -> list[Factor]:
    """Groups that change together make one."""
    drawn, most = inputs.values[inputs.drawn], FEW_LEVELS * len(drawn_designs(inputs))

    def levels(columns: Index) -> int:
        return int(_repeats(drawn[:, columns], NEAR_LEVEL).max() + 1)

    found: list[Index] = []
    for group in np.unique(inputs.groups):
        own = np.flatnonzero(inputs.groups == group)
        if not 1 < (count := levels(own)) < most:
            continue
        for place, other in enumerate(found):
            if levels(np.append(other, own)) < min(TOGETHER * max(count, levels(other)), most):
                found[place] = np.append(other, own)
                break
        else:
            found.append(own)
    return [Factor(own, _repeats(inputs.values[:, own], NEAR_LEVEL)) for own in found]


def without_copies(values: Array, results: Array) -> Index:
    """The runs that tell something new. A copy would tell a regressor that there is no noise."""
    design, spread = _clusters(values, SAME)[0], np.sqrt(results.var(axis=0).sum())
    differs = np.linalg.norm(results - results[_firsts(design)[design]], axis=1) > COPY * spread
    return np.union1d(_firsts(design), np.flatnonzero(differs))


def _repeats(values: Array, near: float) -> Index:
    """Runs that are merely near each other repeat only if that is the rule: a few are by chance."""
    loose, strict = _clusters(values, near, SAME)
    repeated = np.bincount(loose) > 1
    is_the_rule = repeated.sum() > 1 and repeated.mean() >= 1 / 2
    return loose if is_the_rule else strict


def _clusters(values: Array, *nears: float) -> list[Index]:
    """The rows' numbers for each nearness. Those so much nearer than the rest share one."""
    points, point_of = np.unique(values.round(10), axis=0, return_inverse=True)
    point_of = point_of.ravel()
    if len(points) < 3:
        return [point_of] * len(nears)
    first, runs = np.tile(np.arange(len(points)), (len(nears), 1)), np.bincount(point_of)
    widest, loosest = WIDEST_CLUSTER * np.ptp(points, axis=0) + 1e-6, max(nears)
    members = {point: ([point], 0.0) for point in range(len(points))}
    for step, (left, right, distance, _) in enumerate(linkage(pdist(points), "single").tolist()):
        parts = members.pop(int(left)), members.pop(int(right))
        for part, longest_link in parts:
            is_apart = 0 < longest_link <= loosest * distance
            is_small = is_apart and runs[part].sum() <= LARGEST_CLUSTER * len(values)
            if is_small and (np.ptp(points[part], axis=0) <= widest).all():
                is_tight = pdist(points[part]).max() <= np.multiply(nears, distance)
                first[np.ix_(is_tight, part)] = min(part)
        members[len(points) + step] = parts[0][0] + parts[1][0], distance
    return [np.unique(own, return_inverse=True)[1][point_of] for own in first]
