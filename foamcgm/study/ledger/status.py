"""`status`: what exists, what failed, and what is stale. Needs no NumPy."""

from collections import Counter

from foamcgm.study import store
from foamcgm.study.ledger import records
from foamcgm.study.ledger.freshness import Freshness
from foamcgm.study.ledger.jobs import in_the_queue
from foamcgm.study.ledger.models import changes_of
from foamcgm.study.ledger.records import DONE
from foamcgm.study.results import ModelStatus, SetStatus, Status
from foamcgm.study.store import Manifest
from foamcgm.study.workspace import Workspace, listed


def status(workspace: Workspace) -> Status:
    freshness, folder = Freshness(workspace), workspace.folder
    workspace.dictionary  # noqa: B018 (a case without settings is told to run init)
    models = {
        name: store.read_manifest(folder / "models" / name / "model.json")
        for name in store.names_in(folder / "models")
    }
    sets = [_set_status(freshness, name, models) for name in store.names_in(folder / "designs")]
    return Status(
        workspace.case,
        freshness.reference["cells"] if freshness.reference else None,
        freshness.reference_changes(),
        sets,
        [
            ModelStatus(name, model["kind"], model["summary"], changes_of(freshness, model))
            for name, model in models.items()
        ],
    )


def staleness(found: Status) -> list[str]:
    """A sentence for each stale part, with the keys and files whose change made it so."""
    parts = {"the mesh": found.mesh_changes}
    for one in found.sets:
        parts[f"the designs of {one.name}"] = one.design_changes
        parts[f"the runs of {one.name}"] = one.run_changes
        parts[f"the predictions of {one.name}"] = one.prediction_changes
    parts |= {f"the model {model.name}": model.changes for model in found.models}
    return [f"Stale: {what}, as {listed(why)} changed." for what, why in parts.items() if why]


def _set_status(freshness: Freshness, name: str, models: dict[str, Manifest]) -> SetStatus:
    workspace = freshness.workspace
    manifest = store.read_manifest(workspace.folder / "designs" / name / "set.json")
    found = records.read_records(workspace, name)
    states: Counter[str] = Counter()
    failures, run_changes = [], set()
    for number, record in found.items():
        if record["state"] != DONE:
            failures.append(records.as_run(number, record))
            states["failed"] += 1
        else:
            changes = freshness.run_changes(record)
            run_changes.update(changes)
            states["stale" if changes else DONE] += 1
    begun = filter(str.isdecimal, store.names_in(workspace.folder / "runs" / name))
    here = {int(id_) for id_ in begun if int(id_) not in found and is_running(workspace, name, id_)}
    running = len(here | (in_the_queue(workspace, name) - found.keys()))
    predictions = workspace.folder / "predictions" / name
    predicted, outdated = 0, []
    if (predictions / "predictions.json").is_file():
        made = store.read_manifest(predictions / "predictions.json")
        predicted, model = made["count"], models.get(made["model"])
        current = model is not None and model["identity"] == made["identity"]
        outdated = (
            freshness.model_changes(model) if model and current else [f"model {made['model']}"]
        )
    return SetStatus(
        name=name,
        designs=manifest["count"],
        done=states[DONE],
        failed=states["failed"],
        stale=states["stale"],
        running=running,
        pending=manifest["count"] - len(found) - running,
        predicted=predicted,
        design_changes=freshness.set_changes(manifest),
        run_changes=sorted(run_changes),
        prediction_changes=outdated,
        failures=failures,
    )


def is_running(workspace: Workspace, name: str, id_: str) -> bool:
    from filelock import Timeout

    try:
        with store.lock(workspace.folder, "runs", name, id_).acquire(timeout=0):
            return False
    except Timeout:
        return True
