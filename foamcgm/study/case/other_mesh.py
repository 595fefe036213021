"""The case on a second mesh, which a set keeps in its own folder."""

import re
from contextlib import suppress
from pathlib import Path

from foamcgm.errors import FoamcgmError
from foamcgm.foam import control
from foamcgm.foam.carrying import onto_other
from foamcgm.foam.dictionary import NUMBER, Dictionary
from foamcgm.foam.fields import Field, Values, field_among, write_field
from foamcgm.foam.inputs.case_files import CaseFiles
from foamcgm.foam.inputs.trees import copy_files
from foamcgm.foam.layout import MESH
from foamcgm.foam.reading import TRUE
from foamcgm.study import store
from foamcgm.study.case.meshing import mesh_files
from foamcgm.study.case.reference import Reference
from foamcgm.study.settings.outputs import Output

OWN_MESH = "mesh"  # in the set's folder
SPARE_POINTS = "unmorphed/points"  # beside a morphed mesh, for steps that need them


class OtherMesh(Reference):
    def __init__(self, first: Reference, folder: Path) -> None:
        """`folder` holds the mesh, under constant."""
        super().__init__(first.workspace)
        self.first, self.folder = first, folder

    def adapt(self, files: CaseFiles, case: Path) -> None:
        """`case` has the files, which are those of the study's own mesh, and gets this one."""
        store.remove(case / MESH)
        copy_files(mesh_files(self.folder), case)
        if (self.folder / SPARE_POINTS).is_file():
            copy_files({SPARE_POINTS: self.folder / SPARE_POINTS}, case)
        fields = {}
        for name in field_names(files, self.current.start):
            with suppress(FoamcgmError):  # it is no field, or one that OpenFOAM works out
                field = field_among(files, name, self.first.mesh)
                if field.location == "surface" or _has_lists(field):
                    fields[name.removesuffix(".gz")] = field
                    (case / name).unlink()
        for name, field in onto_other(self.first.mesh, self.mesh, fields).items():
            write_field(case / name, field)
        if self.mesh.cells.count > 1.2 * self.first.mesh.cells.count:
            control.override(case, _halved_step(control.Control.of(case), self._averaged()))

    def _averaged(self) -> set[str]:
        """The function objects whose rows are counted."""
        outputs = self.workspace.settings.outputs.values()
        return {o.function for o in outputs if isinstance(o, Output) and o.average > 1}


def field_names(files: CaseFiles, start: str) -> list[str]:
    """Of the files that may be fields: the initial ones, and those in constant."""
    return list(filter(re.compile(rf"(constant|{re.escape(start)})/[^/]+").fullmatch, files))


def _has_lists(field: Field) -> bool:
    """A uniform value is one row that is repeated without a copy."""
    entries = (entry for condition in field.conditions.values() for entry in condition.values())
    arrays = [field.internal, *(entry.array for entry in entries if isinstance(entry, Values))]
    return any(array.strides[0] for array in arrays if len(array) > 1)


def _halved_step(own: control.Control, averaged: set[str]) -> dict[str, object]:
    """Keeps the Courant number of a transient run down, and its written times as they are."""
    step = own.number("deltaT")
    if own.steady or step is None or own.entries.text("adjustTimeStep") in TRUE:
        return {}
    functions = own.entries.section("functions") or Dictionary()
    inner = " ".join(
        f"{name} {{ writeControl timeStep; writeInterval {interval}; }}"
        for name in sorted(averaged)
        if (entries := functions.section(name)) and (interval := _doubled_interval(entries))
    )
    changes = {
        "deltaT": repr(step / 2),
        "writeInterval": _doubled_interval(own.entries),
        "functions": inner and f"{{ {inner} }}",
    }
    return {key: value for key, value in changes.items() if value}


def _doubled_interval(entries: Dictionary) -> int | None:
    interval = entries.text("writeInterval", "1") if "writeControl" in entries else "1"
    by_steps = entries.text("writeControl", "timeStep") == "timeStep"
    return round(2 * float(interval)) if by_steps and NUMBER.fullmatch(interval) else None
