"""The terms of a kernel, in the inner product g of two inputs and their squared distance s."""

from collections.abc import Callable

import numpy as np

from foamcgm.numerics.arrays import Array

# From (g, s) to the term's values, and their derivatives by g and by s.
Term = Callable[[Array, Array], tuple[Array, Array | float, Array | float]]


def linear(g: Array, s: Array) -> tuple[Array, float, float]:
    return g, 1.0, 0.0


def quadratic(g: Array, s: Array) -> tuple[Array, Array, float]:
    return g * g, 2 * g, 0.0


def gaussian(g: Array, s: Array) -> tuple[Array, float, Array]:
    values = np.exp(-0.5 * s)
    return values, 0.0, -0.5 * values


def matern(g: Array, s: Array) -> tuple[Array, float, Array]:
    """Of order 3/2: it follows a kink that the Gaussian cannot."""
    r = np.sqrt(3 * s)
    decay = np.exp(-r)
    return (1 + r) * decay, 0.0, -1.5 * decay


def inverse_multiquadric(g: Array, s: Array) -> tuple[Array, float, Array]:
    values = 1 / np.sqrt(1 + s)
    return values, 0.0, -0.5 * values / (1 + s)
