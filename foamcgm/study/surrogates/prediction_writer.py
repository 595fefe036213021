"""Writes a predicted design as an OpenFOAM case, with VTK."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from foamcgm.errors import FoamcgmError
from foamcgm.foam import control
from foamcgm.foam.expansion import HEADER, without_header
from foamcgm.foam.fields import Field, write_field
from foamcgm.foam.grids import DEVIATION, Grids, deviation_field
from foamcgm.foam.inputs.trees import copy_files, files_under
from foamcgm.foam.mesh import write_points
from foamcgm.foam.snapshot import unflatten
from foamcgm.numerics.arrays import Array
from foamcgm.rom.unsteady.flow import Forecast
from foamcgm.study import store
from foamcgm.study.case.reference import Reference
from foamcgm.study.designs.sets import DesignSet
from foamcgm.study.results.unsteady import DISPLACEMENT
from foamcgm.study.runs import conditions, snapshots
from foamcgm.study.runs.cases import CaseWriter
from foamcgm.study.surrogates.model import Model
from foamcgm.study.surrogates.series import SeriesWriter, write_histories


class PredictionWriter:
    def __init__(self, reference: Reference, model: Model, design_set: DesignSet) -> None:
        self.reference, self.model, self.mesh = reference, model, reference.mesh
        self.cases = CaseWriter(reference, design_set)
        self._evaluated: dict[str, str] = {}
        self.names = [name for name in model.fields if name != DISPLACEMENT]

    @cached_property
    def layouts(self) -> dict[str, Field]:
        return {
            n: snapshots.read_layout(self.model.folder / "fields", n, self.mesh) for n in self.names
        }

    @cached_property
    def grids(self) -> Grids:
        return Grids(self.mesh)

    def predicted(self, inputs: Array) -> dict[str, Field]:
        """With the boundary conditions of the surrogate's first run."""
        fields = {}
        for name, layout in self.layouts.items():
            values = self.model.field(name).predict(inputs).reshape(-1, layout.internal.shape[1])
            fields[name] = unflatten(values, layout, self.mesh)
        return fields

    def _with_own_conditions(self, fields: Mapping[str, Field], number: int) -> dict[str, Field]:
        solved_at = self.model.manifest.layout_parameters
        return {
            name: self.cases.to_show(field, name, solved_at, number)
            for name, field in fields.items()
        }

    def write(self, case: Path, number: int, inputs: Array) -> str | None:
        """Returns what is wrong with the morphed mesh, if anything."""
        refuse_if_used(case)
        points = self.cases.points(number)
        fault = self.cases.gate.judge(points).fault if self.cases.gate else None
        with store.new_folder(case) as partial:
            self.cases.write(partial, number, points)
            self._spell_out(partial / self.cases.start)
            time = partial / self._time(partial)
            start = partial / self.cases.start
            copy_files({file: start / file for file in files_under(start, ".")}, time)
            time.mkdir(exist_ok=True)
            if DISPLACEMENT in self.model.fields:
                points = points + self.model.field(DISPLACEMENT).predict(inputs).reshape(-1, 3)
                write_points(time / "polyMesh", points)
            fields = self._with_own_conditions(self.predicted(inputs), number)
            for name, layout in self.layouts.items():
                deviation = self.model.field(name).standard_deviation(inputs)
                fields[name + DEVIATION] = deviation_field(deviation, layout, self.mesh)
            for name, field in fields.items():
                write_field(time / name, field)
            self.grids.write(partial / "VTK", points, fields)
        return fault

    def write_series(self, case: Path, number: int, forecast: Forecast, times: Array) -> str | None:
        """A time folder for each time. Returns what is wrong with the mesh, if anything."""
        refuse_if_used(case)
        if times[0] <= float(self.cases.start):
            raise FoamcgmError(
                f"time {times[0]:g} is not after the start, {self.cases.start}, whose folder holds "
                "the initial fields. Ask for later times."
            )
        points = self.cases.points(number)
        fault = self.cases.gate.judge(points).fault if self.cases.gate else None
        layouts = self._with_own_conditions(self.layouts, number)
        with store.new_folder(case) as partial:
            self.cases.write(partial, number, points)
            self._spell_out(partial / self.cases.start)
            series = SeriesWriter(self.model, forecast, self.grids, layouts, points)
            moving_fault = series.write(partial, times)
            write_histories(partial / "histories.csv", self.model.played(forecast, times, []))
        return fault or moving_fault

    def _spell_out(self, initial: Path) -> None:
        """ParaView's reader knows neither #eval nor <constant> in an include."""
        files = conditions.on_disk(initial)
        texts = {}
        for name in filter(files.is_text, files):
            header = HEADER.match(files.text(name))
            text = files.inlined(files.paths[name], files.survey(name)[1])
            if header and "#eval" in text:
                if text not in self._evaluated:
                    plain = control.evaluated(files.paths[name])
                    self._evaluated[text] = (
                        f"{header[0]}\n{without_header(plain)}" if plain else text
                    )
                text = self._evaluated[text]
            texts[name] = text
        files.with_texts(texts).write_texts(initial.parent)

    def _time(self, case: Path) -> str:
        """A steady solution goes one step in, where ParaView shows it and a solver continues."""
        settings = self.reference.workspace.control
        step, end = settings.number("deltaT"), settings.number("endTime")
        if not (settings.steady and step and end):
            return f"{self.model.manifest.times[-1]:.12g}"
        control.override(case, {"endTime": f"{end + step:.12g}"})
        return f"{float(self.cases.start) + step:.12g}"


def refuse_if_used(case: Path) -> None:
    if any(case.glob("log.*")) or any(case.glob("postProcessing")):
        raise FoamcgmError(
            f"a solver has run in {case}. Move or delete it before predicting again."
        )
