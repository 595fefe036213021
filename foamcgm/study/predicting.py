"""`predict`: writes a surrogate's answers as OpenFOAM cases and VTK."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from foamcgm.errors import FoamcgmError
from foamcgm.foam import control
from foamcgm.foam.fields import CONSTRAINED, Condition, Field, write_field
from foamcgm.foam.mesh import Mesh, write_points
from foamcgm.foam.snapshot import flatten, patch_slices, unflatten
from foamcgm.foam.vtu import Grid
from foamcgm.numerics.arrays import Array
from foamcgm.study import snapshots, store
from foamcgm.study.cases import CaseWriter
from foamcgm.study.copying import copy_files
from foamcgm.study.designs import DesignSet
from foamcgm.study.model import Model, refuse_outside
from foamcgm.study.reference import Reference
from foamcgm.study.results import Predicted, PredictedDesign
from foamcgm.study.spreadsheet import write_table
from foamcgm.study.workspace import Workspace, files_under

DEVIATION = "_std"
VOLUME = "internal"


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
    designs = chosen.designs.take(numbers)
    scalars = model.predict(designs, fields=[], extrapolate=True)
    folder, label = workspace.folder / "predictions" / chosen.name, f"Predicting {chosen.name}"
    faults = {}
    with store.lock(workspace.folder, "predictions", chosen.name):
        folder.mkdir(parents=True, exist_ok=True)
        _drop_outdated(folder, model)
        writer = (
            None
            if outputs_only or not model.fields
            else PredictionWriter(Reference(workspace), model, chosen)
        )
        for done, number in enumerate(numbers if writer else [], 1):
            assert writer is not None
            faults[number] = writer.write(
                folder / store.design_id(number), number, values[[number]]
            )
            workspace.progress(label, done, len(numbers), "")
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
    rows = [
        PredictedDesign(
            store.design_id(number),
            {name: float(column[row]) for name, column in scalars.outputs.items()},
            {name: float(column[row]) for name, column in scalars.output_deviations.items()},
            reasons[number],
            faults.get(number),
        )
        for row, number in enumerate(numbers)
    ]
    useless = [
        name
        for kind, get in (("fields", model.field), ("outputs", model.output))
        for name in model.manifest[kind]
        if get(name).score.is_useless
    ]
    view = folder / rows[0].id / "VTK" / f"{VOLUME}.vtu" if writer else None
    return Predicted(chosen.name, model.folder.name, folder, view, rows, useless)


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
    def grids(self) -> "Grids":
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
                plain = Field(layout.kind, layout.preamble, layout.internal, _calculated(self.mesh))
                fields[name + DEVIATION] = unflatten(
                    deviation.reshape(-1, layout.internal.shape[1]), plain, self.mesh
                )
            for name, field in fields.items():
                write_field(time / name, field)
            self.grids.write(partial / "VTK", points, fields)
        return fault

    def _time(self, case: Path) -> str:
        """A steady solution goes one step in, where ParaView shows it and a solver continues."""
        settings = self.reference.workspace.control
        step, end = settings.number("deltaT"), settings.number("endTime")
        if not (settings.steady and step and end):
            return f"{self.model.manifest['times'][-1]:.12g}"
        control.override(case, {"endTime": f"{end + step:.12g}"})
        return f"{float(self.cases.start) + step:.12g}"


class Grids:
    """The VTK files of a mesh: the volume, and each patch."""

    def __init__(self, mesh: Mesh) -> None:
        self.mesh, self.volume = mesh, Grid.of_cells(mesh.cells)
        self.patches = {
            patch: Grid.of_polygons(mesh.polygons(patch), len(mesh.points))
            for patch in mesh.valued_patches
            if patch.size
        }

    def write(
        self, folder: Path, points: Array, fields: Mapping[str, Field], suffix: str = ""
    ) -> None:
        folder.mkdir(exist_ok=True)
        flat = {
            n: flatten(f, self.mesh, points) for n, f in fields.items() if f.location != "point"
        }
        on_points = {n: f.internal for n, f in fields.items() if f.location == "point"}
        on_cells = {n: f.internal for n, f in fields.items() if f.location == "vol"}
        self.volume.write(folder / f"{VOLUME}{suffix}.vtu", points, on_cells, on_points)
        slices = {location: patch_slices(self.mesh, location) for location in ("vol", "surface")}
        for patch, grid in self.patches.items():
            on_faces = {n: values[slices[fields[n].location][patch]] for n, values in flat.items()}
            stem = Path(patch.name).name + "Patch" * (patch.name == VOLUME)
            grid.write(folder / f"{stem}{suffix}.vtu", points, on_faces, on_points)


def _calculated(mesh: Mesh) -> dict[str, Condition]:
    return {
        patch.name: {
            "type": patch.kind if CONSTRAINED.fullmatch(patch.kind) else "calculated",
            "value": "uniform 0",
        }
        if patch.kind != "empty"
        else {"type": "empty"}
        for patch in mesh.patches
    }
