"""Gaussian mixtures, drawn from by transforming the unit cube."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import chdtri, logsumexp, ndtri
lazy from scipy.cluster.vq import kmeans, vq

from foamcgm.numerics.arrays import Array, Index

MOST_COMPONENTS = 10
FEWEST_MEMBERS = 5
ROUNDS = 25
RIDGE = 1e-4  # of the mean variance
TAIL = 1e-3


def standard_normal(unit: Array) -> Array:
    """The unit cube -> N(0, I). The farthest thousandth, with the corners, is drawn in."""
    normal = ndtri(np.clip(unit, 1e-9, 1 - 1e-9))
    radius = np.sqrt(chdtri(unit.shape[1], TAIL))
    return normal / np.maximum(np.linalg.norm(normal, axis=1, keepdims=True) / radius, 1)


@dataclass(frozen=True)
class Mixture:
    shares: Array  # (components,)
    means: Array  # (components, dimensions)
    factors: Array  # (components, dimensions, dimensions): Cholesky's, of the covariances

    @classmethod
    def standard(cls, dimensions: int) -> Self:
        return cls(np.ones(1), np.zeros((1, dimensions)), np.eye(dimensions)[None])

    @classmethod
    def fit(cls, points: Array, guide: Array, rng: np.random.Generator) -> Self:
        """By expectation-maximisation, from k-means of the rows of `guide`.

        The Bayesian information criterion chooses how many components there are, and whether they
        share one covariance.
        """
        count, size = points.shape
        candidates = []
        for components in range(1, min(MOST_COMPONENTS, max(count // FEWEST_MEMBERS, 1)) + 1):
            members = np.eye(components)[_clusters(guide, components, rng)]
            for shared in (True, False):
                weights, fewest = members, FEWEST_MEMBERS if shared else 2 * size
                for _ in range(ROUNDS if components > 1 else 1):
                    if components > 1 and weights.sum(axis=0).min() < fewest:
                        break
                    mixture = cls._from_weights(points, weights, shared)
                    joint = mixture._log_joint(points)
                    likelihoods = logsumexp(joint, axis=1, keepdims=True)
                    weights = np.exp(joint - likelihoods)
                else:
                    free = (size + 1) * (components + (1 if shared else components) * size / 2)
                    candidates.append((free * np.log(count) - 2 * likelihoods.sum(), mixture))
        return min(candidates, key=lambda candidate: candidate[0])[1]

    def from_unit(self, unit: Array) -> Array:
        """The first coordinate picks the component, and what is left of it is uniform again."""
        ends = np.cumsum(self.shares)
        which = np.minimum(np.searchsorted(ends, unit[:, 0]), len(ends) - 1)
        first = 1 - (ends[which] - unit[:, 0]) / self.shares[which]
        points = standard_normal(np.column_stack([first, unit[:, 1:]]))
        for component, (mean, factor) in enumerate(zip(self.means, self.factors, strict=True)):
            points[which == component] = mean + points[which == component] @ factor.T
        return points

    @classmethod
    def _from_weights(cls, points: Array, weights: Array, shared: bool) -> Self:
        totals = weights.sum(axis=0)
        means, shares = weights.T @ points / totals[:, None], totals / len(points)
        offsets = points - means[:, None]
        covariances = (offsets.mT * weights.T[:, None]) @ offsets / totals[:, None, None]
        if shared:
            covariances[:] = np.tensordot(shares, covariances, axes=1)
        ridge = RIDGE * (points.var(axis=0).mean() or 1) * np.eye(points.shape[1])
        return cls(shares, means, np.linalg.cholesky(covariances + ridge))

    def _log_joint(self, points: Array) -> Array:
        """(points, components), up to a constant."""
        white = (points - self.means[:, None]) @ np.linalg.inv(self.factors).mT
        volumes = np.log(np.diagonal(self.factors, axis1=1, axis2=2)).sum(axis=1)
        return np.log(self.shares) - volumes - np.sum(white**2, axis=2).T / 2


def _clusters(points: Array, count: int, rng: np.random.Generator) -> Index:
    return vq(points, kmeans(points, count, iter=5, rng=rng)[0])[0]
