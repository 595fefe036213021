"""Marks as stale the runs of format 3 and before whose morph took a landmark or a field along."""

from dataclasses import replace
from pathlib import Path

from foamcgm.errors import listed
from foamcgm.study import store
from foamcgm.study.case.reference import Reference
from foamcgm.study.case.shapes import Shapes
from foamcgm.study.case.survey import ensure_survey
from foamcgm.study.designs.sets import DesignSet
from foamcgm.study.ledger import models, records
from foamcgm.study.ledger.current import current_case
from foamcgm.study.ledger.earlier import EARLIER
from foamcgm.study.ledger.inputs import SETTING
from foamcgm.study.manifests import read_manifest, write_manifest
from foamcgm.study.manifests.case import REFERENCE_FILE
from foamcgm.study.manifests.models import MODEL_FILE, SurrogateManifest
from foamcgm.study.manifests.runs import RunMarker, RunRecord
from foamcgm.study.manifests.sets import IMPORTED
from foamcgm.study.store.fingerprints import Fingerprint


def mark_displacing_runs(reference: Reference) -> None:
    """The mark is an input that the case does not have, so all else treats it as an edit."""
    workspace, manifest, marks = reference.workspace, reference.current.reference, {}
    assert manifest is not None
    for name in store.folders_in(workspace.folder / "designs"):
        design_set = DesignSet.load(workspace, name)
        basis = design_set.designs.basis
        if basis is None or design_set.request.origin == IMPORTED:
            continue
        ensure_survey(reference)
        if moved := Shapes(reference, design_set.patches).kept_in_place(basis):
            marks[name] = {f"{SETTING}the morph of {listed(moved)}": "moved it"}
            _mark_runs(workspace.folder, name, marks[name])
    for name in models.surrogate_names(workspace.folder):
        path = models.model_folder(workspace.folder, name) / MODEL_FILE
        model = read_manifest(path, SurrogateManifest)
        if mark := {key: text for own in model.sets for key, text in marks.get(own, {}).items()}:
            marked = [replace(r, solve_inputs=r.solve_inputs | mark) for r in model.records]
            write_manifest(path, replace(model, records=marked))
    write_manifest(reference.folder / REFERENCE_FILE, replace(manifest, surveyed=True))
    current_case.cache_clear()


def _mark_runs(study: Path, name: str, mark: Fingerprint) -> None:
    for root in (study, study / EARLIER):
        for path in root.glob(f"snapshots/{name}/*/{records.RECORD}"):
            record = read_manifest(path, RunRecord)
            write_manifest(path, replace(record, solve_inputs=record.solve_inputs | mark))
        for path in root.glob(f"runs/{name}/*/.foamcgm*.json"):
            marker = read_manifest(path, RunMarker)
            write_manifest(path, replace(marker, solve_inputs=marker.solve_inputs | mark))
