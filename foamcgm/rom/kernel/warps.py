"""Bends an axis towards the logarithm's, on which a power law is a straight line.

Values run from -1 to 1. A bend is any number: zero changes nothing, and a large one stretches
one end a hundred times as much as the other.
"""

import numpy as np

from foamcgm.numerics.arrays import Array

SHARPEST = 0.98


def bent(values: Array, bends: Array) -> tuple[Array, Array]:
    """With a range of 2 still, and their derivatives by the bend. Straight past the ends."""
    c, by_bend = _curvature(bends)
    inner = np.clip(values, -1, 1)
    logarithms, middle = np.log1p(c * inner) / c, np.log1p(-c * c) / (4 * c)
    raw = logarithms + (values - inner) / (1 + c * inner) - middle
    slopes = (inner / (1 + c * inner) - logarithms + middle) / c + 0.5 / (1 - c * c)
    scale = c / np.arctanh(c)
    by_scale = (1 - scale / (1 - c * c)) * scale / c
    return raw * scale, (slopes * scale + raw * by_scale) * by_bend


def bent_targets(targets: Array, bend: Array) -> tuple[Array, Array, float, float]:
    """With their derivatives; and how much less likely the bend makes them, with its derivative."""
    c, by_bend = _curvature(bend)
    inner = 1 + c * targets
    values = np.log1p(c * targets) / c
    slopes = (targets / inner - values) / c * by_bend
    return values, slopes, float(np.log(inner).sum()), float((targets / inner * by_bend).sum())


def straightened(values: Array, bend: Array) -> Array:
    """Undoes `bent_targets`. Far from the runs it goes on in a line."""
    c = _curvature(bend)[0]
    flat, steep = np.log1p(-abs(c)), np.log1p(abs(c))
    inner = np.clip(c * values, 1.5 * flat - 0.5 * steep, 1.25 * steep - 0.25 * flat)
    return (np.expm1(inner) + np.exp(inner) * (c * values - inner)) / c


def _curvature(bends: Array) -> tuple[Array, Array]:
    share = np.tanh(bends)
    return SHARPEST * np.where(np.abs(share) < 1e-6, 1e-6, share), SHARPEST * (1 - share**2)
