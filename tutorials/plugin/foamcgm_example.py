"""A constraint and a regressor, added to foamcgm from outside."""

from dataclasses import dataclass

import numpy as np

from foamcgm.rom.regressor import Traits


class Span:
    """The distance between two points of the surface stays as it is.

    `start` and `end` come from the settings file; the nearest surface points are taken.
    """

    def __init__(self, surface, basis, start, end):
        a, b = (np.linalg.norm(surface.points - point, axis=1).argmin() for point in (start, end))
        self.chord = surface.points[b] - surface.points[a]
        self.length = np.linalg.norm(self.chord)
        self.functions = basis.at(np.array([b]))[0] - basis.at(np.array([a]))[0]

    def __call__(self, coefficients):
        """(shapes, functions, 3) -> residuals (shapes, 1), derivatives (shapes, 1, functions, 3)"""
        chords = self.chord + self.functions @ coefficients
        lengths = np.linalg.norm(chords, axis=1, keepdims=True)
        slopes = self.functions[:, None] * (chords / lengths)[:, None, :]
        return lengths / self.length - 1, slopes[:, None] / self.length


@dataclass(frozen=True)
class Plane:
    """Least squares. Its fields are arrays, which is how foamcgm saves it."""

    # `fit --method auto` compares it with the others on steady runs.
    TRAITS = Traits(auto=lambda problem: not problem.unsteady)

    weights: np.ndarray

    @classmethod
    def fit(cls, inputs, targets):
        return cls(np.linalg.lstsq(_with_ones(inputs.values), targets, rcond=1e-6)[0])

    def predict(self, values):
        return _with_ones(values) @ self.weights

    def spread(self, values):
        """Any size will do: cross-validation scales it to the true error."""
        return np.linalg.norm(_with_ones(values), axis=1)


def _with_ones(values):
    return np.column_stack([values, np.ones(len(values))])
