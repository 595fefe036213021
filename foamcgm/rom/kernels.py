"""Kernel regression: radial basis functions, and Gaussian processes.

With g the inner product of two inputs, each group weighted, and s their squared distance, a kernel
is a constant, plus a weighted sum of terms in g or s, plus noise on the diagonal.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from scipy.linalg import lapack, solve_triangular
from scipy.optimize import minimize

from foamcgm.numerics.arrays import Array, Index
from foamcgm.rom.regressor import Inputs, Traits

CONSTANT = 10.0
BAND_STARTS = (0, 1, 4)  # leading modes vary more smoothly than later ones, so are tuned apart
MOST_RUNS_TO_RETUNE = 200  # beyond it, leaving out a few runs does not move the optimum
PRIOR_WIDTH = 4.0  # of each logarithmic setting about its start; keeps a few runs from overfitting
SMALLEST_NOISE = -25.0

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


def leave_one_out(inverse: Array, log_determinant: float, targets: Array) -> tuple[float, Array]:
    """n/2 log of the sum of squared leave-one-out errors, which have a closed form."""
    weights, diagonal = inverse @ targets, np.diag(inverse)[:, None]
    errors = weights / diagonal
    squares = np.sum(errors**2, axis=1)
    gradient = (inverse * (squares / diagonal[:, 0])) @ inverse
    gradient -= inverse @ (errors / diagonal) @ weights.T
    return len(targets) / 2 * np.log(squares.sum()), gradient * (len(targets) / squares.sum())


def likelihood(inverse: Array, log_determinant: float, targets: Array) -> tuple[float, Array]:
    """Minus the log marginal likelihood, with the kernel's overall scale at its best."""
    weights = inverse @ targets
    fit, runs = float(np.vdot(weights, targets)), len(targets)
    return (runs * np.log(fit) + log_determinant) / 2, (
        inverse - runs / fit * weights @ weights.T
    ) / 2


