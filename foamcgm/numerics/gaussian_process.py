"""A Gaussian process that learns from values, and from gradients that may be off."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Self

import numpy as np
from scipy.linalg import cho_solve, solve_triangular
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from foamcgm.numerics.arrays import Array, Index

# The parts of the covariance, and the logarithm of the size that is expected of each. LEVEL is what
# parameters do by themselves, and REMOTE a noise that grows as the remainder of a Taylor series.
SLOPE, BOWL, CURVATURE, REST, NOISE, BIAS, SCATTER, LEVEL, REMOTE = range(9)
EXPECTED = np.log([1, 0.4, 0.4, 0.3, 0.01, 0.1, 0.03, 3, 0.15])
# Left freer, the slope would be taken for flat in all directions wherever it is so in those that
# were tried, as it is at their optimum.
DOUBT = np.array([0.3, 0.3, 0.3, 0.3, 1, 0.6, 1, 2.5, 0.4])
ROUGH = np.log([2.5, 5])  # what rough gradients add to BIAS and SCATTER
COMMON_DOUBT = 3.0  # of all together
# REST's length, over the points' distance from the origin, and a factor on all that is curved.
CHARACTERS = ((1.5, 1.0), (4.0, 1.0), (4.0, 0.2), (4.0, 0.04))
PARAMETER_LENGTHS = (0.4, 1.5)
MOST_ROWS = 700  # of gradients' components
MOST_ACROSS = 4  # directions without a point that the likelihood counts
JITTER = 1e-10
OFFSET = 100.0  # the variance of a constant


@dataclass(frozen=True)
class Observations:
    points: Array  # (n, d), in which distances are alike in all directions
    parameters: Array  # (n, p), of order one; nothing is known of the derivatives by them
    values: Array  # (n,)
    errors: Array  # (n,), of the values
    sloped: Index  # (g,), the points that have a gradient
    gradients: Array  # (g, d)
    relevance: Array  # (d,): the expected slope in each direction, where none has been seen
    is_rough: bool = False  # whether the gradients are, as those of turbulent flow


@dataclass(frozen=True, kw_only=True)
class GaussianProcess:
    """A plane, a round bowl, any other curvature and a Matern 5/2 rest, varying with parameters.

    Gradients have a bias that all share, and a scatter. Their parts `across` the span of the points
    are independent of all else, so the cost does not grow with the dimension.
    """

    points: Array
    parameters: Array
    sloped: Index
    relevance: Array
    along: Array  # (r, d), orthonormal: the directions of the gradients' parts in the main system
    span: Array  # (s, d), orthonormal: of the points
    scales: Array  # the unit of distance; the origin and the unit of values; the two lengths
    variances: Array  # of the parts
    factor: Array  # Cholesky's, of the main system
    weights: Array
    factor_across: Array  # (g, g)
    weights_across: Array  # (g, d)

    @classmethod
    def learn(cls, seen: Observations, is_local: bool) -> Self:
        """A local one heeds points the less, the farther they are from the origin."""
        distance = float(np.sqrt(np.mean(np.sum(seen.points**2, axis=1)))) or 1.0
        points, gradients = seen.points / distance, seen.gradients * distance
        sizes = np.append(seen.values - seen.values.mean(), np.linalg.norm(gradients, axis=1))
        size = float(np.sqrt(np.mean(sizes**2))) or 1e-3 * abs(seen.values.mean()) or 1.0
        gradients, errors = gradients / size, seen.errors / size
        span = np.empty((0, points.shape[1]))
        if len(gradients):
            strengths, axes = np.linalg.svd(points, full_matrices=False)[1:]
            span = axes[strengths > 1e-8]
        along = span[: MOST_ROWS // max(len(gradients), 1)]
        observed = np.append((seen.values - seen.values.mean()) / size, gradients @ along.T)
        across = gradients - (gradients @ span.T) @ span
        nothing = np.empty(0)
        blank = cls(
            points=points,
            parameters=seen.parameters,
            sloped=seen.sloped,
            relevance=np.ones(points.shape[1]) if len(gradients) else seen.relevance,
            along=along,
            span=span,
            scales=nothing,
            variances=nothing,
            factor=nothing,
            weights=nothing,
            factor_across=nothing,
            weights_across=nothing,
        )
        lengths = PARAMETER_LENGTHS[: 2 if seen.parameters.size else 1]
        tried = []
        for (length, bend), parameter_length in product(CHARACTERS, lengths):
            scales = np.array([distance, seen.values.mean(), size, length, parameter_length])
            expected = EXPECTED.copy()
            expected[[BOWL, CURVATURE, REST, NOISE, REMOTE]] += np.log(bend)
            expected[REMOTE] += 0 if is_local else np.log(0.05)
            expected[[BIAS, SCATTER]] += ROUGH * seen.is_rough
            cost, process = replace(blank, scales=scales)._tuned(observed, errors, across, expected)
            if is_local and len(gradients):
                # A step that gains less than it promised has overshot, more often than not.
                cost -= np.log(bend)
            tried.append((cost, process))
        return min(tried, key=lambda one: one[0])[1]

    def __call__(self, points: Array, parameters: Array) -> tuple[Array, Array]:
        """The mean and the standard deviation, each (m,)."""
        distance, origin, size = self.scales[:3]
        points, variances = points / distance, self.variances
        with_values, with_along, with_across = self._against_values(points, parameters)
        main = np.tensordot(variances[:NOISE], np.concatenate([with_values, with_along], axis=2), 1)
        main[:, : len(self.points)] += self._levels(parameters, variances[LEVEL])
        squares = np.sum(points**2, axis=1)
        prior = (
            variances[SLOPE] * (points**2 @ self.relevance**2)
            + variances[[BOWL, CURVATURE]].sum() * squares**2
        )
        prior += variances[REST] + OFFSET
        prior += variances[LEVEL] * (1 + np.sum(parameters**2, axis=1)) * bool(parameters.size)
        mean = main @ self.weights
        known = np.sum(
            solve_triangular(self.factor, main.T, lower=True, check_finite=False) ** 2, 0
        )
        if len(self.sloped):
            outside = points - (points @ self.span.T) @ self.span
            reach = np.tensordot(variances[:NOISE], with_across, 1)
            mean += np.sum(reach * (outside @ self.weights_across.T), axis=1)
            whitened = solve_triangular(self.factor_across, reach.T, lower=True, check_finite=False)
            known += np.sum(whitened**2, axis=0) * np.sum(outside**2, axis=1)
        return origin + size * mean, size * np.sqrt(np.maximum(prior - known, 1e-12))

    def _levels(self, parameters: Array, variance: float) -> Array:
        """What does not depend on the point."""
        varying = self._alike(parameters) + parameters @ self.parameters.T
        return OFFSET + variance * varying * bool(parameters.size)

    def _alike(self, parameters: Array) -> Array:
        return np.exp(-cdist(parameters, self.parameters, "sqeuclidean") / 2 / self.scales[4] ** 2)

    def _matern(self, points: Array) -> tuple[Array, Array, Array]:
        """k, -2 k' and 4 k'' between these points and its own, by the squared distance."""
        length = self.scales[3]
        root = np.sqrt(5) * cdist(points, self.points) / length
        decay = np.exp(-root)
        first = 5 / 3 * (1 + root) * decay / length**2
        return (1 + root + root**2 / 3) * decay, first, 25 / 3 * decay / length**4

    def _against_values(self, points: Array, parameters: Array) -> tuple[Array, Array, Array]:
        """For the parts up to REST: the covariances of values at points with what was seen.

        With values (4, m, n), with gradients along (4, m, g r), and the factors (4, m, g) that a
        point's own part across has.
        """
        alike, (kernel, first, _) = self._alike(parameters), self._matern(points)
        squares, sloped, dots = np.sum(points**2, axis=1), self.sloped, points @ self.points.T
        plane = (points * self.relevance**2) @ self.points.T
        bowl = np.outer(squares, np.sum(self.points**2, axis=1))
        values = np.array([plane, bowl, dots**2, kernel]) * alike
        here, there = (points @ self.along.T)[:, None], self.points[sloped] @ self.along.T
        factors = 1, 0, 2 * dots[:, sloped], first[:, sloped]
        across = np.array([factor * alike[:, sloped] for factor in factors])
        along = across[..., None] * here
        along[BOWL] = 2 * (squares[:, None] * alike[:, sloped])[..., None] * there
        along[REST] -= across[REST, ..., None] * there
        return values, along.reshape(NOISE, len(points), -1), across

    def _parts(self) -> tuple[Array, Array]:
        """The covariance of all that was seen, for each part: the main system, and that across."""
        count, sloped, width = len(self.points), self.sloped, len(self.along)
        values, along, across = self._against_values(self.points, self.parameters)
        main = np.zeros((len(EXPECTED), *[count + len(sloped) * width] * 2))
        main[:NOISE, :count, :count], main[:NOISE, :count, count:] = values, along
        main[:NOISE, count:, :count] = along.transpose(0, 2, 1)
        main[NOISE, :count, :count] = np.eye(count)
        main[LEVEL, :count, :count] = self._levels(self.parameters, 1) - OFFSET
        alike, pairs = self._alike(self.parameters), np.ix_(sloped, sloped)
        others = np.zeros((len(EXPECTED), len(sloped), len(sloped)))
        others[:NOISE], others[BIAS] = across[:, sloped], alike[pairs]
        others[SCATTER] = np.eye(len(sloped))
        squares = np.sum(self.points**2, axis=1)
        main[REMOTE, :count, :count], others[REMOTE] = (
            np.diag(squares**3),
            np.diag(squares[sloped] ** 2),
        )
        there = self.points[sloped] @ self.along.T
        gaps, second = there[:, None] - there, (self._matern(self.points)[2] * alike)[pairs]
        slopes = np.einsum("pij,ab->piajb", others, np.eye(width))
        slopes[BOWL] += 4 * np.einsum("ij,ia,jb->iajb", alike[pairs], there, there)
        slopes[CURVATURE] += 2 * np.einsum("ij,ja,ib->iajb", alike[pairs], there, there)
        slopes[REST] -= np.einsum("ij,ija,ijb->iajb", second, gaps, gaps)
        main[:, count:, count:] = slopes.reshape(len(EXPECTED), *[len(sloped) * width] * 2)
        return main, others

    def _tuned(
        self, observed: Array, errors: Array, across: Array, expected: Array
    ) -> tuple[float, Self]:
        """With the most probable variances, and how improbable they are."""
        (main, others), count = self._parts(), len(self.points)
        fixed = np.diag(np.pad(errors**2, (0, len(observed) - count)) + JITTER)
        fixed[:count, :count] += OFFSET
        directions = min(self.points.shape[1] - len(self.span), MOST_ACROSS)
        systems = [(main, fixed, np.outer(observed, observed), 1)]
        if len(across):
            systems.append((others, JITTER * np.eye(len(across)), across @ across.T, directions))
        precision = np.linalg.inv(np.diag(DOUBT**2) + COMMON_DOUBT**2)

        def cost(logarithms: Array) -> tuple[float, Array]:
            variances, slope = np.exp(2 * logarithms), precision @ (logarithms - expected)
            value = slope @ (logarithms - expected) / 2
            for parts, base, scatter, repeats in systems:
                factor = _cholesky(base + np.tensordot(variances, parts, 1))
                inverse = cho_solve((factor, True), np.eye(len(factor)), check_finite=False)
                value += repeats * np.log(np.diag(factor)).sum() + np.sum(inverse * scatter) / 2
                change = repeats * inverse - inverse @ scatter @ inverse
                slope += variances * np.tensordot(parts, change, 2)
            return float(value), slope

        bounds = [(usual - 9, usual + 5) for usual in expected]
        found = minimize(
            cost,
            expected,
            jac=True,
            method="L-BFGS-B",
            bounds=bounds,
            options={"maxiter": 30, "ftol": 2e-3},
        )
        variances = np.exp(2 * found.x)
        factor = _cholesky(fixed + np.tensordot(variances, main, 1))
        factor_across = _cholesky(np.tensordot(variances, others, 1))
        return found.fun, replace(
            self,
            variances=variances,
            factor=factor,
            weights=cho_solve((factor, True), observed),
            factor_across=factor_across,
            weights_across=cho_solve((factor_across, True), across),
        )


def _cholesky(matrix: Array) -> Array:
    return np.linalg.cholesky(matrix + np.diag(1e-12 * np.diag(matrix)))
