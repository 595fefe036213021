"""A spline that moves each harmonic in time, where a plain one fades one run into the next.

As a parameter grows, a vortex passes earlier or later. Each harmonic of the runs is turned until it
is in phase with its neighbours', interpolated there, and turned back by the interpolated angle.
"""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from scipy.interpolate import CubicSpline

from foamcgm.errors import FoamcgmError
from foamcgm.numerics.arrays import Array
from foamcgm.rom.cycles import find_period, waves_of
from foamcgm.rom.regressor import Inputs, Traits
from foamcgm.rom.simplex import distinct
from foamcgm.rom.spline import Spline

MOST_HARMONICS = 64


@dataclass(frozen=True)
class PhasedSpline:
    """Along one input. Its targets keep their axes, (runs, times, modes), and their mean."""

    TRAITS: ClassVar = Traits(
        auto=lambda problem: problem.trajectories and problem.columns == 1, trajectories=True
    )

    values: Array  # (designs, 1), rising
    targets: Array
    waves: Array  # (times, 2 harmonics): cos, sin, cos 2, ...
    amplitudes: Array  # (designs, 2 harmonics, modes)
    angles: Array  # (designs, harmonics), ahead of the first design

    @classmethod
    def fit(cls, inputs: Inputs, targets: Array) -> Self:
        if targets.ndim != 3 or inputs.values.shape[1] != 1:
            raise FoamcgmError(
                "phased needs time histories of runs that differ in one parameter only. Choose "
                "spline, rbf or gpr."
            )
        values, targets = distinct(inputs.values, targets)
        times = np.arange(targets.shape[1], dtype=float)
        # Where no period fits in twice, the trajectory is taken as one cycle.
        period = find_period(times, targets[len(targets) // 2]) or len(times)
        waves = waves_of(times, period, min(MOST_HARMONICS, int(0.48 * period)))
        amplitudes = np.linalg.pinv(waves, 1e-6)[1:] @ targets
        harmonics = amplitudes[:, ::2] - 1j * amplitudes[:, 1::2]
        steps = _unwrapped(np.vecdot(harmonics[:-1], harmonics[1:]))
        angles = np.cumsum(np.pad(steps, ((1, 0), (0, 0))), axis=0)
        return cls(values, targets, waves[:, 1:], amplitudes, angles)

    def predict(self, values: Array) -> Array:
        """(designs, 1) -> (designs, times, modes). What does not repeat is splined plainly."""
        weights = CubicSpline(self.values[:, 0], np.eye(len(self.values)))(values[:, 0])
        turns = np.exp(1j * ((weights @ self.angles)[:, None] - self.angles)) - 1
        harmonics = self.amplitudes[:, ::2] - 1j * self.amplitudes[:, 1::2]
        change = np.einsum("drh,rhm->dhm", weights[..., None] * turns, harmonics)
        moved = self.waves[:, ::2] @ change.real - self.waves[:, 1::2] @ change.imag
        return np.tensordot(weights, self.targets, 1) + moved

    def spread(self, values: Array) -> Array:
        return Spline.fit(Inputs.of(self.values), self.values).spread(values)


def _unwrapped(products: Array) -> Array:
    """The angles of (pairs, harmonics), each on the turn nearest to the delay of those before."""
    angles = np.zeros(products.shape)
    leverage, moment = np.full(len(products), 1e-300), np.zeros(len(products))
    for order, product in enumerate(products.T, 1):
        expected = order * moment / leverage
        angles[:, order - 1] = expected + np.angle(product * np.exp(-1j * expected))
        leverage += np.abs(product) * order**2
        moment += np.abs(product) * order * angles[:, order - 1]
    return angles
