"""A sum of functions of one input each, which far fewer runs determine than one of all inputs.

Each is a series of sines with Matern's spectrum: Solin and Sarkka, "Hilbert space methods for
reduced-rank Gaussian process regression".
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from foamcgm.numerics.arrays import Array

REACH = 2.0  # the sines vanish there, and the runs lie between -1 and 1
FREQUENCIES = np.pi * np.arange(1, 25) / (2 * REACH)


@dataclass(frozen=True)
class Series:
    waves: NDArray[np.complexfloating[Any]]  # (designs, inputs, frequencies)
    by_shape: Array  # (2, frequencies): the derivatives of the spectrum's logarithm

    @classmethod
    def at(cls, values: Array, amplitudes: Array, shape: Array) -> Self:
        """The logarithms: of each input's variance, and of the shared length and smoothness."""
        length, smoothness = np.exp(shape)
        high = (FREQUENCIES * length) ** 2 / (2 * smoothness)
        logarithms = -(smoothness + 0.5) * np.log1p(high)
        spectrum = np.exp(logarithms - logarithms.max())
        spectrum /= spectrum.sum()
        falling = (smoothness + 0.5) * high / (1 + high)
        by_shape = np.array([-2 * falling, falling - smoothness * np.log1p(high)])
        first = np.exp(1j * FREQUENCIES[0] * (np.clip(values, -REACH, REACH) + REACH))
        waves = np.cumprod(np.broadcast_to(first[..., None], (*first.shape, len(spectrum))), axis=2)
        waves *= np.sqrt(2 * np.exp(amplitudes)[:, None] * spectrum)
        return cls(waves, by_shape - by_shape @ spectrum[:, None])

    @property
    def features(self) -> Array:
        """(designs, features), whose inner products are the kernel."""
        return np.ascontiguousarray(self.waves.imag).reshape(len(self.waves), -1)

    def pull_back(self, gradient: Array) -> tuple[Array, Array, Array]:
        """From a gradient by the features to those by the values, amplitudes and shape."""
        gradient = gradient.reshape(self.waves.shape)
        by_variance = np.einsum("dif,dif->if", gradient, self.waves.imag) / 2
        by_values = (gradient * self.waves.real) @ FREQUENCIES
        return by_values, by_variance.sum(axis=1), self.by_shape @ by_variance.sum(axis=0)
