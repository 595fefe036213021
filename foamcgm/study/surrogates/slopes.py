"""The stored adjoint gradients of a surrogate's runs, as its regressors take them."""

from functools import cached_property
from pathlib import Path

import numpy as np

from foamcgm.geometry.smoothness import Smoothness
from foamcgm.numerics.arrays import Array
from foamcgm.rom.encoding import Encoding
from foamcgm.rom.regressor import Slopes
from foamcgm.study.case.reference import Reference
from foamcgm.study.case.shapes import Shapes
from foamcgm.study.ledger.gradients import DERIVATIVES, GRADIENTS, attempts
from foamcgm.study.runs.training_data import Solved, TrainingData
from foamcgm.study.settings.outputs import Derived
from foamcgm.study.store.array_files import map_array
from foamcgm.study.surrogates.domain import Domain

FILE = "slopes.safetensors"
STEP = 1e-6
LEAST_SHARE = 0.01  # below it, modes count alike


class StoredSlopes:
    def __init__(
        self, reference: Reference, data: TrainingData, domain: Domain, encoding: Encoding
    ) -> None:
        self._reference, self._data = reference, data
        self._domain, self._encoding = domain, encoding

    def of(self, name: str) -> Slopes | None:
        """None if no run has that output's gradient."""
        if self._domain.basis is None or self._domain.variables:
            return None
        if not (self._reference.workspace.folder / GRADIENTS).is_dir():
            return None
        sums = [self._terms(run, number, name) for number, run in enumerate(self._data.runs)]
        if not any(sums):
            return None
        morph = self._shapes.morph(self._domain.basis)
        modes, to_places = self._coordinates
        gradients = np.full((len(sums), len(modes)), np.nan)
        for gradient, terms in zip(gradients, sums, strict=True):
            if terms:
                derivatives = sum(factor * map_array(path) for factor, path in terms)
                gradient[:] = modes @ morph.pull_back(np.asarray(derivatives)).ravel()
        of_parameters = self._encoding.matrix[3 * self._domain.basis.count :].any(axis=0)
        return Slopes(to_places, np.flatnonzero(of_parameters), self._data.output(name), gradients)

    def _terms(self, run: Solved, number: int, name: str) -> list[tuple[float, Path]]:
        """The files whose weighted sum is the gradient, by the chain rule; none if one lacks."""
        outputs = self._reference.workspace.settings.outputs
        if not isinstance(output := outputs.get(name), Derived):
            found = attempts(self._reference.freshness, run.name, run.record, name)
            return [(1.0, at / DERIVATIVES) for at, one in found.items() if not one.reason][:1]
        values, terms = self._parameters[number] | run.record.outputs, []
        for part in (part for part in output.expression.names if part in outputs):
            if not (inner := self._terms(run, number, part)):
                return []
            step = STEP * (abs(values[part]) or 1)
            moved = output.expression(values | {part: values[part] + step})
            slope = float(moved - output.expression(values)) / step
            terms += [(slope * factor, path) for factor, path in inner]
        return terms

    @cached_property
    def _parameters(self) -> list[dict[str, float]]:
        return [part.values(number) for part in self._data.designs for number in range(part.count)]

    @cached_property
    def _shapes(self) -> Shapes:
        return Shapes(self._reference, self._domain.patches)

    @cached_property
    def _coordinates(self) -> tuple[Array, Array]:
        """The shape of each, flattened; and the map from the inputs to them."""
        basis, shapes = self._domain.basis, self._domain.shapes
        assert basis is not None
        smoothness = Smoothness(self._shapes.surface, basis)
        # Each function moves along the axes that it has in some run.
        directions = np.eye(3 * basis.count)[shapes.any(axis=0).ravel()]
        shares, combinations = smoothness.modes(directions.reshape(len(directions), -1, 3))
        modes = combinations @ directions
        weights = np.maximum(shares / shares[0], LEAST_SHARE) ** 0.25
        to_places = smoothness.weighted(modes.reshape(len(modes), -1, 3)).T * weights
        to_rows = np.linalg.pinv(self._encoding.matrix[: 3 * basis.count], rtol=1e-7)
        return modes / weights[:, None], to_rows @ to_places
