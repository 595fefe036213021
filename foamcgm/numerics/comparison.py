"""Two samples side by side. Needs no NumPy, so manifests and results can hold it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Comparison:
    """Two samples of one quantity. Means and deviations are the first's, then the second's."""

    distance: float  # Jensen-Shannon's, from 0 to 1
    floor: float  # what chance alone gives, for samples of these sizes
    means: list[float]
    deviations: list[float]
