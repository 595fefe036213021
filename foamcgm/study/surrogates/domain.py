"""The designs that a surrogate has learnt from: how any design is set beside them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy.spatial.distance import cdist

from foamcgm.errors import FoamcgmError, suggest
from foamcgm.geometry.space import ShapeBasis, joined
from foamcgm.numerics.arrays import Array, Mask
from foamcgm.study.case.parameters import on_scale, to_unit
from foamcgm.study.designs.sets import Designs, DesignSet
from foamcgm.study.manifests.models import DomainRecord, Range
from foamcgm.study.settings.parameters import Parameter
from foamcgm.study.store.array_files import load_arrays, save_arrays

REACH = 1.5  # times the farthest training shape from their mean
STRANGENESS = 0.25  # of that distance: how much of a shape may be of a kind never seen
FAILED_NEIGHBOURS = 3
ONE_SOURCE = (
    "this surrogate takes only designs from the source that it was fitted on. Fit it without "
    "`--inputs variables` or the paper's preset to compare any shapes."
)


@dataclass(frozen=True)
class Domain:
    """A design's row is its shape's flattened coefficients in `basis`, then its parameters."""

    parameters: dict[str, Range]
    patches: list[str]
    families: list[str]  # of the training sets whose shapes were drawn at random
    variables: list[str]  # if given, rows hold these in place of the shape
    basis: ShapeBasis | None
    areas: Array  # of each surface point
    shapes: Array  # (runs, functions, 3)
    origin: str = ""  # of the shapes that `variables` are of
    # If any run failed, the parameters (designs, parameters) of those that ended, and which failed.
    ended: Array = field(default_factory=lambda: np.empty(0))
    failed: Mask = field(default_factory=lambda: np.empty(0, dtype=bool))

    @classmethod
    def of(
        cls,
        sets: Sequence[DesignSet],
        designs: Sequence[Designs],
        failures: Sequence[Designs],
        declared: Mapping[str, Parameter],
        areas: Array,
        by_variables: bool,
    ) -> Self:
        shaped = [design_set for design_set in sets if design_set.designs.basis]
        for design_set in sets:
            if design_set.designs.parameters.keys() != sets[0].designs.parameters.keys() or (
                design_set.designs.basis and design_set.patches != shaped[0].patches
            ):
                raise FoamcgmError(
                    f"'{design_set.name}' varies other parameters or patches than the rest."
                )
        parameters = {}
        for name in designs[0].parameters:
            values = _covered(name, sets, designs)
            logarithmic = name in declared and declared[name].logarithmic
            parameters[name] = Range(low=min(values), high=max(values), logarithmic=logarithmic)
        basis = joined([part.basis for part in designs if part.basis]) if shaped else None
        variables = list(shaped[0].designs.variables) if by_variables and shaped else []
        if (
            by_variables
            and shaped
            and not (
                variables and len({(c.request.origin, repr(c.shape_inputs)) for c in sets}) == 1
            )
        ):
            raise FoamcgmError(
                "variables serve as inputs only if all sets come from one source, "
                "with the same `shape` settings."
            )
        families = [design_set.family for design_set in shaped if design_set.family]
        patches = shaped[0].patches if shaped else []
        shapes = np.concatenate([_express(basis, part, areas)[0] for part in designs])
        origin = shaped[0].request.origin if variables else ""
        domain = cls(parameters, patches, families, variables, basis, areas, shapes, origin)
        failures = [part for part in failures if part.parameters.keys() == parameters.keys()]
        if not (parameters and failures):
            return domain
        ended = np.vstack([domain._fractions(part) for part in (*designs, *failures)])
        return replace(domain, ended=ended, failed=np.arange(len(ended)) >= len(shapes))

    def refuse_other_source(self, origin: str) -> None:
        """Two generators' codes have the same names, and mean other shapes."""
        if self.origin and origin != self.origin:
            raise FoamcgmError(ONE_SOURCE)

    def rows(self, designs: Designs) -> Array:
        for name in self.parameters.keys() ^ designs.parameters.keys():
            if name in self.parameters:
                raise FoamcgmError(f"the surrogate needs a value for the parameter '{name}'.")
            raise FoamcgmError(
                f"the surrogate has no parameter '{name}'. {suggest(name, self.parameters)}"
            )
        if self.variables and list(designs.variables) != self.variables:
            raise FoamcgmError(ONE_SOURCE)
        if self.variables:
            shape = np.column_stack(list(designs.variables.values()))
        else:
            shape = _express(self.basis, designs, self.areas)[0].reshape(designs.count, -1)
        scaled = (
            on_scale(designs.parameters[n], p.logarithmic) for n, p in self.parameters.items()
        )
        return np.column_stack([shape, *scaled])

    def parameters_outside(self, designs: Designs) -> list[str | None]:
        """For each design, which of its parameters the runs do not cover, if any."""
        reasons: list[str | None] = [None] * designs.count
        for name, limits in self.parameters.items():
            values, low, high = designs.parameters[name], limits.low, limits.high
            slack = 1e-9 * max(abs(low), abs(high))
            for number in np.flatnonzero((values < low - slack) | (values > high + slack)):
                reasons[number] = (
                    f"{name} = {values[number]:g}, and the runs cover {low:g} to {high:g}"
                )
        if self.failed.any():
            distances = cdist(self._fractions(designs), self.ended)
            nearest = np.argsort(distances, axis=1)[:, :FAILED_NEIGHBOURS]
            failed = self.failed[nearest]
            # Where there is a shape too, it may be what a run failed of.
            most = failed.all(axis=1) if self.basis else failed[:, 0] & failed[:, 1:].any(axis=1)
            for number in np.flatnonzero(most):
                reasons[number] = reasons[number] or "the runs nearest to its parameters failed"
        return reasons

    def _fractions(self, designs: Designs) -> Array:
        """Of each parameter's range: (designs, parameters)"""
        ranges = self.parameters.items()
        return np.column_stack([to_unit(known, designs.parameters[name]) for name, known in ranges])

    def outside(self, designs: Designs, family: str | None = None) -> list[str | None]:
        """For each design, why it lies outside what the runs cover, if it does."""
        reasons = self.parameters_outside(designs)
        if designs.basis and self.basis is None:
            return ["it has a shape, and the runs have none"] * designs.count
        if self.basis and family not in self.families:
            shapes, lost = _express(self.basis, designs, self.areas)
            distances, farthest = self.distances(shapes), self.distances(self.shapes).max()
            for number in np.flatnonzero(distances > REACH * farthest):
                reasons[number] = (
                    f"its shape is {distances[number]:.3g} from the mean of the runs' shapes, and "
                    f"the farthest of those is {farthest:.3g}"
                )
            for number in np.flatnonzero(lost > STRANGENESS * farthest):
                reasons[number] = "its shape bends in ways that none of the runs' shapes does"
        return reasons

    def displacement(self, row: Array) -> Array | None:
        """Of the patches (points, 3), if rows hold shapes."""
        if self.basis is None or self.variables:
            return None
        coefficients = row[: 3 * self.basis.count].reshape(-1, 3)
        return self.basis.deform(np.zeros((len(self.areas), 3)), coefficients)

    def metric(self) -> Array:
        """R (functions, functions): |R @ coefficients| is the root mean square displacement."""
        assert self.basis is not None
        return self.basis.metric(self.areas)

    def distances(self, shapes: Array) -> Array:
        return np.linalg.norm(self.metric() @ (shapes - self.shapes.mean(axis=0)), axis=(1, 2))

    def save(self, folder: Path) -> DomainRecord:
        arrays = {name: getattr(self, name) for name in ("areas", "shapes", "ended", "failed")}
        arrays |= vars(self.basis) if self.basis else {}
        save_arrays(arrays, folder / "domain.safetensors")
        return DomainRecord(
            parameters=self.parameters,
            patches=self.patches,
            families=self.families,
            variables=self.variables,
            origin=self.origin,
        )

    @classmethod
    def load(cls, folder: Path, record: DomainRecord) -> Self:
        arrays: dict[str, Any] = load_arrays(folder / "domain.safetensors")
        basis = (
            ShapeBasis(arrays.pop("moving"), arrays.pop("functions"))
            if "moving" in arrays
            else None
        )
        return cls(**vars(record), basis=basis, **arrays)


def _covered(name: str, sets: Sequence[DesignSet], solved: Sequence[Designs]) -> list[float]:
    """Values of a parameter. A sampled range counts to its end, unless that run is missing."""
    values = np.concatenate([part.parameters[name] for part in solved])
    low, high, found = values.min(), values.max(), values.tolist()
    for design_set in sets:
        if ends := (design_set.request.ranges or {}).get(name):
            asked = design_set.designs.parameters[name]
            found.append(low if asked.min() < low else ends[0])
            found.append(high if asked.max() > high else ends[1])
    return [float(value) for value in found]


def _express(basis: ShapeBasis | None, designs: Designs, areas: Array) -> tuple[Array, Array]:
    if basis is None or designs.basis is None:
        return np.zeros((designs.count, basis.count if basis else 0, 3)), np.zeros(designs.count)
    return basis.express(designs.basis, designs.coefficients, areas)
