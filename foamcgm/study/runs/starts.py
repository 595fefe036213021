"""The fields that a run starts from, where they are not the case's own."""

from pathlib import Path
from typing import Protocol

from foamcgm.foam.fields import read_field, write_field
from foamcgm.study.case import parameters
from foamcgm.study.designs.sets import BASELINE
from foamcgm.study.ledger import records
from foamcgm.study.runs import snapshots
from foamcgm.study.runs.cases import CaseWriter
from foamcgm.study.workspace import Workspace


class Start(Protocol):
    def write(self, writer: CaseWriter, number: int, folder: Path) -> None:
        """Write a design's starting fields over those in its first time folder."""
        ...


class WarmStart:
    """From the solution of the case as it is."""

    def __init__(self, workspace: Workspace, solution: Path | None = None) -> None:
        self._workspace = workspace
        self._solution = (
            solution or records.snapshot_folder(workspace, BASELINE, 0) / snapshots.START
        )

    def write(self, writer: CaseWriter, number: int, folder: Path) -> None:
        solved_at = parameters.own_values(self._workspace)
        fields = {
            path.name: writer.to_start_from(
                read_field(path, writer.reference.mesh), folder / path.name, solved_at
            )
            for path in self._solution.iterdir()
        }
        for name, field in fields.items():  # after all are read: one may include another
            write_field(folder / name, field)
