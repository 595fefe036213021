"""Kernel regression: radial basis functions, and Gaussian processes."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import ClassVar, Self

import numpy as np
from scipy.linalg import cho_solve, solve_triangular

from foamcgm.numerics.arrays import Array, Index
from foamcgm.rom.kernel.covariance import TARGET_BEND, Kernel, lone_columns
from foamcgm.rom.kernel.terms import Term, gaussian, inverse_multiquadric, linear, matern, quadratic
from foamcgm.rom.kernel.tuning import Tuner, cholesky, leave_one_out, likelihood, of_differences
from foamcgm.rom.kernel.warps import bent_targets, straightened
from foamcgm.rom.layout.repeats import factors_of
from foamcgm.rom.regressor import Inputs, Traits

# Leading modes are smoother than later ones, and stand clearer of noise. They are tuned apart if
# there is any noise, or if the runs are enough: few would take a moving front's ripples for noise.
BAND_STARTS, ENOUGH_FOR_BANDS = (0, 1, 4), 32
ONE_BAND = np.zeros(1, dtype=np.int64)
ROUGH = 1.0  # the logarithm of the last term's weight, in a second search
SHARP_BEND = 1.0
ON_A_PLATEAU, FLAT = 1 / 3, 0.05  # of the runs; of the range, from either end
DITHER = 3e-3  # of the targets
NOISY = 1e-3  # of the targets' variance
MOST_RUNS_TO_TUNE = 300  # more hardly move the optimum


def _nothing() -> Array:
    return np.empty(0)


@dataclass(frozen=True, kw_only=True)
class KernelRegressor:
    TERMS: ClassVar[dict[Term, float]]  # with the logarithm of the weight each starts from
    NOISE: ClassVar[float]
    RICH: ClassVar[bool] = False  # see Kernel
    loss = staticmethod(likelihood)

    values: Array
    groups: Index
    settings: Array  # (bands, groups + terms + 1)
    weights: Array  # (runs, targets)
    factors: Array  # (bands, runs, runs), Cholesky
    scales: Array  # (bands,)
    starts: Index = field(default_factory=lambda: np.array(BAND_STARTS))
    offsets: Array = field(default_factory=lambda: np.zeros(1))  # (targets,): their likeliest means
    # Of a rich kernel:
    extras: Array = field(default_factory=_nothing)  # (bands, extras)
    frame: Array = field(default_factory=_nothing)
    bending: Array = field(default_factory=_nothing)  # a lone target's middle, reach and bent mean

    @classmethod
    def fit(cls, inputs: Inputs, targets: Array) -> Self:
        if targets.shape[1] == 1:
            return cls._fit_one(inputs, targets)
        if len(targets) < ENOUGH_FOR_BANDS:
            whole = cls.in_bands(inputs, targets, ONE_BAND)
            if not whole._finds_noise(targets):
                return whole
            # What is barely resolved looks like noise to a search that starts from a smooth kernel.
            rough = cls.in_bands(inputs, targets, ONE_BAND, rough=True)
            if not rough._finds_noise(targets) and rough._misfit(targets) < whole._misfit(targets):
                return rough
        return cls.in_bands(inputs, targets, np.array(BAND_STARTS))

    @classmethod
    def _fit_one(cls, inputs: Inputs, target: Array) -> Self:
        """A plateau lures the likelihood into a sharp bend, which must then prove itself.

        Elsewhere the likelihood is the better judge: an overfitted kernel can win that proof.
        """
        bent = cls.in_bands(inputs, target, ONE_BAND, cls.RICH and bool(np.ptp(target)))
        is_sharp = len(bent.bending) and abs(bent.extras[0, TARGET_BEND]) >= SHARP_BEND
        if not (is_sharp and _has_plateau(target)):
            return bent
        straight = cls.in_bands(inputs, target, ONE_BAND)
        return min(bent, straight, key=lambda one: np.linalg.norm(one.left_out() - target))

    @classmethod
    def in_bands(
        cls, inputs: Inputs, targets: Array, starts: Index, bends: bool = False, rough: bool = False
    ) -> Self:
        values, runs = inputs.values, len(targets)
        lone = values[:, lone_columns(inputs.groups)]
        reach = np.ptp(lone, axis=0) / 2 * (1 + 1 / runs)
        frame = np.array([(lone.max(axis=0) + lone.min(axis=0)) / 2, np.where(reach, reach, 1)])
        kernel = Kernel(list(cls.TERMS), inputs.groups, frame)
        *smooth, roughest = cls.TERMS.values()
        first_guess = [*smooth, ROUGH if rough else roughest, cls.NOISE]
        factors = factors_of(inputs)
        stepped = np.isin(kernel.lone, [column for one in factors for column in one.columns])
        loss = likelihood if factors else cls.loss  # one run left out is blind to their gaps
        tuner = Tuner(kernel, first_guess, loss, cls.RICH, np.flatnonzero(stepped).tolist())
        # Shapes that are each run at several speeds can obey a law in the speed exactly, and the
        # likelihood would give up all else to fit that to the last digit.
        dither = DITHER * any(len(factor.columns) > 1 for factor in factors)
        some = np.linspace(0, runs - 1, min(runs, MOST_RUNS_TO_TUNE)).round().astype(int)
        bands, offsets, bending = [], [], _nothing()
        for band in _bands(starts, targets.shape[1]):
            part = targets[:, band]
            middle = (part.max() + part.min()) / 2 if bends else 0.0
            size = np.abs(part - middle).max()
            settings, extras = tuner.untuned
            if part[some].any():
                own = (part[some] - middle) / size
                own += dither * own.std() * np.random.default_rng(0).normal(size=own.shape)
                settings, extras = tuner.tune(values[some], own.clip(-1, 1), bends)
            if bends:
                part = bent_targets((part - middle) / size, extras[TARGET_BEND])[0]
                bending, part = np.array([middle, size, part.mean()]), part - part.mean()
            factor = cholesky(kernel.matrix(values, settings, extras)[0])
            shares = cho_solve((factor, True), np.ones(runs), check_finite=False)
            offsets.append(shares @ part / shares.sum())
            part = part - offsets[-1]
            weights = cho_solve((factor, True), part, check_finite=False)
            bands.append((settings, extras, factor, weights, np.vdot(weights, part) / runs))
        every_settings, every_extras, roots, every_weights, scales = zip(*bands, strict=True)
        return cls(
            values=values,
            groups=inputs.groups,
            settings=np.array(every_settings),
            weights=np.hstack(every_weights),
            factors=np.array(roots),
            scales=np.array(scales),
            extras=np.array(every_extras),
            starts=starts,
            offsets=np.hstack(offsets),
            frame=frame,
            bending=bending,
        )

    def predict(self, values: Array) -> Array:
        bands = zip(self._crosses(values), _bands(self.starts, self.weights.shape[1]), strict=False)
        raw = np.hstack([cross @ self.weights[:, band] for (cross, _), band in bands])
        return self._straightened(raw)

    def left_out(self) -> Array:
        """Of one band: each run's targets as the others predict them, at the same settings."""
        (factor,) = self.factors
        precisions = np.sum(of_differences(factor)[0] ** 2, axis=0)
        own = factor @ (factor.T @ self.weights)
        return self._straightened(own - self.weights / precisions[:, None])

    def spread(self, values: Array) -> Array:
        variance = np.zeros(len(values))
        for band, (cross, own) in enumerate(self._crosses(values)):
            unexplained = np.maximum(own - np.sum(self._explained(band, cross) ** 2, axis=0), 0)
            variance += self.scales[band] * (unexplained + np.exp(self.settings[band, -1]))
        if not len(self.bending):
            return np.sqrt(variance)
        # Half the width of the interval, which a bend makes lopsided.
        centre, width = cross @ self.weights, np.sqrt(variance)[:, None]
        high, low = (self._straightened(centre + side * width)[:, 0] for side in (1, -1))
        return (high - low) / 2

    def posterior(self, values: Array) -> list[tuple[Array, float]]:
        """For each band of targets: the covariance (n, n) between the values, and the noise."""
        bands = []
        pairs = zip(self._crosses(values), self._crosses(values, values), strict=True)
        for band, ((cross, _), (prior, _)) in enumerate(pairs):
            explained, scale = self._explained(band, cross), self.scales[band]
            noise = float(scale * np.exp(self.settings[band, -1]))
            bands.append((scale * (prior - explained.T @ explained), noise))
        return bands

    def _finds_noise(self, targets: Array) -> bool:
        noise = self.scales[0] * np.exp(self.settings[0, -1]) * len(targets)
        return bool(noise > NOISY * np.vdot(targets, targets))

    def _misfit(self, targets: Array) -> float:
        return self.loss(*of_differences(self.factors[0]), targets)[0]

    def _explained(self, band: int, cross: Array) -> Array:
        return solve_triangular(self.factors[band], cross.T, lower=True, check_finite=False)

    def _crosses(self, values: Array, others: Array | None = None) -> Iterator[tuple[Array, Array]]:
        """In each band: the kernel between values and the runs, or others; and with themselves."""
        kernel = Kernel(list(self.TERMS), self.groups, self.frame)
        known = self.values if others is None else others
        for band, settings in enumerate(self.settings):
            extras = self.extras[band] if len(self.extras) else self.extras
            yield kernel.between(values, known, settings, extras)

    def _straightened(self, raw: Array) -> Array:
        raw = raw + self.offsets
        if not len(self.bending):
            return raw
        middle, size, mean = self.bending
        return middle + size * straightened(raw + mean, self.extras[0, TARGET_BEND])


class Rbf(KernelRegressor):
    """Inverse multiquadrics with a linear trend, tuned by leave-one-out error."""

    TRAITS: ClassVar = Traits(auto=lambda problem: problem.unsteady)
    TERMS: ClassVar = {linear: 0.0, inverse_multiquadric: -2.0}
    NOISE = -12.0
    loss = staticmethod(leave_one_out)


class Gpr(KernelRegressor):
    """A Gaussian process, tuned by marginal likelihood."""

    TRAITS: ClassVar = Traits(auto=lambda problem: True)
    TERMS: ClassVar = {linear: -0.5, quadratic: -3.0, gaussian: -1.5, matern: -4.0}
    NOISE = -8.0
    RICH = True


def _has_plateau(target: Array) -> bool:
    near = FLAT * np.ptp(target)
    ends = target.min(), target.max()
    return any(np.mean(abs(target - end) < near) >= ON_A_PLATEAU for end in ends)


def _bands(every: Index, columns: int) -> list[slice]:
    starts = [start for start in every.tolist() if start < columns] or [0]
    return [slice(a, b) for a, b in zip(starts, [*starts[1:], columns], strict=True)]
