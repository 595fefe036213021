"""The one state of the case that all runs of a command are cloned from."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from foamcgm.foam.inputs.case_files import CaseFiles
from foamcgm.study import store
from foamcgm.study.ledger.current import CurrentCase
from foamcgm.study.ledger.layout import variables_of
from foamcgm.study.manifests import as_stored, read_manifest, write_manifest
from foamcgm.study.manifests.case import FROZEN, FrozenManifest, Proof
from foamcgm.study.store.blobs import FILES, keep_file, keep_text
from foamcgm.study.workspace import Workspace


@dataclass(frozen=True)
class Frozen:
    key: str
    manifest: FrozenManifest
    files: CaseFiles  # without the mesh's points and faces

    @classmethod
    def load(cls, workspace: Workspace, key: str) -> Self:
        path = workspace.folder / FROZEN / f"{store.checked_name(key, 'frozen case')}.json"
        manifest = read_manifest(path, FrozenManifest, "Delete that file.")
        return cls(key, manifest, _files(workspace, manifest.files))

    @classmethod
    def save(cls, current: CurrentCase, kept: dict[str, str], proof: Proof) -> Self:
        variables = variables_of(current.case, current.commands)
        manifest = FrozenManifest(
            files=kept,
            twins=current.twins,
            start=current.start,
            steps=current.steps,
            solver=current.solver,
            environment={name: os.environ[name] for name in variables if name in os.environ},
            proof=proof,
        )
        key = store.digest(json.dumps(as_stored(manifest), sort_keys=True))
        if not (current.frozen_folder / f"{key}.json").is_file():
            write_manifest(current.frozen_folder / f"{key}.json", manifest)
        return cls(key, manifest, _files(current.workspace, kept))


def freeze_files(current: CurrentCase) -> tuple[dict[str, str], CaseFiles]:
    """Keeps the case's files as they are now. Returns their kept names, and the case in them."""
    files, folder = current.files, current.frozen_folder
    kept = {
        name: keep_text(folder, files.texts[name])
        if name in files.texts
        else keep_file(folder, files.paths[name])
        for name in files
    }
    return kept, _files(current.workspace, kept)


def _files(workspace: Workspace, kept: Mapping[str, str]) -> CaseFiles:
    folder = workspace.folder / FROZEN
    paths = {name: folder / FILES / Path(blob).name for name, blob in kept.items()}
    return CaseFiles(folder / "case", paths)
