"""Writes the ordinary OpenFOAM case of a design, for a run or a prediction."""

import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from foamcgm.errors import RunFailure
from foamcgm.foam import control
from foamcgm.foam.averaging import averaging
from foamcgm.foam.carrying import onto_morph
from foamcgm.foam.fields import Field, field_among, read_field, write_field
from foamcgm.foam.inputs.case_files import CaseFiles
from foamcgm.foam.inputs.trees import copy_files
from foamcgm.foam.landmarks import has_strayed
from foamcgm.foam.layout import MESH, existing
from foamcgm.foam.mesh import write_points
from foamcgm.geometry.mesh_quality import MeshQuality
from foamcgm.numerics.arrays import Array
from foamcgm.study.case import parameters
from foamcgm.study.case.built_in import in_control_dict
from foamcgm.study.case.frozen import Frozen
from foamcgm.study.case.morphing import Morpher, morpher_of
from foamcgm.study.case.other_mesh import SPARE_POINTS
from foamcgm.study.case.reference import Reference
from foamcgm.study.case.shapes import Shapes
from foamcgm.study.case.survey import filling_steps, placed_fields, surfaces_of_fields
from foamcgm.study.designs.sets import DesignSet
from foamcgm.study.ledger.current import STEPS, with_values
from foamcgm.study.ledger.inputs import Reads
from foamcgm.study.manifests.runs import RunMarker
from foamcgm.study.runs import conditions

# Exact, and quick to read.
OVERRIDES = {"writeFormat": "binary"}
FEWEST_DIGITS = 12
FROM_LATEST = {"startFrom": "latestTime"}
EXECUTING = "executeControl timeStep; executeInterval 1;"
EVERY_STEP = f"{EXECUTING} writeControl timeStep; writeInterval 1;"


