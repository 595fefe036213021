"""Problems with a closed form, on which surrogates are compared.

The outputs are the usual test functions of computer experiments, in their own units. Each function
maps inputs (runs, inputs) to an output (runs,) or a field (runs, *places).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy import cos, exp, log, pi, sin, sqrt
from scipy.stats import qmc

LINE = np.linspace(0, 1, 400)
TESTS = 500


@dataclass(frozen=True)
class Problem:
    name: str
    function: Callable
    box: list  # of each input, its lowest and highest value
    runs: int
    noise: float = 0.0  # of the spread; test runs have it too

    def draw(self, seed):
        """Inputs and results of the training runs, a Latin hypercube, and of random test runs."""
        rng, (low, high) = np.random.default_rng(seed), np.array(self.box, dtype=float).T
        unit = qmc.LatinHypercube(len(low), rng=rng).random(self.runs)
        x = low + (high - low) * np.vstack([unit, rng.random((TESTS, len(low)))])
        y = self.function(x)
        y = y + self.noise * (sqrt(y.var(axis=0).mean()) or 1) * rng.normal(size=y.shape)
        return x[: self.runs], y[: self.runs], x[self.runs :], y[self.runs :]


def forrester(x):
    return (6 * x[:, 0] - 2) ** 2 * sin(12 * x[:, 0] - 4)


def branin(x):
    a, b = x.T
    valley = b - 5.1 * a**2 / (4 * pi**2) + 5 * a / pi - 6
    return valley**2 + 10 * (1 - 1 / (8 * pi)) * cos(a) + 10


def ishigami(x):
    a, b, c = x.T
    return sin(a) + 7 * sin(b) ** 2 + 0.1 * c**4 * sin(a)


def borehole(x):
    well, radius, upper, high, lower, low, length, conductivity = x.T
    ratio = log(radius / well)
    resistance = 1 + 2 * length * upper / (ratio * well**2 * conductivity) + upper / lower
    return 2 * pi * upper * (high - low) / (ratio * resistance)


def wing_weight(x):
    area, fuel, aspect, sweep, pressure, taper, thickness, load, gross, paint = x.T
    swept = cos(np.radians(sweep))
    size = area**0.758 * fuel**0.0035 * (aspect / swept**2) ** 0.6 * pressure**0.006 * taper**0.04
    return 0.036 * size * (100 * thickness / swept) ** -0.3 * (load * gross) ** 0.49 + area * paint


def friedman(x):
    """Five inputs more are idle."""
    a, b, c, d, e = x.T[:5]
    return 10 * sin(pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e


def sobol_g(x):
    idleness = np.array([0, 1, 4.5, 9, 99, 99])
    return np.prod((abs(4 * x - 2) + idleness) / (1 + idleness), axis=1)


def welch(x):
    slopes = np.zeros(20)
    slopes[[1, 2, 4, 5, 6, 8, 9]] = 0.05, 0.08, 1, -0.03, 0.03, -0.09, -0.01
    slopes[[10, 13, 14, 16, 17, 18]] = -0.07, -0.04, 0.06, -0.01, -0.03, -5
    curved = 5 * x[:, 11] / (1 + x[:, 0]) + 5 * (x[:, 3] - x[:, 19]) ** 2
    return x @ slopes + curved + 40 * x[:, 18] ** 3 + 0.25 * x[:, 12] ** 2


def plane(x):
    """More inputs than runs, and all matter."""
    return x @ np.random.default_rng(0).normal(size=x.shape[1])


def front(x):
    return np.tanh((LINE - 0.1 - 0.8 * x) / 0.01)


def wave(x):
    return sin(1.5 * x[:, :1] + 3 * LINE) * (2 + x[:, 1:] ** 2)


def conduction(x):
    """The temperature along a rod whose conductivity is a random series."""
    orders = np.arange(1, x.shape[1] + 1)
    resistance = np.cumsum(exp(-(x / orders) @ cos(pi * orders[:, None] * LINE)), axis=1)
    return resistance / resistance[:, -1:]


def boundary_layer(x):
    """Reichardt's profile, from the friction velocity, the viscosity and the height."""
    friction, viscosity, height = x.T[..., None]
    plus = LINE**2 * height * friction / viscosity
    inner = 7.8 * (1 - exp(-plus / 11) - plus / 11 * exp(-plus / 3))
    return friction * (log(1 + 0.41 * plus) / 0.41 + inner)


def dam_break(x):
    """Ritter's depth, which has a kink at either end of the wave."""
    depth, time = x.T[..., None]
    speed = sqrt(9.81 * depth)
    return np.clip(2 * speed - (20 * LINE - 7) / time, 0, 3 * speed) ** 2 / (9 * 9.81)


def vortex(x):
    """The velocity (runs, 40, 40, 2) of a Lamb-Oseen vortex, from its place and its core."""
    across, up, core = x.T[..., None, None]
    side = np.linspace(0, 1, 40)
    offsets = np.stack(np.broadcast_arrays(up - side, side[:, None] - across), axis=-1)
    squares = np.sum(offsets**2, axis=-1) + 1e-12
    return offsets * (-np.expm1(-squares / core**2) / squares)[..., None]


WELLS = [(0.05, 0.15), (100, 5e4), (63070, 115600), (990, 1110), (63.1, 116), (700, 820)]
WINGS = [(150, 200), (220, 300), (6, 10), (-10, 10), (16, 45), (0.5, 1), (0.08, 0.18), (2.5, 6)]
PROBLEMS = [
    Problem("Forrester", forrester, [(0, 1)], 8),
    Problem("Branin", branin, [(-5, 10), (0, 15)], 25),
    Problem("Ishigami", ishigami, [(-pi, pi)] * 3, 80),
    Problem("borehole", borehole, [*WELLS, (1120, 1680), (9855, 12045)], 40),
    Problem("wing weight", wing_weight, [*WINGS, (1700, 2500), (0.025, 0.08)], 50),
    Problem("Friedman, noisy", friedman, [(0, 1)] * 10, 100, 0.1),
    Problem("Sobol's g, kinked", sobol_g, [(0, 1)] * 6, 120),
    Problem("Welch", welch, [(-0.5, 0.5)] * 20, 200),
    Problem("plane", plane, [(-1, 1)] * 50, 30),
    Problem("noise", lambda x: np.zeros(len(x)), [(-1, 1)] * 12, 20, 1),
    Problem("front", front, [(0, 1)], 20),
    Problem("wave", wave, [(-1, 1)] * 2, 15),
    Problem("conduction", conduction, [(-1, 1)] * 20, 60),
    Problem(
        "boundary layer, noisy", boundary_layer, [(0.2, 1), (1e-5, 1e-4), (0.01, 0.05)], 30, 0.02
    ),
    Problem("dam break, kinked", dam_break, [(0.5, 2), (0.4, 1.4)], 25),
    Problem("vortex", vortex, [(0.3, 0.7), (0.3, 0.7), (0.06, 0.1)], 30),
    Problem("noise field", lambda x: np.zeros((len(x), 200)), [(-1, 1)] * 4, 12, 1),
]
