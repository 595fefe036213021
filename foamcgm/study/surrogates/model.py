"""A fitted surrogate of a study, which predicts without OpenFOAM, the case or the runs."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from foamcgm.errors import FoamcgmError, shown
from foamcgm.geometry.space import spanning
from foamcgm.numerics.arrays import Array, Index
from foamcgm.rom.encoding import Encoding
from foamcgm.rom.surrogate import Surrogate
from foamcgm.rom.unsteady.by_regime import ByRegime
from foamcgm.rom.unsteady.flow import Flow, Forecast
from foamcgm.study import store
from foamcgm.study.case.measures import Measures
from foamcgm.study.case.parameters import own_values
from foamcgm.study.case.reference import Reference
from foamcgm.study.designs.sets import Designs, DesignSet
from foamcgm.study.ledger.models import find_surrogate
from foamcgm.study.manifests import read_model_manifest
from foamcgm.study.manifests.models import (
    LAYOUT,
    OutputRecord,
    QuantityRecord,
    RegimeRecord,
    SurrogateManifest,
)
from foamcgm.study.results.surrogates import Fitted
from foamcgm.study.store.array_files import load_arrays, map_array
from foamcgm.study.surrogates import flow_files
from foamcgm.study.surrogates.domain import Domain
from foamcgm.study.surrogates.earlier_files import load_earlier, load_earlier_history
from foamcgm.study.surrogates.playback import Playback, Times, refuse_unknown, times_for
from foamcgm.study.surrogates.summary import fitted
from foamcgm.study.surrogates.surrogate_files import load_surrogate
from foamcgm.study.workspace import Workspace


@dataclass(frozen=True)
class Prediction:
    """Outputs are (designs,). Fields are (designs, values, components): cells, then patch faces.

    Of unsteady runs they are the outputs' statistics and the fields' means in time.
    """

    outputs: dict[str, Array]
    output_deviations: dict[str, Array]
    fields: dict[str, Array]
    field_deviations: dict[str, Array]


class Model:
    def __init__(self, folder: Path, manifest: SurrogateManifest) -> None:
        self.folder, self.manifest = folder, manifest
        self.assumed: dict[str, float] = {}  # parameters added since, as the case has them
        self.exact: Callable[[Designs], dict[str, Array]] = lambda designs: {}  # in a study
        self._surrogates: dict[tuple[str, str], Surrogate] = {}

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Self:
        """From a folder under foamcgmStudy/models, wherever it has been copied."""
        manifest = read_model_manifest(Path(folder))
        if not isinstance(manifest, SurrogateManifest):
            raise FoamcgmError(f"{shown(Path(folder))} is a shape generator, not a surrogate.")
        return cls(Path(folder), manifest)

    @property
    def outputs(self) -> list[str]:
        return list(self.manifest.outputs)

    @property
    def fields(self) -> list[str]:
        return list(self.manifest.fields)

    @property
    def unsteady(self) -> bool:
        return self.manifest.unsteady is not None

    @property
    def regimes(self) -> list[RegimeRecord]:
        return self.manifest.unsteady.regimes if self.manifest.unsteady else []

    @property
    def main_runs(self) -> Index:
        """All, or those of the largest regime."""
        return np.array(self.regimes[0].runs) if self.regimes else np.arange(len(self.rows))

    @cached_property
    def fitted(self) -> Fitted:
        """Its errors, as `fit` returned them."""
        return fitted(self.folder, self.manifest)

    @cached_property
    def flow(self) -> Flow:
        if self.manifest.unsteady is None:
            raise FoamcgmError(
                "this surrogate has learnt one time of each run. For more, add "
                "window { start TIME; } to the settings, and run and fit again."
            )
        load = load_surrogate if self.manifest.layout == LAYOUT else load_earlier_history
        return flow_files.load_flow(self.folder / flow_files.FOLDER, self.manifest.unsteady, load)

    @cached_property
    def domain(self) -> Domain:
        return Domain.load(self.folder, self.manifest.domain)

    @cached_property
    def encoding(self) -> Encoding:
        return Encoding(**load_arrays(self.folder / "encoding.safetensors"))

    @cached_property
    def rows(self) -> Array:
        """Of the training runs; see Domain."""
        return map_array(self.folder / "rows.npy")

    def predict(
        self,
        designs: DesignSet | Designs | None = None,
        *,
        parameters: Mapping[str, ArrayLike] | None = None,
        displacement: ArrayLike | None = None,
        fields: Sequence[str] | None = None,
        deviations: bool = True,
        extrapolate: bool = False,
    ) -> Prediction:
        """Predict a stored set, or designs given as parameter values and a displacement.

        Each value is a number or one per design. The displacement of the shaped patches' points is
        (points, 3) or (designs, points, 3), in ascending order of the mesh's point numbers.
        """
        designs = designs or self._designs(parameters or {}, displacement)
        values = self._checked_inputs(designs, parameters, displacement, extrapolate)
        for point in values if len(self.regimes) > 1 else ():
            self.flow.regime_at(point, extrapolate)
        made = Prediction({}, {}, {}, {})
        for name in self.outputs:
            made.outputs[name] = self.output(name).predict(values)[:, 0]
            if deviations:
                made.output_deviations[name] = self.output(name).standard_deviation(values)[:, 0]
        exact = self.exact(designs.designs if isinstance(designs, DesignSet) else designs)
        made.outputs.update(exact)
        if deviations:
            made.output_deviations.update({name: np.zeros(len(values)) for name in exact})
        for name in self.fields if fields is None else fields:
            surrogate = self.field(name)
            shape = len(values), -1, self.manifest.fields[name].components
            made.fields[name] = surrogate.predict(values).reshape(shape)
            if deviations:
                made.field_deviations[name] = surrogate.standard_deviation(values).reshape(shape)
        return made

    def play(
        self,
        design: Designs | None = None,
        *,
        parameters: Mapping[str, ArrayLike] | None = None,
        displacement: ArrayLike | None = None,
        times: Times = None,
        fields: Sequence[str] | None = None,
        extrapolate: bool = False,
    ) -> Playback:
        """Predict one design, given as for `predict`, in time: by default, over the runs' window.

        `times` are numbers or text such as "2:4:0.01". Name "meshDisplacement" among the `fields`
        to have the motion of the mesh; with no fields, only the outputs' histories are worked out.
        """
        values = self._checked_inputs(design, parameters, displacement, extrapolate)
        if len(values) != 1:
            raise FoamcgmError(f"play takes one design at a time, and these are {len(values)}.")
        forecast = self.flow.forecast(values[0], extrapolate)
        return self.played(forecast, times_for(forecast, times, extrapolate), fields)

    def played(
        self, forecast: Forecast, times: Array, fields: Sequence[str] | None = None
    ) -> Playback:
        """For a slider: `flow.forecast` does the regression once, and this is what remains."""
        return Playback.of(forecast, self.manifest, times, fields)

    def _checked_inputs(
        self,
        designs: DesignSet | Designs | None,
        parameters: Mapping[str, ArrayLike] | None,
        displacement: ArrayLike | None,
        extrapolate: bool,
    ) -> Array:
        family = None
        if isinstance(designs, DesignSet):
            self.domain.refuse_other_source(designs.request.origin)
            family, designs = designs.family, designs.designs
        designs = designs or self._designs(parameters or {}, displacement)
        values = self.inputs(designs)
        if not extrapolate:
            refuse_outside(self.domain.outside(designs, family), "extrapolate=True")
        return values

    def inputs(self, designs: Designs) -> Array:
        for name, value in self.assumed.items():
            if not np.allclose(designs.parameters.get(name, value), value, rtol=1e-9, atol=0):
                raise FoamcgmError(
                    f"the surrogate was fitted before '{name}' became a parameter, and knows only "
                    f"{name} = {value:g}. Run designs that vary it, and fit again."
                )
        known = {name: v for name, v in designs.parameters.items() if name not in self.assumed}
        return self.encoding(self.domain.rows(replace(designs, parameters=known))).values

    def output(self, name: str) -> Surrogate:
        refuse_unknown("output", name, self.outputs)
        return self._surrogate("outputs", name)

    def field(self, name: str) -> Surrogate:
        refuse_unknown("field", name, self.fields)
        return self._surrogate("fields", name)

    def _surrogate(self, kind: str, name: str) -> Surrogate:
        """`kind` is outputs or fields."""
        if (kind, name) not in self._surrogates:
            parts = {
                regime.name: self._load(f"{kind}.{regime.name}", getattr(regime, kind), name)
                for regime in self.regimes
                if getattr(regime, kind)
            }
            record = getattr(self.manifest, kind)[name]
            if parts:
                largest = replace(next(iter(parts.values())), score=record.score)
                unknown = float(np.ptp(record.solved)) if kind == "outputs" else 0.0
                found: Surrogate = ByRegime(
                    **vars(largest), flow=self.flow, parts=parts, unknown=unknown
                )
            else:
                found = self._load(kind, getattr(self.manifest, kind), name)
            self._surrogates[kind, name] = found
        return self._surrogates[kind, name]

    def _load(self, folder: str, known: Mapping[str, QuantityRecord], name: str) -> Surrogate:
        record, load = (
            known[name],
            load_surrogate if self.manifest.layout == LAYOUT else load_earlier,
        )
        low, high = record.bounds
        return replace(
            load(self.folder / folder / str(list(known).index(name)), record.score),
            bounds=(-np.inf if low is None else low, np.inf if high is None else high),
            noise=record.uncertainty if isinstance(record, OutputRecord) else 0.0,
        )

    def _designs(
        self, parameters: Mapping[str, ArrayLike], displacement: ArrayLike | None
    ) -> Designs:
        columns = {
            name: np.atleast_1d(np.asarray(v, dtype=float)) for name, v in parameters.items()
        }
        points = len(self.domain.areas)
        moves = np.zeros((points, 3)) if displacement is None else np.asarray(displacement, float)
        if moves.shape[-2:] != (points, 3) or moves.ndim > 3:
            raise FoamcgmError(
                f"the displacement is {moves.shape}; the patches have {points} points."
            )
        moves = moves if moves.ndim == 3 else moves[None]
        counts = {len(array) for array in (moves, *columns.values())} - {1}
        if len(counts) > 1 or not all(np.isfinite(a).all() for a in (moves, *columns.values())):
            raise FoamcgmError(
                "the values must be finite, and one for all designs or one for each."
            )
        count = counts.pop() if counts else 1
        columns = {name: np.broadcast_to(column, count) for name, column in columns.items()}
        if not moves.any():
            return Designs(count, columns)
        basis, shapes = spanning(moves)
        return Designs(count, columns, basis, np.broadcast_to(shapes, (count, *shapes.shape[1:])))


def open_model(workspace: Workspace, name: str | None, use_stale: bool | None) -> Model:
    """A study's surrogate: by default, the one fitted last."""
    model = Model.load(find_surrogate(workspace, name, use_stale))
    later = workspace.settings.parameters.keys() - model.manifest.domain.parameters.keys()
    if later:
        model.assumed = {key: value for key, value in own_values(workspace).items() if key in later}
    if workspace.settings.exact:
        measures, own = Measures(Reference(workspace)), own_values(workspace)
        usual = {name: np.array([value]) for name, value in own.items()}
        model.exact = lambda designs: measures.of(
            designs.basis, designs.coefficients, usual | designs.parameters, designs.count
        )
    return model


def refuse_outside(reasons: Sequence[str | None], way_out: str) -> None:
    outside = [(number, reason) for number, reason in enumerate(reasons) if reason]
    if outside:
        raise FoamcgmError(
            f"{len(outside)} of {len(reasons)} designs lie outside the training runs. For "
            f"{store.design_id(outside[0][0])}, {outside[0][1]}. Run designs there and fit again, "
            f"or pass {way_out}."
        )
