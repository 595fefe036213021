"""Finds the latent code of a shape, for any generator."""

import numpy as np
from scipy.spatial.distance import cdist

from foamcgm.generative.generator import Generator
from foamcgm.numerics.arrays import Array

STARTS = 4000
ROUNDS = 40
PULL = 1e-7  # towards the start, which settles codes that do not change the shape
STEP = 1e-5


def encode(generator: Generator, latent: int, scores: Array) -> Array:
    """Codes (n, latent) whose shapes are nearest the scores: Levenberg-Marquardt on the decoder.

    An encoder would do only for the networks that have one, and misses by more.
    """
    drawn = generator.spread(np.random.default_rng(0).random((STARTS, latent)))
    start = drawn[cdist(scores, generator.decode(drawn)).argmin(axis=1)]

    def cost(codes: Array) -> Array:
        misfit = np.sum((generator.decode(codes) - scores) ** 2, axis=1)
        return misfit + PULL * np.sum((codes - start) ** 2, axis=1)

    codes, least, damping = start.copy(), cost(start), np.full(len(start), 1e-2)
    for _ in range(ROUNDS):
        here = generator.decode(codes)
        ahead = generator.decode((codes[:, None] + STEP * np.eye(latent)).reshape(-1, latent))
        slopes = (ahead.reshape(len(codes), latent, -1) - here[:, None]) / STEP
        downhill = slopes @ (scores - here)[..., None] + PULL * (start - codes)[..., None]
        curvature = slopes @ slopes.mT + (PULL + damping)[:, None, None] * np.eye(latent)
        tried = codes + np.linalg.solve(curvature, downhill)[..., 0]
        costs = cost(tried)
        better = costs < least
        codes[better], least[better] = tried[better], costs[better]
        damping *= np.where(better, 0.3, 5)
    return codes
