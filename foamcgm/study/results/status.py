"""What `status` and `clean` return."""

from dataclasses import dataclass
from pathlib import Path

from foamcgm.errors import listed
from foamcgm.report.blocks import Blocks, Table, Text
from foamcgm.study.results import Result, Run
from foamcgm.study.results.runs import failure_table

COUNTS = ("designs", "done", "running", "pending", "failed", "stale", "predicted")


@dataclass(frozen=True)
class SetStatus:
    name: str
    designs: int
    done: int
    failed: int
    stale: int
    running: int
    pending: int
    predicted: int
    design_changes: list[str]  # the keys and files whose change made each stale
    run_changes: list[str]
    prediction_changes: list[str]
    failures: list[Run]


@dataclass(frozen=True)
class ModelStatus:
    name: str
    kind: str
    summary: str
    changes: list[str]


@dataclass(frozen=True)
class Status(Result):
    case: Path
    cells: int | None
    mesh_changes: list[str]
    sets: list[SetStatus]
    models: list[ModelStatus]

    def blocks(self) -> Blocks:
        yield Text(f"The mesh has {self.cells:,} cells." if self.cells else "There is no mesh yet.")
        rows = [[tally.name, *(getattr(tally, key) for key in COUNTS)] for tally in self.sets]
        yield Table("Sets", ["set", *COUNTS], rows) if rows else Text("There are no designs yet.")
        for model in self.models:
            yield Text(f"Model {model.name}: {model.summary}")
        yield from map(Text, staleness(self))
        if failed := [
            failure_table(tally.name, tally.failures) for tally in self.sets if tally.failures
        ]:
            yield Text("Failed:")
            yield from failed


@dataclass(frozen=True)
class Cleaned(Result):
    folders: int
    bytes: int

    def blocks(self) -> Blocks:
        yield Text(f"Removed {self.folders} folders, {self.bytes / 1e6:,.1f} MB.")


def staleness(found: Status) -> list[str]:
    """A sentence for each stale part, with the keys and files whose change made it so."""
    parts = {"the mesh": found.mesh_changes}
    for tally in found.sets:
        parts[f"the designs of {tally.name}"] = tally.design_changes
        parts[f"the runs of {tally.name}"] = tally.run_changes
        parts[f"the predictions of {tally.name}"] = tally.prediction_changes
    parts |= {f"the model {model.name}": model.changes for model in found.models}
    return [f"Stale: {what}, as {listed(why)} changed." for what, why in parts.items() if why]
