"""The record that each finished run leaves beside its snapshot. Needs no NumPy."""

import math
import os
import re
import statistics
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from foamcgm.errors import RunFailure, Unsettled
from foamcgm.study import store
from foamcgm.study.ledger.freshness import Freshness
from foamcgm.study.manifests import read_manifest, write_manifest
from foamcgm.study.manifests.runs import RunMarker, RunRecord, Solution
from foamcgm.study.results import Run
from foamcgm.study.results.runs import DONE
from foamcgm.study.workspace import Workspace

RESULTS = (
    "snapshots",
    "runs",
    "gradients",
    "predictions",
    "jobs",
    "earlier/snapshots",
    "earlier/runs",
)  # of sets
RECORD = "run.json"
MARKER = ".foamcgm.json"  # in a run's folder, while no step of ours is at work there
BEGUN = ".foamcgm-begun.json"  # the same, while our steps are at work


def run_folder(workspace: Workspace, name: str, number: int) -> Path:
    return workspace.folder / "runs" / name / store.design_id(number)


def snapshot_folder(workspace: Workspace, name: str, number: int) -> Path:
    return workspace.folder / "snapshots" / name / store.design_id(number)


def read_record(workspace: Workspace, name: str, number: int) -> RunRecord | None:
    path = snapshot_folder(workspace, name, number) / RECORD
    return read_manifest(path, RunRecord) if path.is_file() else None


def read_records(workspace: Workspace, name: str) -> dict[int, RunRecord]:
    folder = workspace.folder / "snapshots" / name
    ids = filter(str.isdecimal, store.folders_in(folder))
    return {int(id_): read_manifest(f"{folder}/{id_}/{RECORD}", RunRecord) for id_ in ids}


def as_asked(record: RunRecord, workspace: Workspace) -> RunRecord:
    """Without the outputs and fields that the settings have dropped since."""
    settings = workspace.settings

    def kept(values: Mapping[str, float]) -> dict[str, float]:
        return {name: value for name, value in values.items() if name in settings.outputs}

    return replace(
        record,
        outputs=kept(record.outputs),
        uncertainties=kept(record.uncertainties),
        drifting=[name for name in record.drifting if name in settings.outputs],
        fields=[name for name in record.fields if name in (settings.fields or record.fields)],
    )


def usual_size(freshness: Freshness, output: str) -> float:
    """The median over the study's fresh runs, or zero."""
    workspace = freshness.workspace
    sizes = [
        abs(record.outputs[output])
        for name in store.folders_in(workspace.folder / "snapshots")
        for record in read_records(workspace, name).values()
        if output in record.outputs and not freshness.run_changes(record)
    ]
    return statistics.median(sizes or [0])


def sets_with_results(workspace: Workspace, name: str) -> set[str]:
    """The identities of the sets whose runs lie under this name."""
    markers = (workspace.folder / "runs" / name).glob(f"*/{MARKER}")
    found = [
        *read_records(workspace, name).values(),
        *(read_manifest(m, RunMarker) for m in markers),
    ]
    return {one.set for one in found}


def write_record(
    folder: Path, freshness: Freshness, marker: RunMarker, outcome: Solution | RunFailure
) -> RunRecord:
    known: dict[str, Any] = vars(marker) | {"collect_inputs": freshness.collect_inputs}
    if isinstance(outcome, Solution):
        record = RunRecord(state=DONE, **known, **vars(outcome))
    else:
        # Relative to the case, so that it holds wherever the study is read.
        log = outcome.log and os.path.relpath(outcome.log, freshness.workspace.case)
        known["unsettled"] = isinstance(outcome, Unsettled)
        record = RunRecord(state=outcome.kind, reason=outcome.reason, log=log, **known)
    write_manifest(folder / RECORD, record)
    return record


def as_run(number: int, record: RunRecord) -> Run:
    return Run(
        store.design_id(number),
        record.state,
        record.reason,
        record.log,
        record.outputs,
        record.drifts,
        record.seconds or 0.0,
        record.residual,
        record.uncertainties,
        record.extensions,
        record.cancelled,
    )


def is_whole(snapshot: Path, record: RunRecord) -> bool:
    """Whether each array is there, and as long as its header says."""
    for name in record.fields:
        try:
            with (snapshot / f"{name}.npy").open("rb") as stream:
                header = stream.readline(4096)
                size = stream.seek(0, os.SEEK_END)
        except FileNotFoundError:
            return False
        shape = re.findall(rb"\d+", header.rpartition(b"(")[2])
        if size != len(header) + 8 * math.prod(map(int, shape)):
            return False
    return True
