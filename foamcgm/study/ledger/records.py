"""The record that each finished run leaves beside its snapshot. Needs no NumPy."""

import os
from pathlib import Path

from foamcgm.errors import RunFailure
from foamcgm.study import store
from foamcgm.study.ledger.freshness import Freshness
from foamcgm.study.results import Run
from foamcgm.study.store import Manifest
from foamcgm.study.workspace import Workspace

RECORD = "run.json"
DONE = "done"


def run_folder(workspace: Workspace, name: str, number: int) -> Path:
    return workspace.folder / "runs" / name / store.design_id(number)


def snapshot_folder(workspace: Workspace, name: str, number: int) -> Path:
    return workspace.folder / "snapshots" / name / store.design_id(number)


def read_record(workspace: Workspace, name: str, number: int) -> Manifest | None:
    path = snapshot_folder(workspace, name, number) / RECORD
    return store.read_manifest(path) if path.is_file() else None


def read_records(workspace: Workspace, name: str) -> dict[int, Manifest]:
    folder = workspace.folder / "snapshots" / name
    ids = filter(str.isdecimal, store.names_in(folder))
    return {int(id_): store.read_manifest(f"{folder}/{id_}/{RECORD}") for id_ in ids}


def write_record(folder: Path, freshness: Freshness, identity: str, facts: Manifest) -> Manifest:
    inputs = {"solve_inputs": freshness.solve_inputs, "collect_inputs": freshness.collect_inputs}
    record = {"state": DONE, **facts, "set": identity, **inputs}
    store.write_manifest(folder / RECORD, record)
    return record


def failed(workspace: Workspace, failure: RunFailure) -> Manifest:
    """The log's path is relative to the case, so it holds wherever the study is read."""
    log = failure.log and os.path.relpath(failure.log, workspace.case)
    return {"state": failure.kind, "reason": failure.reason, "log": log}


def as_run(number: int, record: Manifest) -> Run:
    return Run(
        store.design_id(number),
        record["state"],
        record.get("reason", ""),
        record.get("log"),
        record.get("outputs", {}),
        record.get("drifts", {}),
        record.get("seconds", 0.0),
        record.get("residual"),
    )
