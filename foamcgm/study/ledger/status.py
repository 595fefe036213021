"""`status`: what exists, what failed, and what is stale. Needs no NumPy."""

from collections import Counter
from collections.abc import Mapping

from foamcgm.study import store
from foamcgm.study.ledger import records
from foamcgm.study.ledger.freshness import Freshness
from foamcgm.study.ledger.jobs import in_the_queue
from foamcgm.study.manifests import read_manifest, read_model_manifest, read_set_manifest
from foamcgm.study.manifests.models import ModelManifest
from foamcgm.study.manifests.sets import (
    PREDICTIONS_FILE,
    SET_FILE,
    PredictionsManifest,
)
from foamcgm.study.results.runs import DONE
from foamcgm.study.results.status import ModelStatus, SetStatus, Status
from foamcgm.study.workspace import Workspace


def status(workspace: Workspace) -> Status:
    freshness, folder = Freshness(workspace), workspace.folder
    workspace.dictionary  # noqa: B018 (a case without settings is told to run init)
    models = {
        name: read_model_manifest(folder / "models" / name)
        for name in store.folders_in(folder / "models")
    }
    sets = [_set_status(freshness, name, models) for name in store.folders_in(folder / "designs")]
    reference = freshness.current.reference
    return Status(
        workspace.case,
        reference.cells if reference else None,
        freshness.reference_changes,
        sets,
        [
            ModelStatus(name, model.kind, model.summary, freshness.model_changes(model))
            for name, model in models.items()
        ],
    )


def _set_status(freshness: Freshness, name: str, models: Mapping[str, ModelManifest]) -> SetStatus:
    workspace = freshness.workspace
    manifest = read_set_manifest(workspace.folder / "designs" / name / SET_FILE)
    found = records.read_records(workspace, name)
    states: Counter[str] = Counter()
    failures, run_changes = [], set()
    for number, record in found.items():
        if not record.done:
            failures.append(records.as_run(number, record))
            states["failed"] += 1
        else:
            changes = freshness.run_changes(record)
            run_changes.update(changes)
            states["stale" if changes else DONE] += 1
    begun = filter(str.isdecimal, store.folders_in(workspace.folder / "runs" / name))
    here = {int(id_) for id_ in begun if int(id_) not in found and is_running(workspace, name, id_)}
    running = len(here | (in_the_queue(workspace, name) - found.keys()))
    predictions = workspace.folder / "predictions" / name
    predicted, outdated = 0, []
    if (predictions / PREDICTIONS_FILE).is_file():
        made = read_manifest(predictions / PREDICTIONS_FILE, PredictionsManifest)
        predicted, model = made.count, models.get(made.model)
        current = model is not None and model.identity == made.identity
        outdated = freshness.model_changes(model) if model and current else [f"model {made.model}"]
    return SetStatus(
        name=name,
        designs=manifest.count,
        done=states[DONE],
        failed=states["failed"],
        stale=states["stale"],
        running=running,
        pending=manifest.count - len(found) - running,
        predicted=predicted,
        design_changes=freshness.set_changes(manifest.inputs),
        run_changes=sorted(run_changes),
        prediction_changes=outdated,
        failures=failures,
    )


def is_running(workspace: Workspace, name: str, id_: str) -> bool:
    return store.is_locked(workspace.folder / "locks/runs" / name / f"{id_}.lock")