class CaseWriter:
    def __init__(
        self, reference: Reference, design_set: DesignSet, frozen: Frozen | None = None
    ) -> None:
        """Without a frozen case, from the case as it is now."""
        self.reference, self.design_set, self.workspace = reference, design_set, reference.workspace
        self._frozen = frozen
        self.start = frozen.manifest.start if frozen else reference.current.start

    @cached_property
    def shapes(self) -> Shapes:
        return Shapes(self.reference, self.design_set.patches)

    @cached_property
    def morpher(self) -> Morpher | None:
        basis = self.design_set.designs.basis
        return morpher_of(self.shapes, basis) if basis else None

    @cached_property
    def unmorphed_steps(self) -> set[int]:
        is_needed = self.design_set.designs.basis and filling_steps(self.reference)
        return self.shapes.unmorphed_steps() if is_needed else set()

    def points(self, number: int) -> Array:
        if self.morpher is None:
            return self.reference.mesh.points
        return self.morpher(self.design_set.designs.coefficients[number]).points

    def quality(self, number: int) -> MeshQuality | None:
        """None if the mesh is not morphed."""
        if self.morpher is None:
            return None
        return self.morpher(self.design_set.designs.coefficients[number]).quality

    def files_at(self, values: Mapping[str, float]) -> CaseFiles:
        current, frozen = self.reference.current, self._frozen
        files, twins = (
            (frozen.files, frozen.manifest.twins) if frozen else (current.files, current.twins)
        )
        numbers = parameters.numbers_of(self.workspace, values)
        return with_values(files, numbers, self.start, twins)

    def write(self, folder: Path, number: int, points: Array) -> None:
        """A case that is ready for its solver."""
        self.write_inputs(folder, number, points)
        self.steer(folder)

    def write_inputs(self, folder: Path, number: int, points: Array) -> None:
        """As the first step finds them."""
        files = self.files_at(self.design_set.varied_values(number))
        files.write(folder)
        write_carried(self.carried(files, points), folder)
        self._write_mesh(folder, files, points)
        (folder / "case.foam").touch()

    def _write_mesh(self, folder: Path, files: CaseFiles, points: Array) -> None:
        core = self.reference.core
        # OpenFOAM and NumPy may differ in a point's last bit, which a solver can amplify.
        if points is self.reference.mesh.points:
            return copy_files(core, folder)
        copy_files({name: path for name, path in core.items() if "/points" not in name}, folder)
        write_points(folder / MESH, points)
        if self.unmorphed_steps:
            write_points((folder / SPARE_POINTS).parent, self.reference.mesh.points)

    def check_filling(self, case: Path) -> None:
        """A step that also solves fills on the morphed mesh, where its box may miss cells."""
        if not (self.design_set.designs.basis and surfaces_of_fields(self.reference)):
            return
        mesh = self.reference.mesh
        for landmark in self.shapes.filled_while_solving:
            path = existing(case / self.start / landmark.name)
            if path and has_strayed(landmark, mesh, read_field(path, mesh).internal):
                raise RunFailure(
                    "rejected",
                    f"on the morphed mesh, {landmark} is in another place. Make what fills that "
                    "field a step of its own, before the one that solves.",
                )

    def carried(self, files: CaseFiles, points: Array) -> dict[str, Field]:
        """The fields among the files that need other values to keep their place in space."""
        mesh = self.reference.mesh
        if points is mesh.points:
            return {}
        stored = {name: files.stored_as(name) for name in placed_fields(self.reference)}
        fields = {name: field_among(files, own, mesh) for name, own in stored.items() if own}
        return onto_morph(self.reference.remap, mesh, points, fields) if fields else {}

    def steer(self, folder: Path) -> None:
        """Makes the solver write what is collected. Earlier steps run as the case has them."""
        own, start = control.Control.of(folder), float(self.start)
        # A window takes the times as the case writes them, and needs them all kept.
        keep = self.workspace.settings.window and own.writes_often(start)
        entries = OVERRIDES | ({"purgeWrite": 0} if keep else own.writing_at_end(start))
        entries["writePrecision"] = max(round(own.number("writePrecision") or 0), FEWEST_DIGITS)
        proof = self._frozen and self._frozen.manifest.proof
        if not proof or len(proof.solving) < 2:  # else the case says where each stage starts
            entries |= FROM_LATEST
        control.override(
            folder, entries | for_functions(proof.every_step if proof else [], EVERY_STEP)
        )
        if proof and proof.executed:
            control.override(folder, for_functions(proof.executed, EXECUTING))
        files = self._frozen.files if self._frozen else self.reference.current.files
        if functions := in_control_dict(self.reference, files):
            control.override(folder, functions)
        end = own.number("endTime")
        if proof and proof.averaged and end and not self.workspace.settings.window:
            control.override(folder, averaging(proof.averaged, start, end))

    def to_show(
        self, field: Field, name: str, solved_at: Mapping[str, float], number: int
    ) -> Field:
        """A field from a run with other parameter values, given this design's boundary values."""
        values = self.design_set.designs.values(number)
        if not values:
            return field
        theirs, ours = self.conditions(name, solved_at), self.conditions(name, values)
        return conditions.to_show(field, theirs, ours, self.reference.mesh)

    def to_start_from(self, field: Field, path: Path, solved_at: Mapping[str, float]) -> Field:
        """Such a field, given the boundary conditions of the initial field at `path`."""
        name, mesh = f"{path.parent.name}/{path.name}", self.reference.mesh
        ours = conditions.conditions_of(conditions.on_disk(path.parent), name, mesh)
        return conditions.to_start_from(field, self.conditions(path.name, solved_at), ours)

    def conditions(self, name: str, values: Mapping[str, float]) -> conditions.Conditions:
        """In the initial file of a field, at these parameter values."""
        known = {
            key: value for key, value in values.items() if key in self.workspace.settings.parameters
        }
        return conditions.conditions_of(
            self.files_at(known), f"{self.start}/{name}", self.reference.mesh
        )


def write_carried(fields: Mapping[str, Field], case: Path) -> None:
    for name, field in fields.items():
        write_field(case / name, field)
        if field.value_kind == "vector" and (flux := existing((case / name).with_name("phi"))):
            flux.unlink()  # it belongs to the old faces, and a solver works it out


def for_functions(functions: Sequence[str], keys: str) -> dict[str, object]:
    """Entries of controlDict that give these function objects those keys."""
    entries = " ".join(f"{name} {{ {keys} }}" for name in functions)
    return {"functions": f"{{ {entries} }}"} if functions else {}


def marker_of(reference: Reference, design_set: DesignSet, frozen: Frozen) -> RunMarker:
    """What the set's runs are made from."""
    varied = parameters.formulas_of(reference.workspace.settings.parameters, design_set.varied)
    reads = Reads.of(frozen.manifest.proof.inputs)
    inputs = reference.current.solve_inputs(reads, varied, frozen.files)
    steps = {STEPS: json.dumps(frozen.manifest.steps)}
    variables = {
        key: digest for key, digest in frozen.manifest.proof.inputs.items() if key.startswith("$")
    }
    return RunMarker(
        set=design_set.identity, solve_inputs=inputs | steps | variables, frozen=frozen.key
    )
