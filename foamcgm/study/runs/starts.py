"""The fields that a run starts from, where they are not the case's own."""

from pathlib import Path
from typing import Protocol

from foamcgm.foam.fields import read_field, write_field
from foamcgm.study.case.reference import Reference
from foamcgm.study.designs.sets import BASELINE, DesignSet
from foamcgm.study.ledger import records
from foamcgm.study.runs import snapshots
from foamcgm.study.runs.cases import CaseWriter


class Start(Protocol):
    def write(self, number: int, folder: Path) -> None:
        """Write a design's starting fields into its first time folder."""
        ...


class WarmStart:
    """From the solution of the case as it is."""

    def __init__(self, reference: Reference, design_set: DesignSet) -> None:
        self._reference, self._writer = reference, CaseWriter(reference, design_set)

    def write(self, number: int, folder: Path) -> None:
        workspace = self._reference.workspace
        solution = records.snapshot_folder(workspace, BASELINE, 0) / snapshots.START
        solved_at = DesignSet.load(workspace, BASELINE).designs.values(0)
        for path in solution.iterdir():
            solved = read_field(path, self._reference.mesh)
            own = self._writer.with_own_conditions(solved, path.name, solved_at, number)
            write_field(folder / path.name, own)
