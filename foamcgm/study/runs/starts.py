"""The fields that a run starts from, where they are not the case's own."""

from pathlib import Path
from typing import Protocol

from foamcgm.foam.carrying import onto_morph, onto_other
from foamcgm.foam.fields import FRACTION, Field, read_field, write_field
from foamcgm.study.case import parameters
from foamcgm.study.case.reference import Reference
from foamcgm.study.case.survey import surfaces_of_fields
from foamcgm.study.runs.cases import CaseWriter


class Start(Protocol):
    def write(self, writer: CaseWriter, number: int, folder: Path) -> None:
        """Write a design's starting fields over those in its first time folder."""
        ...


class WarmStart:
    """From the solution of the case as it is."""

    def __init__(self, solved_on: Reference, solution: Path) -> None:
        """`solution` is the folder of its fields."""
        self._solved_on, self._solution = solved_on, solution

    def write(self, writer: CaseWriter, number: int, folder: Path) -> None:
        source, target = self._solved_on.mesh, writer.reference.mesh
        solved = {path.name: read_field(path, source) for path in self._solution.iterdir()}
        if source.topology != target.topology:
            solved = onto_other(source, target, solved)
        elif staying := {name: f for name, f in solved.items() if self._keeps_its_place(name, f)}:
            solved |= onto_morph(self._solved_on.remap, source, writer.points(number), staying)
        solved_at = parameters.own_values(writer.workspace)
        fields = {
            name: writer.to_start_from(field, folder / name, solved_at)
            for name, field in solved.items()
        }
        for name, field in fields.items():  # after all are read: one may include another
            write_field(folder / name, field)

    def _keeps_its_place(self, name: str, field: Field) -> bool:
        """A free surface does. A boundary layer is better off moving with the wall."""
        is_a_phase = FRACTION.fullmatch(name) or name in surfaces_of_fields(self._solved_on)
        is_released = self._solved_on.workspace.settings.releases(name)
        return bool(field.kind == "volScalarField" and is_a_phase and not is_released)
