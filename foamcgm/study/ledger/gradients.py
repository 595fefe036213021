"""Where a run's adjoint solves are kept. Needs no NumPy."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path

from foamcgm.study import store
from foamcgm.study.ledger.freshness import Freshness
from foamcgm.study.ledger.records import MARKER, read_records, run_folder
from foamcgm.study.manifests import read_manifest
from foamcgm.study.manifests.runs import GradientRecord, RunRecord
from foamcgm.study.workspace import Workspace

GRADIENTS, RECORD, DERIVATIVES = "gradients", "gradient.json", "derivatives.npy"
CLEANED = "the adjoint needs the solved case, which the study does not have"


def gradient_folder(
    freshness: Freshness, design: str, record: RunRecord, output: str, damped: bool
) -> Path:
    """Apart from the snapshot of SET/ID, which is replaced when the run is continued."""
    workspace = freshness.workspace
    asked = {k: v for k, v in freshness.collect_inputs.items() if k.split("/")[1:2] == [output]}
    made_from = asked | record.solve_inputs | workspace.settings_inputs("shape/patches")
    key = store.digest(repr((record.set, sorted(made_from.items()), output, damped)))
    return workspace.folder / GRADIENTS / design / key


def has_solved_case(workspace: Workspace, name: str, number: int) -> bool:
    """Which an adjoint is made from."""
    return (run_folder(workspace, name, number) / MARKER).is_file()


def read_gradient(folder: Path) -> GradientRecord | None:
    path = folder / RECORD
    return read_manifest(path, GradientRecord) if path.is_file() else None


def attempts(
    freshness: Freshness, design: str, record: RunRecord, output: str
) -> dict[Path, GradientRecord]:
    """The exact one first."""
    folders = (gradient_folder(freshness, design, record, output, d) for d in (False, True))
    return {folder: found for folder in folders if (found := read_gradient(folder))}


def gradients_of(
    freshness: Freshness, name: str, ids: Sequence[str], outputs: Sequence[str]
) -> dict[str, dict[str, str]]:
    """By output, and by finished run of the set: why it has no gradient, or nothing if it has."""
    known = read_records(freshness.workspace, name)
    found: dict[str, dict[str, str]] = {output: {} for output in outputs}
    for output, id_ in product(outputs, ids):
        tried = attempts(freshness, f"{name}/{id_}", known[int(id_)], output).values()
        reasons = [attempt.reason for attempt in tried] or [CLEANED]
        found[output][id_] = reasons[-1] if all(reasons) else ""
    return found
