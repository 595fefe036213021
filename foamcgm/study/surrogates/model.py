"""A fitted surrogate of a study, which predicts without OpenFOAM, the case or the runs."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from foamcgm import plugins
from foamcgm.errors import FoamcgmError, shown, suggest
from foamcgm.geometry.space import spanning
from foamcgm.numerics.arrays import Array
from foamcgm.rom.encoding import Encoding
from foamcgm.rom.flow import Flow, Forecast
from foamcgm.rom.regressor import arrays_of
from foamcgm.rom.surrogate import Score, Surrogate
from foamcgm.study import store
from foamcgm.study.designs.sets import Designs, DesignSet
from foamcgm.study.store import Manifest
from foamcgm.study.store.array_files import load_arrays, map_array, save_arrays
from foamcgm.study.surrogates import flow_files
from foamcgm.study.surrogates.domain import Domain
from foamcgm.study.surrogates.playback import Playback, Times, times_for

KIND = "surrogate"
ARRAYS = ("mean", "modes", "deviation", "singular_values", "validated")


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
    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self.folder, self.manifest = folder, manifest
        self._surrogates: dict[tuple[str, str], Surrogate] = {}

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Self:
        """From a folder under foamcgmStudy/models, wherever it has been copied."""
        manifest = store.read_manifest(Path(folder, "model.json"))
        if manifest["kind"] != KIND:
            raise FoamcgmError(f"{shown(Path(folder))} is a shape generator, not a surrogate.")
        return cls(Path(folder), manifest)

    @property
    def outputs(self) -> list[str]:
        return list(self.manifest["outputs"])

    @property
    def fields(self) -> list[str]:
        return list(self.manifest["fields"])

    @property
    def unsteady(self) -> bool:
        return "unsteady" in self.manifest

    @cached_property
    def flow(self) -> Flow:
        if not self.unsteady:
            raise FoamcgmError(
                "this surrogate has learnt one time of each run. For more, add "
                "window { start TIME; } to the settings, and run and fit again."
            )
        return flow_files.load_flow(self.folder / flow_files.FOLDER, self.manifest["unsteady"])

    @cached_property
    def domain(self) -> Domain:
        return Domain.load(self.folder, self.manifest["domain"])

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
        values = self._checked_inputs(designs, parameters, displacement, extrapolate)
        results: list[dict[str, Array]] = [{}, {}, {}, {}]
        for name in self.outputs:
            results[0][name] = self.output(name).predict(values)[:, 0]
            if deviations:
                results[1][name] = self.output(name).standard_deviation(values)[:, 0]
        if self.unsteady and len(self.manifest["unsteady"]["regimes"]) > 1:
            self._keep_to_regimes(values, extrapolate, *results[:2])
        for name in self.fields if fields is None else fields:
            surrogate = self.field(name)
            shape = len(values), -1, self.manifest["fields"][name]["components"]
            results[2][name] = surrogate.predict(values).reshape(shape)
            if deviations:
                results[3][name] = surrogate.standard_deviation(values).reshape(shape)
        return Prediction(*results)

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
        return self.played(forecast, times_for(forecast, times), fields)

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
        family = designs.family if isinstance(designs, DesignSet) else None
        designs = designs.designs if isinstance(designs, DesignSet) else designs
        designs = designs or self._designs(parameters or {}, displacement)
        values = self.inputs(designs)
        if not extrapolate:
            refuse_outside(self.domain.outside(designs, family), "extrapolate=True")
        return values

    def _keep_to_regimes(
        self,
        values: Array,
        extrapolate: bool,
        outputs: dict[str, Array],
        deviations: dict[str, Array],
    ) -> None:
        """An output jumps from one regime to the next, so a design takes it from its own."""
        for row, point in enumerate(values):
            regime = self.flow.regime_at(point, extrapolate).name
            for name in self.outputs:
                surrogate = self._surrogate(f"outputs.{regime}", name)
                outputs[name][row] = surrogate.predict(point[None]).item()
                if deviations:
                    deviations[name][row] = surrogate.standard_deviation(point[None]).item()

    def inputs(self, designs: Designs) -> Array:
        return self.encoding(self.domain.rows(designs)).values

    def output(self, name: str) -> Surrogate:
        return self._surrogate("outputs", name)

    def field(self, name: str) -> Surrogate:
        return self._surrogate("fields", name)

    def _surrogate(self, kind: str, name: str) -> Surrogate:
        known = self.manifest[kind]
        if name not in known:
            raise FoamcgmError(f"the surrogate has no {kind[:-1]} '{name}'. {suggest(name, known)}")
        if (kind, name) not in self._surrogates:
            folder = self.folder / kind / str(list(known).index(name))
            self._surrogates[kind, name] = load_surrogate(folder, known[name])
        return self._surrogates[kind, name]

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


def refuse_outside(reasons: Sequence[str | None], way_out: str) -> None:
    outside = [(number, reason) for number, reason in enumerate(reasons) if reason]
    if outside:
        raise FoamcgmError(
            f"{len(outside)} of {len(reasons)} designs lie outside the training runs. For "
            f"{store.design_id(outside[0][0])}, {outside[0][1]}. Run designs there and fit again, "
            f"or pass {way_out}."
        )


def save_surrogate(folder: Path, surrogate: Surrogate) -> Manifest:
    folder.mkdir(parents=True, exist_ok=True)
    for name in ARRAYS:
        if not (folder / f"{name}.npy").exists():  # a field's modes are made there
            np.save(folder / f"{name}.npy", getattr(surrogate, name))
    if surrogate.regressor:
        save_arrays(arrays_of(surrogate.regressor), folder / "regressor.safetensors")
    bounds = [bound if np.isfinite(bound) else None for bound in surrogate.bounds]
    return {"score": asdict(surrogate.score), "bounds": bounds}


def load_surrogate(folder: Path, manifest: Manifest) -> Surrogate:
    arrays = {name: map_array(folder / f"{name}.npy") for name in ARRAYS}
    score, (low, high) = Score(**manifest["score"]), manifest["bounds"]
    regressor = None
    if score.rank:
        regressor = plugins.load("regressor", score.method)(
            **load_arrays(folder / "regressor.safetensors")
        )
    bounds = -np.inf if low is None else low, np.inf if high is None else high
    return Surrogate(**arrays, regressor=regressor, score=score, bounds=bounds)