@dataclass(frozen=True)
class KernelRegressor:
    TERMS: ClassVar[dict[Term, float]]  # with the logarithm of the weight each starts from
    NOISE: ClassVar[float]
    loss = staticmethod(likelihood)

    values: Array
    groups: Index
    settings: Array  # (bands, groups + terms + 1): logarithms of the weights, and of the noise
    weights: Array  # (runs, targets)
    factors: Array  # (bands, runs, runs), Cholesky
    scales: Array  # (bands,)

    @classmethod
    def fit(cls, inputs: Inputs, targets: Array, start: Self | None = None) -> Self:
        count = int(inputs.groups.max(initial=-1)) + 1
        members = [inputs.values[:, inputs.groups == group] for group in range(count)]
        products = np.array([part @ part.T for part in members]).reshape(count, *[len(targets)] * 2)
        prior = np.array([-np.log(max(count, 1))] * count + [*cls.TERMS.values(), cls.NOISE])
        settings, weights, factors, scales = [], [], [], []
        for index, band in enumerate(_bands(targets.shape[1])):
            part = targets[:, band]
            known = start is not None and index < len(start.settings)
            tuned = start.settings[index] if start and known else prior
            if part.any() and not (known and len(targets) > MOST_RUNS_TO_RETUNE):
                tuned = cls._tune(products, part / np.abs(part).max(), tuned, prior)
            factor = _cholesky(cls._matrix(products, tuned)[0])
            settings.append(tuned)
            factors.append(factor)
            weights.append(lapack.dpotrs(factor, part, lower=True)[0])
            scales.append(np.vdot(weights[-1], part) / len(part))
        arrays = np.array(settings), np.hstack(weights), np.array(factors), np.array(scales)
        return cls(inputs.values, inputs.groups, *arrays)

    def predict(self, values: Array) -> Array:
        bands = zip(self.settings, _bands(self.weights.shape[1]), strict=False)
        return np.hstack([self._cross(values, s)[0] @ self.weights[:, band] for s, band in bands])

    def spread(self, values: Array) -> Array:
        variance = np.zeros(len(values))
        for settings, factor, scale in zip(self.settings, self.factors, self.scales, strict=True):
            cross, own = self._cross(values, settings)
            explained = solve_triangular(factor, cross.T, lower=True, check_finite=False)
            variance += scale * (
                np.maximum(own - np.sum(explained**2, axis=0), 0) + np.exp(settings[-1])
            )
        return np.sqrt(variance)

    def posterior(self, values: Array) -> list[tuple[Array, float]]:
        """For each band of targets: the covariance (n, n) between the values, and the noise."""
        bands = []
        for settings, factor, scale in zip(self.settings, self.factors, self.scales, strict=True):
            cross = self._cross(values, settings)[0]
            explained = solve_triangular(factor, cross.T, lower=True, check_finite=False)
            covariance = self._cross(values, settings, values)[0] - explained.T @ explained
            bands.append((scale * covariance, float(scale * np.exp(settings[-1]))))
        return bands

    def _cross(
        self, values: Array, settings: Array, others: Array | None = None
    ) -> tuple[Array, Array]:
        """The kernel between values and the runs, or others; and between each value and itself."""
        stretch = np.exp(settings[self.groups] / 2)
        new, known = values * stretch, (self.values if others is None else others) * stretch
        g, lengths = new @ known.T, np.sum(new**2, axis=1)
        s = np.maximum(lengths[:, None] + np.sum(known**2, axis=1) - 2 * g, 0)
        weighted = list(zip(np.exp(settings[-len(self.TERMS) - 1 : -1]), self.TERMS, strict=True))
        cross = CONSTANT + sum(weight * term(g, s)[0] for weight, term in weighted)
        own = CONSTANT + sum(weight * term(lengths, 0 * lengths)[0] for weight, term in weighted)
        return np.asarray(cross), np.asarray(own)

    @classmethod
    def _matrix(cls, products: Array, settings: Array) -> tuple[Array, Callable[[Array], Array]]:
        """The kernel matrix, and the map from a gradient by that matrix to one by the settings."""
        runs, scales = products.shape[1], np.exp(settings)
        stretch, weights, noise = scales[: len(products)], scales[len(products) : -1], scales[-1]
        flat = products.reshape(len(products), runs * runs)
        g = (stretch @ flat).reshape(runs, runs)
        s = np.maximum(np.diag(g)[:, None] + np.diag(g) - 2 * g, 0)
        terms = [(weight, *term(g, s)) for weight, term in zip(weights, cls.TERMS, strict=True)]
        matrix = np.asarray(CONSTANT + sum(weight * values for weight, values, _, _ in terms))
        matrix.flat[:: runs + 1] += noise

        def pull_back(gradient: Array) -> Array:
            by_s = gradient * sum(weight * slope for weight, _, _, slope in terms)
            by_g = gradient * sum(weight * slope for weight, _, slope, _ in terms) - 2 * by_s
            by_g.flat[:: runs + 1] += by_s.sum(axis=0) + by_s.sum(axis=1)
            by_terms = [weight * np.vdot(gradient, values) for weight, values, _, _ in terms]
            return np.array(
                [*(stretch * (flat @ by_g.ravel())), *by_terms, noise * np.trace(gradient)]
            )

        return matrix, pull_back

    @classmethod
    def _tune(cls, products: Array, targets: Array, start: Array, prior: Array) -> Array:
        def objective(settings: Array) -> tuple[float, Array]:
            matrix, pull_back = cls._matrix(products, settings)
            factor = _cholesky(matrix)
            root = lapack.dtrtri(factor, lower=True)[0]
            loss, gradient = cls.loss(root.T @ root, 2 * np.log(np.diag(factor)).sum(), targets)
            away = (settings - prior) / PRIOR_WIDTH
            return loss + float(away @ away) / 2, pull_back(gradient) + away / PRIOR_WIDTH

        bounds = [(-20.0, 6.0)] * (len(start) - 1) + [(SMALLEST_NOISE, 4.0)]
        options = {"maxiter": 60, "maxfun": 80, "gtol": 0.05, "ftol": 1e-5}
        return minimize(
            objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options
        ).x  # type: ignore[call-overload]


class Rbf(KernelRegressor):
    """Inverse multiquadrics with a linear trend, tuned by leave-one-out error."""

    TRAITS: ClassVar = Traits(auto=lambda problem: True)
    TERMS: ClassVar = {linear: 0.0, inverse_multiquadric: -2.0}
    NOISE = -12.0
    loss = staticmethod(leave_one_out)


class Gpr(KernelRegressor):
    """A Gaussian process, tuned by marginal likelihood."""

    TRAITS: ClassVar = Traits(auto=lambda problem: True)
    TERMS: ClassVar = {linear: 0.0, quadratic: -4.0, gaussian: -3.0, matern: -6.0}
    NOISE = -8.0


def _bands(columns: int) -> list[slice]:
    starts = [start for start in BAND_STARTS if start < columns] or [0]
    return [slice(a, b) for a, b in zip(starts, [*starts[1:], columns], strict=True)]


def _cholesky(matrix: Array) -> Array:
    """Rounding can spoil a nearly singular matrix; a little more on its diagonal mends it."""
    extra = 1e-14 * np.trace(matrix)
    factor, failed = lapack.dpotrf(matrix, lower=True)
    while failed and extra < np.inf:
        factor, failed = lapack.dpotrf(matrix + extra * np.eye(len(matrix)), lower=True)
        extra *= 100
    return factor
