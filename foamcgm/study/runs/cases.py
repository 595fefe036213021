"""Writes the ordinary OpenFOAM case of a design, for a run or a prediction."""

import re
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from foamcgm.errors import FoamcgmError
from foamcgm.foam import control
from foamcgm.foam.expansion import read_text
from foamcgm.foam.fields import Condition, Field, Values, conditions_in, entries_in, values_of
from foamcgm.foam.files import open_data
from foamcgm.foam.layout import MESH, existing
from foamcgm.foam.mesh import write_points
from foamcgm.geometry.morph import Morph
from foamcgm.geometry.quality import QualityGate
from foamcgm.numerics.arrays import Array
from foamcgm.study.case import parameters
from foamcgm.study.case.reference import Reference
from foamcgm.study.case.shapes import Shapes
from foamcgm.study.designs.sets import DesignSet
from foamcgm.study.store.trees import copy_files

MOST_HANDWRITTEN = 1 << 18  # bytes; a larger field file is a solver's, and includes nothing

# Exact, quick to read, and sure to start from the fields that are there.
OVERRIDES = {
    "startFrom": "latestTime",
    "stopAt": "endTime",
    "writeFormat": "binary",
    "writePrecision": 12,
}


class CaseWriter:
    def __init__(self, reference: Reference, design_set: DesignSet) -> None:
        self.reference, self.design_set, self.workspace = reference, design_set, reference.workspace
        self.start = reference.freshness.start_name
        self._refuse_parameters_without_effect()

    @cached_property
    def shapes(self) -> Shapes:
        return Shapes(self.reference, self.design_set.patches)

    @cached_property
    def morph(self) -> Morph | None:
        basis = self.design_set.designs.basis
        return self.shapes.morph(basis) if basis else None

    @cached_property
    def gate(self) -> QualityGate | None:
        return self.shapes.gate(self.morph) if self.morph else None

    def points(self, number: int) -> Array:
        points = self.reference.mesh.points
        if self.morph is None:
            return points
        return self.morph.apply(points, self.design_set.designs.coefficients[number])

    def write(self, folder: Path, number: int, points: Array) -> None:
        files = self.reference.freshness.case_files
        copy_files({f: s for f, s in files.items() if not f.startswith(f"{MESH}/points")}, folder)
        write_points(folder / MESH, points)
        self._apply(folder, self.design_set.designs.values(number))
        own, start = control.Control.of(folder), float(self.start)
        # A window takes the times as the case writes them, and needs them all kept.
        keep = self.workspace.settings.window and own.writes_often(start)
        writing = {"purgeWrite": 0} if keep else own.writing_at_end(start)
        control.override(folder, {**OVERRIDES, **writing})
        (folder / "case.foam").touch()

    def with_own_conditions(
        self, field: Field, name: str, solved_at: Mapping[str, float], number: int
    ) -> Field:
        """A field from a run with other parameter values, given this design's boundary values."""
        values = self.design_set.designs.values(number)
        if not self._parameters_reach_fields:
            return field
        theirs, ours = self._conditions(name, solved_at), self._conditions(name, values)
        conditions = {patch: dict(condition) for patch, condition in field.conditions.items()}
        sizes = {patch.name: patch.size for patch in self.reference.mesh.valued_patches}
        for patch in ours.keys() & sizes.keys():
            for key, text in ours[patch].items():
                if not isinstance(text, str):
                    continue
                if key != "value" and text != theirs[patch].get(key):
                    conditions[patch][key] = text
                # Elsewhere than on fixedValue, a value is the solver's result, not an input.
                elif key == "value" and ours[patch]["type"] == "fixedValue" and "#" not in text:
                    array = values_of(
                        text, [], field.value_kind, sizes[patch], f"{name} on {patch}"
                    )
                    conditions[patch][key] = Values(field.value_kind, array)
        return replace(field, conditions=conditions)

    @cached_property
    def _parameters_reach_fields(self) -> bool:
        """Directly, or through a file that an initial field includes."""
        files = [p.file for p in self.workspace.settings.parameters.values()]
        initial = (
            read_text(source)
            for file, source in self.reference.freshness.case_files.items()
            if file.startswith(f"{self.start}/") and source.stat().st_size < MOST_HANDWRITTEN
        )
        included = "".join(line for text in initial for line in re.findall(r"#\w*nclude.*", text))
        return any(file.startswith("0/") or Path(file).name in included for file in files)

    def _conditions(self, name: str, values: Mapping[str, float]) -> dict[str, Condition]:
        """The boundary conditions in the initial file of a field, at these parameter values."""
        files = self.reference.freshness.case_files
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            wanted = {file: source for file, source in files.items() if "/polyMesh/" not in file}
            copy_files(wanted, folder)
            self._apply(folder, values)
            path = existing(folder / self.start / name)
            if path is None:
                return {}
            return conditions_in(*entries_in(open_data(path)), self.reference.mesh.patches)

    def _apply(self, folder: Path, values: Mapping[str, float]) -> None:
        parameters.apply(folder, self.start, self.workspace.settings.parameters, values)

    def _refuse_parameters_without_effect(self) -> None:
        """Meshing utilities write fields with their macros expanded."""
        manifest = self.reference.freshness.reference
        assert manifest is not None
        rewritten = [file for file in manifest.files if file.startswith(("0/", "0.or"))]
        for name, parameter in self.workspace.settings.parameters.items():
            own = parameter.file in manifest.carried
            if rewritten and parameter.file.startswith("0/") and not own:
                raise FoamcgmError(
                    f"{parameter.place}: meshing rewrites {rewritten[0]} with its macros expanded, "
                    f"so '{name}' would not reach it. Name the entry in the field's own file."
                )
