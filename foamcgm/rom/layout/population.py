"""More designs like those that were run, at which a surrogate's error can be expected."""

import numpy as np
from scipy.spatial import KDTree

from foamcgm.numerics.arrays import Array
from foamcgm.numerics.pod import gram_spectrum

COUNT = 400
FEWEST_PER_DIMENSION = 3


def like(values: Array) -> Array:
    """From the runs' inputs (runs, columns).

    If they are enough to show it, the columns are made uncorrelated with the least rotation. Each
    is drawn from its own values. Unevenly spaced ones came by chance, and stop short of their ends.
    """
    centre, runs = values.mean(axis=0), len(values)
    strengths, axes = gram_spectrum((values - centre).T @ (values - centre), 1e-6)
    if runs < FEWEST_PER_DIMENSION * len(strengths) or not len(strengths):
        strengths, axes = np.ones(len(centre)), np.eye(len(centre))
    back = axes.T if len(strengths) < len(axes) else np.eye(len(axes))
    turn = axes.T @ back.T
    ordered = np.sort((values - centre) @ (axes / strengths) @ turn, axis=0)
    beyond = np.diff(ordered, axis=0).std(axis=0) * (runs > 2)
    beyond = np.minimum(beyond, np.ptp(ordered, axis=0) / runs)
    rng, places = np.random.default_rng(0), (np.arange(COUNT) + 0.5) / COUNT
    columns = []
    for column, extra in zip(ordered.T, beyond, strict=True):
        share = extra / (np.ptp(column) + 2 * extra)
        knots = [0, *np.linspace(share, 1 - share, runs), 1]
        ends = [column[0] - extra, *column, column[-1] + extra]
        columns.append(rng.permutation(np.interp(places, knots, ends)))
    return centre + np.column_stack(columns) @ turn.T @ (axes * strengths).T


def between(values: Array) -> Array:
    """Points on the lines between pairs of runs: they cross every void, and never extrapolate.

    A run counts by the room around it, so that a clump does not draw them all to itself.
    """
    points, rng = np.unique(values, axis=0), np.random.default_rng(0)
    room = np.ravel(KDTree(points).query(points, [min(3, len(points))])[0])
    first, second = rng.choice(len(points), (2, COUNT), p=room / room.sum())
    second = np.where(first == second, (second + 1) % len(points), second)
    return points[first] + rng.random((COUNT, 1)) * (points[second] - points[first])
