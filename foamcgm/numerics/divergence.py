"""The Jensen-Shannon distance between two samples of one number (cGM, Eq. 33), and its floor."""

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.distance import jensenshannon

from foamcgm.numerics.arrays import Array
from foamcgm.numerics.comparison import Comparison

BINS = 1024
REPLICATES = 101


def js_distance(first: Array, second: Array) -> float:
    """Between Gaussian kernel density estimates with Scott's bandwidth, in base 2: from 0 to 1."""
    middle = first.mean()
    samples = first - middle, second - middle
    widths = [sample.std(ddof=1) * len(sample) ** -0.2 for sample in samples]
    low = min(sample.min() - 4 * width for sample, width in zip(samples, widths, strict=True))
    high = max(sample.max() + 4 * width for sample, width in zip(samples, widths, strict=True))
    if low == high:
        return 0.0
    densities = [
        gaussian_filter1d(
            np.histogram(sample, BINS, (low, high))[0].astype(float),
            max(width * BINS / (high - low), 0.01),
            mode="constant",
        )
        for sample, width in zip(samples, widths, strict=True)
    ]
    return float(np.nan_to_num(jensenshannon(densities[0], densities[1], base=2)))


def noise_floor(reference: Array, count: int) -> float:
    """The median distance between samples that differ by chance alone.

    Both are drawn from the reference, with replacement: one of its own size, and one of `count`.
    """
    rng = np.random.default_rng(0)
    distances = [
        js_distance(rng.choice(reference, len(reference)), rng.choice(reference, count))
        for _ in range(REPLICATES)
    ]
    return float(np.median(distances))


def compare_samples(reference: Array, other: Array) -> Comparison:
    return Comparison(
        js_distance(reference, other),
        noise_floor(reference, len(other)),
        [float(reference.mean()), float(other.mean())],
        [float(reference.std(ddof=1)), float(other.std(ddof=1))],
    )
