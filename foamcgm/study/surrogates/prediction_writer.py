"""Writes a predicted design as an OpenFOAM case, with VTK."""

from functools import cached_property
from pathlib import Path

import numpy as np

from foamcgm.errors import FoamcgmError
from foamcgm.foam import control
from foamcgm.foam.expansion import HEADER, without_header
from foamcgm.foam.fields import Field, write_field
from foamcgm.foam.grids import DEVIATION, Grids, deviation_field
from foamcgm.foam.inputs.trees import copy_files, files_under
from foamcgm.foam.mesh import write_points
from foamcgm.foam.snapshot import unflatten
from foamcgm.foam.vtu import write_series
from foamcgm.geometry.quality import QualityGate
from foamcgm.numerics.arrays import Array
from foamcgm.study import store
from foamcgm.study.case.reference import Reference
from foamcgm.study.designs.sets import DesignSet
from foamcgm.study.results.unsteady import DISPLACEMENT
from foamcgm.study.runs import conditions, snapshots
from foamcgm.study.runs.cases import CaseWriter
from foamcgm.study.surrogates.model import Model
from foamcgm.study.surrogates.moments import Moment, Moments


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

    def write(self, case: Path, number: int, moments: Moments) -> str | None:
        """A time folder for each moment. Returns what is wrong with the mesh, if anything."""
        refuse_if_used(case)
        if moments.times is not None and moments.times[0] <= float(self.cases.start):
            raise FoamcgmError(
                f"time {moments.times[0]:g} is not after the start, {self.cases.start}, whose "
                "folder holds the initial fields. Ask for later times."
            )
        at_rest = self.cases.points(number)
        quality = self.cases.quality(number)
        fault = quality.fault if quality else None
        with store.new_folder(case) as partial:
            self.cases.write(partial, number, at_rest)
            self._spell_out(partial / self.cases.start)
            folders, farthest, reach = self._folders(partial, moments.times), None, 0.0
            for (folder, suffix), moment in zip(folders.items(), moments, strict=True):
                points = at_rest if moment.displacement is None else at_rest + moment.displacement
                self._write_moment(folder, suffix, number, moment, points)
                if (size := float(np.linalg.norm(points - at_rest))) > reach:
                    farthest, reach = (points, folder.name), size
            if moments.times is not None:
                for stem in self.grids.stems:
                    names = (f"{stem}{suffix}.vtu" for suffix in folders.values())
                    files = dict(zip(moments.times.tolist(), names, strict=True))
                    write_series(partial / "VTK" / f"{stem}.pvd", files)
                moments.write_histories(partial / "histories.csv")
        return fault or (farthest and self._inversion(at_rest, *farthest))

    def _folders(self, case: Path, times: Array | None) -> dict[Path, str]:
        """With the suffixes of their VTK files. From a lone one, a solver can restart."""
        if times is not None:
            return {case / f"{time:.12g}": f"_{index:05d}" for index, time in enumerate(times)}
        start, folder = case / self.cases.start, case / self._time(case)
        copy_files({file: start / file for file in files_under(start, ".")}, folder)
        return {folder: ""}

    def _write_moment(
        self, folder: Path, suffix: str, number: int, moment: Moment, points: Array
    ) -> None:
        folder.mkdir(exist_ok=True)
        if moment.displacement is not None:
            write_points(folder / "polyMesh", points)
        fields, solved_at = {}, self.model.manifest.layout_parameters
        for name, layout in self.layouts.items():
            field = unflatten(
                moment.fields[name].reshape(-1, layout.internal.shape[1]), layout, self.mesh
            )
            fields[name] = self.cases.to_show(field, name, solved_at, number)
            fields[name + DEVIATION] = deviation_field(moment.deviations[name], layout, self.mesh)
        for name, field in fields.items():
            write_field(folder / name, field)
        self.grids.write(folder.parent / "VTK", points, fields, suffix)

    def _inversion(self, at_rest: Array, points: Array, time: str) -> str | None:
        """Solvers put up with much in a moving mesh, so only inverted cells count."""
        quality = QualityGate(at_rest, self.mesh.cells, np.arange(len(points))).judge(points)
        return f"at time {time}, {quality.fault}" if quality.inverted else None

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
