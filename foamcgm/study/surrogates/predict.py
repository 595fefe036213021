"""`predict`: writes a surrogate's answers as OpenFOAM cases and VTK."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from foamcgm.errors import FoamcgmError, blaming
from foamcgm.foam import control
from foamcgm.foam.fields import Field, write_field
from foamcgm.foam.grids import DEVIATION, VOLUME, Grids, deviation_field
from foamcgm.foam.mesh import write_points
from foamcgm.foam.snapshot import unflatten
from foamcgm.numerics.arrays import Array
from foamcgm.rom.flow import Forecast
from foamcgm.study import store
from foamcgm.study.case.reference import Reference
from foamcgm.study.designs.sets import DesignSet
from foamcgm.study.results import Predicted, PredictedDesign
from foamcgm.study.runs import snapshots
from foamcgm.study.runs.cases import CaseWriter
from foamcgm.study.store.copying import copy_files
from foamcgm.study.store.spreadsheet import write_table
from foamcgm.study.surrogates.fit import quantities
from foamcgm.study.surrogates.model import Model, refuse_outside
from foamcgm.study.surrogates.playback import Times, times_for
from foamcgm.study.surrogates.series import SeriesWriter, write_histories
from foamcgm.study.workspace import Workspace, files_under


def predict(
    workspace: Workspace,
    model: Model,
    chosen: DesignSet,
    only: list[str],
    extrapolate: bool,
    outputs_only: bool,
    times: str | Sequence[float] | None = None,
) -> Predicted:
    numbers = chosen.numbers(only)
    values = model.inputs(chosen.designs)
    reasons = model.domain.outside(chosen.designs, chosen.family)
    if not extrapolate:
        refuse_outside(
            [r if n in set(numbers) else None for n, r in enumerate(reasons)], "--extrapolate"
        )
    if times is not None or model.unsteady:
        # Nothing is written until every design is known to be predictable at these times.
        for number in numbers:
            _forecast(model, number, values[number], times, extrapolate)
    designs = chosen.designs.take(numbers)
    scalars = model.predict(designs, fields=[], extrapolate=True)
    folder, label = workspace.folder / "predictions" / chosen.name, f"Predicting {chosen.name}"
    rows = [
        PredictedDesign(
            store.design_id(number),
            {name: float(column[row]) for name, column in scalars.outputs.items()},
            {name: float(column[row]) for name, column in scalars.output_deviations.items()},
            reasons[number],
            None,
        )
        for row, number in enumerate(numbers)
    ]
    with store.lock(workspace.folder, "predictions", chosen.name):
        folder.mkdir(parents=True, exist_ok=True)
        _drop_outdated(folder, model)
        writer = (
            None
            if outputs_only or not model.fields
            else PredictionWriter(Reference(workspace), model, chosen)
        )
        for row, number in enumerate(numbers if writer else []):
            assert writer is not None
            case = folder / rows[row].id
            if model.unsteady:
                forecast, at = _forecast(model, number, values[number], times, extrapolate)
                fault = writer.write_series(case, number, forecast, at)
                rows[row] = _in_time(rows[row], model, forecast, at)
            else:
                fault = writer.write(case, number, values[[number]])
            rows[row] = replace(rows[row], mesh_fault=fault)
            workspace.progress(label, row + 1, len(numbers), "")
        deviations = {
            name + DEVIATION: column for name, column in scalars.output_deviations.items()
        }
        with store.new_file(folder / "outputs.csv") as partial:
            write_table(
                partial,
                map(store.design_id, numbers),
                designs.parameters | scalars.outputs | deviations,
            )
        made = {
            "model": model.folder.name,
            "identity": model.manifest["identity"],
            "count": len(numbers),
        }
        store.write_manifest(folder / "predictions.json", made)
    useless = [one.name for one in quantities(model.manifest) if one.useless]
    kind = "pvd" if model.unsteady else "vtu"
    view = folder / rows[0].id / "VTK" / f"{VOLUME}.{kind}" if writer else None
    return Predicted(chosen.name, model.folder.name, folder, view, rows, useless)


def _forecast(
    model: Model, number: int, point: Array, given: Times, extrapolate: bool
) -> tuple[Forecast, Array]:
    flow = model.flow
    with blaming(f"design {store.design_id(number)}"):
        forecast = flow.forecast(point, extrapolate)
    times = times_for(forecast, given)
    for name in forecast.trajectories:
        forecast.refuse_unknown(name, times)
    return forecast, times


def _in_time(
    design: PredictedDesign, model: Model, forecast: Forecast, times: Array
) -> PredictedDesign:
    sizes = {name: forecast.regime.courses[name].fluctuation for name in model.fields}
    errors = {name: forecast.error(name, times) / size for name, size in sizes.items() if size > 0}
    return replace(design, times=times.tolist(), period=forecast.period, errors=errors)


def _drop_outdated(folder: Path, model: Model) -> None:
    """Cases of an earlier surrogate must not pass for this one's."""
    manifest = folder / "predictions.json"
    if (
        manifest.is_file()
        and store.read_manifest(manifest)["identity"] != model.manifest["identity"]
    ):
        for case in filter(Path.is_dir, folder.iterdir()):
            _refuse_if_used(case)
            store.remove(case)


