"""The modified Nouveau variational autoencoder of Lee, Jang, Lee, Cho and Shin (2023).

It learns each run's trajectories of POD coefficients, and predicts by decoding a code between those
of the enclosing runs. Training needs torch; prediction does not.
"""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from foamcgm.errors import FoamcgmError
from foamcgm.numerics.arrays import Array, Index, offsets_of
from foamcgm.rom.networks.hyperparameters import GROUP, PAPER, TUNED, Hyperparameters
from foamcgm.rom.regressor import Inputs, Traits
from foamcgm.rom.simplex import distinct, simplex_weights
lazy from foamcgm.rom.networks.ladder import train

MOST_INPUTS = 3
NEARLY_PARALLEL = 1e-4  # the sine of an angle


@dataclass(frozen=True)
class Mnvae:
    """Its targets keep their axes: (runs, times, modes)."""

    HYPERPARAMETERS: ClassVar[Hyperparameters] = TUNED
    TRAITS: ClassVar = Traits(
        auto=lambda problem: problem.trajectories and problem.columns <= MOST_INPUTS,
        paper="mnvae-paper",
        trajectories=True,
        interpolates_only=True,
        truncation=0.3,  # its error is larger than a spline's, and modes cost time
        stand_in=lambda: _BriefMnvae,
    )

    values: Array  # (designs, columns)
    codes: Array  # (designs, groups, latent)
    centres: Array  # (times, modes), of the normalisation
    ranges: Array  # (modes,)
    shapes: Index  # (arrays, 4), of the decoder's weights and biases, the top one first
    parameters: Array

    @classmethod
    def fit(cls, inputs: Inputs, targets: Array) -> Self:
        if targets.ndim != 3:
            raise FoamcgmError(
                "mnvae learns time histories, and these runs have one time each. Add "
                "window { start TIME; } to the settings, or choose another method."
            )
        if inputs.values.shape[1] > MOST_INPUTS:
            raise FoamcgmError(
                f"mnvae interpolates between enclosing runs, which takes at most {MOST_INPUTS} "
                f"inputs; these designs have {inputs.values.shape[1]}. Choose gpr, rbf or spline."
            )
        values, targets = distinct(inputs.values, targets)
        centres, ranges = targets.mean(axis=0), np.ptp(targets - targets.mean(axis=0), axis=(0, 1))
        ranges = np.where(ranges > 0, ranges, ranges.max() * 1e-9 or 1.0)
        padding = (0, -len(ranges) % GROUP)
        scaled = np.pad((targets - centres) / ranges, ((0, 0), (0, 0), padding))
        codes, arrays = train(scaled, np.pad(ranges, padding), cls.HYPERPARAMETERS)
        shapes = np.array([array.shape for array in arrays], dtype=np.int64)
        flat = np.concatenate([array.ravel() for array in arrays])
        return cls(values, codes, centres, ranges, shapes, flat)

    def predict(self, values: Array) -> Array:
        """(designs, columns) -> (designs, times, modes)"""
        codes = []
        for point in values:
            weights, inside = simplex_weights(self.values, point)
            if not inside:
                raise FoamcgmError(
                    "no runs enclose this design, and mnvae does not extrapolate. Run designs "
                    "around it, or fit with --method spline."
                )
            codes.append(slerp(self.codes, weights))
        return self.decode(np.array(codes))

    def spread(self, values: Array) -> Array:
        """The error bound of linear interpolation, and a little for the decoder's own."""
        squares = np.sum((values[:, None] - self.values) ** 2, axis=2)
        weights = np.array([simplex_weights(self.values, point)[0] for point in values])
        return np.sum(weights * squares, axis=1) + 0.1 * np.sort(squares, axis=1)[:, :2].sum(axis=1)

    def decode(self, codes: Array) -> Array:
        """From top codes (designs, groups, latent); each lower level takes its prior mean."""
        ends = offsets_of(np.prod(self.shapes, axis=1))
        arrays = [
            self.parameters[a:b].reshape(s)
            for a, b, s in zip(ends, ends[1:], self.shapes, strict=False)
        ]
        layers = iter(zip(arrays[::2], arrays[1::2], strict=True))
        settings, (times, modes) = self.HYPERPARAMETERS, self.centres.shape
        state = _convolve(codes.astype(np.float32)[..., None], *next(layers))
        state = state.reshape(*codes.shape[:2], settings.filters[-1], -1)
        for stride in reversed(settings.strides):
            state = state + _convolve(_convolve(state, *next(layers)), *next(layers))
            state = _convolve(np.maximum(state, settings.slope * state), *next(layers), stride)
        scaled = state.reshape(len(codes), -1, state.shape[-1])[:, :modes, :times]
        return self.centres + scaled.transpose(0, 2, 1) * self.ranges


class _BriefMnvae(Mnvae):
    """Across the double gap of a run left out, the last digits of the fit do not show."""

    HYPERPARAMETERS = replace(TUNED, epochs=TUNED.epochs // 3)


class PaperMnvae(Mnvae):
    HYPERPARAMETERS = PAPER
    TRAITS: ClassVar = replace(Mnvae.TRAITS, auto=Traits().auto, paper=None, stand_in=None)


def slerp(codes: Array, weights: Array) -> Array:
    """Spherical interpolation of codes (runs, ..., latent), taking in one run after another."""
    first, *others = np.flatnonzero(weights)
    code, taken = codes[first], weights[first]
    for run in others:
        taken += weights[run]
        share, other = weights[run] / taken, codes[run]
        lengths = np.linalg.norm(code, axis=-1) * np.linalg.norm(other, axis=-1)
        angle = np.arccos(np.clip(np.vecdot(code, other) / np.maximum(lengths, 1e-30), -1, 1))
        angle = np.where(np.sin(angle) < NEARLY_PARALLEL, NEARLY_PARALLEL, angle)[..., None]
        code = (np.sin((1 - share) * angle) * code + np.sin(share * angle) * other) / np.sin(angle)
    return code


def _convolve(signal: Array, weight: Array, bias: Array, stride: int = 1) -> Array:
    """A transposed convolution for each group, `stride` times as long as the signal.

    signal: (designs, groups, in, times); weight: (groups, in, out, kernel).
    """
    length, kernel = signal.shape[-1] * stride, weight.shape[-1]
    result = np.zeros((*signal.shape[:2], weight.shape[2], length + kernel), dtype=signal.dtype)
    for tap in range(kernel):
        result[..., tap : tap + length : stride] += weight[..., tap].mT @ signal
    margin = (kernel - stride) // 2
    return result[..., margin : margin + length] + bias[:, 0]
