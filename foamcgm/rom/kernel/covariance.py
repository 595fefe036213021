"""A kernel at given settings, and the derivatives of its matrix by them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from foamcgm.numerics.arrays import Array, Index
from foamcgm.rom.kernel.additive import Series
from foamcgm.rom.kernel.terms import Term
from foamcgm.rom.kernel.warps import bent

CONSTANT = 10.0
# The places in `extras` of a rich kernel. Then come each lone input's bend, and its amplitude.
TARGET_BEND, RADIAL, SHAPE, OF_INPUTS = 0, 1, slice(2, 4), 4


@dataclass(frozen=True)
class Placed:
    """Designs as a kernel sees them."""

    stretched: Array  # (designs, columns)
    features: Array  # (designs, features), whose inner products are added
    # From gradients by those two, to gradients by the groups' stretches and by the extras.
    pull_back: Callable[[Array, Array], tuple[Array, Array]]


@dataclass(frozen=True)
class Kernel:
    """A constant, a weighted sum of terms, and noise on the diagonal.

    Settings are logarithms: of each group's stretch, of each term's weight, and of the noise.
    With extras, it also bends each input that is a group by itself and adds a function of it
    alone. For each other group it adds a bowl, which runs that are all about as far from their
    centre cannot tell from the constant, and so leaves that centre as unsure as it is.
    """

    terms: Sequence[Term]
    groups: Index
    frame: Array  # (2, lone inputs): the middle and half the range of each

    @cached_property
    def lone(self) -> Index:
        return lone_columns(self.groups)

    @cached_property
    def _shared(self) -> Array:
        """(columns, groups of several columns)"""
        return (self.groups[:, None] == np.flatnonzero(np.bincount(self.groups) > 1)).astype(float)

    def between(
        self, values: Array, others: Array, settings: Array, extras: Array
    ) -> tuple[Array, Array]:
        """The kernel (values, others); and between each value and itself."""
        new, known = (self.place(part, settings, extras) for part in (values, others))
        g, lengths = new.stretched @ known.stretched.T, np.sum(new.stretched**2, axis=1)
        s = np.maximum(lengths[:, None] + np.sum(known.stretched**2, axis=1) - 2 * g, 0)
        cross = CONSTANT + new.features @ known.features.T
        own = CONSTANT + np.sum(new.features**2, axis=1)
        for weight, term in zip(self._weights(settings), self.terms, strict=True):
            cross += weight * term(g, s)[0]
            own += weight * term(lengths, 0 * lengths)[0]
        return cross, own

    def matrix(
        self, values: Array, settings: Array, extras: Array
    ) -> tuple[Array, Callable[[Array], Array]]:
        """And the map from a gradient by that matrix to one by the settings, then the extras."""
        placed, weights = self.place(values, settings, extras), self._weights(settings)
        g, diagonal = placed.stretched @ placed.stretched.T, slice(None, None, len(values) + 1)
        s = np.maximum(g.diagonal()[:, None] + g.diagonal() - 2 * g, 0)
        terms = [(w, *term(g, s)) for w, term in zip(weights, self.terms, strict=True)]
        matrix = CONSTANT + placed.features @ placed.features.T
        matrix += sum(weight * part for weight, part, _, _ in terms)
        matrix.flat[diagonal] += np.exp(settings[-1])

        def pull_back(gradient: Array) -> Array:
            by_s = gradient * sum(weight * slope for weight, _, _, slope in terms)
            by_g = gradient * sum(weight * slope for weight, _, slope, _ in terms) - 2 * by_s
            by_g.flat[diagonal] += 2 * by_s.sum(axis=1)
            by_groups, by_extras = placed.pull_back(
                2 * by_g @ placed.stretched, 2 * gradient @ placed.features
            )
            by_terms = [weight * np.vdot(gradient, part) for weight, part, _, _ in terms]
            by_noise = np.exp(settings[-1]) * gradient.trace()
            return np.concatenate([by_groups, by_terms, [by_noise], by_extras])

        return matrix, pull_back

    def place(self, values: Array, settings: Array, extras: Array) -> Placed:
        stretch, lone = np.exp(settings[self.groups] / 2), self.lone
        stretched = values * stretch

        def by_groups(gradient: Array) -> Array:
            return np.bincount(self.groups, np.sum(gradient * stretched, axis=0) / 2).astype(float)

        if not len(extras):
            return Placed(stretched, values[:, :0], lambda by, _: (by_groups(by), extras))
        bends, amplitudes = extras[OF_INPUTS:].reshape(2, -1)
        units, by_bend = bent((values[:, lone] - self.frame[0]) / self.frame[1], bends)
        gains = np.sqrt(3) * stretch[lone]  # an even spread then has a variance of 1
        stretched[:, lone] = gains * units
        series, depth = Series.at(units, amplitudes, extras[SHAPE]), np.exp(extras[RADIAL] / 2)
        bowls = depth * stretched**2 @ self._shared

        def pull_back(by_stretched: Array, by_features: Array) -> tuple[Array, Array]:
            by_bowls, by_series = np.hsplit(by_features, [bowls.shape[1]])
            by_units, by_amplitudes, by_shape = series.pull_back(by_series)
            by_bends = np.sum((by_units + gains * by_stretched[:, lone]) * by_bend, axis=0)
            by_stretched = by_stretched + 2 * depth * stretched * (by_bowls @ self._shared.T)
            first = [0.0, np.vdot(by_bowls, bowls) / 2]
            return by_groups(by_stretched), np.hstack([first, by_shape, by_bends, by_amplitudes])

        return Placed(stretched, np.hstack([bowls, series.features]), pull_back)

    def _weights(self, settings: Array) -> Array:
        return np.exp(settings[-len(self.terms) - 1 : -1])


def lone_columns(groups: Index) -> Index:
    return np.flatnonzero(np.bincount(groups)[groups] == 1)