def _refuse_if_used(case: Path) -> None:
    if any(case.glob("log.*")) or any(case.glob("postProcessing")):
        raise FoamcgmError(
            f"a solver has run in {case}. Move or delete it before predicting again."
        )


class PredictionWriter:
    def __init__(self, reference: Reference, model: Model, chosen: DesignSet) -> None:
        self.reference, self.model, self.mesh = reference, model, reference.mesh
        self.cases = CaseWriter(reference, chosen)
        self.names = [name for name in model.fields if name != snapshots.DISPLACEMENT]

    @cached_property
    def layouts(self) -> dict[str, Field]:
        return {
            n: snapshots.read_layout(self.model.folder / "fields", n, self.mesh) for n in self.names
        }

    @cached_property
    def grids(self) -> Grids:
        return Grids(self.mesh)

    def fields(self, number: int, inputs: Array) -> dict[str, Field]:
        """The design's predicted fields, with its own boundary conditions."""
        solved_at = self.model.manifest["layout_parameters"]
        fields = {}
        for name, layout in self.layouts.items():
            values = self.model.field(name).predict(inputs).reshape(-1, layout.internal.shape[1])
            fields[name] = self.cases.with_own_conditions(
                unflatten(values, layout, self.mesh), name, solved_at, number
            )
        return fields

    def write(self, case: Path, number: int, inputs: Array) -> str | None:
        """Returns what is wrong with the morphed mesh, if anything."""
        _refuse_if_used(case)
        points = self.cases.points(number)
        fault = self.cases.gate.judge(points).fault if self.cases.gate else None
        with store.new_folder(case) as partial:
            self.cases.write(partial, number, points)
            time = partial / self._time(partial)
            start = partial / self.cases.start
            copy_files({file: start / file for file in files_under(start, ".")}, time)
            time.mkdir(exist_ok=True)
            if snapshots.DISPLACEMENT in self.model.fields:
                points = points + self.model.field(snapshots.DISPLACEMENT).predict(inputs).reshape(
                    -1, 3
                )
                write_points(time / "polyMesh", points)
            fields = self.fields(number, inputs)
            for name, layout in self.layouts.items():
                deviation = self.model.field(name).standard_deviation(inputs)
                fields[name + DEVIATION] = deviation_field(deviation, layout, self.mesh)
            for name, field in fields.items():
                write_field(time / name, field)
            self.grids.write(partial / "VTK", points, fields)
        return fault

    def write_series(self, case: Path, number: int, forecast: Forecast, times: Array) -> str | None:
        """A time folder for each time. Returns what is wrong with the mesh, if anything."""
        _refuse_if_used(case)
        if times[0] <= float(self.cases.start):
            raise FoamcgmError(
                f"time {times[0]:g} is not after the start, {self.cases.start}, whose folder holds "
                "the initial fields. Ask for later times."
            )
        points = self.cases.points(number)
        fault = self.cases.gate.judge(points).fault if self.cases.gate else None
        solved_at = self.model.manifest["layout_parameters"]
        layouts = {
            name: self.cases.with_own_conditions(layout, name, solved_at, number)
            for name, layout in self.layouts.items()
        }
        with store.new_folder(case) as partial:
            self.cases.write(partial, number, points)
            series = SeriesWriter(self.model, forecast, self.grids, layouts, points)
            moving_fault = series.write(partial, times)
            write_histories(partial / "histories.csv", self.model.played(forecast, times, []))
        return fault or moving_fault

    def _time(self, case: Path) -> str:
        """A steady solution goes one step in, where ParaView shows it and a solver continues."""
        settings = self.reference.workspace.control
        step, end = settings.number("deltaT"), settings.number("endTime")
        if not (settings.steady and step and end):
            return f"{self.model.manifest['times'][-1]:.12g}"
        control.override(case, {"endTime": f"{end + step:.12g}"})
        return f"{float(self.cases.start) + step:.12g}"
