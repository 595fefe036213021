"""Judges the mesh and the runs of formats 1 and 2, whose fingerprints are of files' bytes."""

import re
from collections.abc import Iterable
from pathlib import Path

from foamcgm.foam.inputs.trees import files_under
from foamcgm.foam.layout import MESH
from foamcgm.study import store
from foamcgm.study.ledger import own_mesh
from foamcgm.study.ledger.current import STEPS, CurrentCase
from foamcgm.study.ledger.layout import plain_layout
from foamcgm.study.manifests.case import UPGRADE_FILE, Upgrade
from foamcgm.study.store.fingerprints import Fingerprint, changed

# What those formats left out of a run's fingerprint.
GEOMETRY = re.compile(r"/(polyMesh|faMesh|triSurface|geometry|extendedFeatureEdgeMesh)[^/]*/")
MESHING_DICTIONARY = re.compile(r"Mesh\w*Dict|meshQuality|topoSet|createPatch|Baffles|Feature")
SETTINGS_KEYS = ("steps/solve", "steps/warm", "morph/radius", "run/start")


def is_earlier(solve_inputs: Fingerprint) -> bool:
    return STEPS not in solve_inputs


def mesh_changes(current: CurrentCase) -> list[str]:
    reference, workspace = current.reference, current.workspace
    assert reference is not None
    stamps = own_mesh.stamps(current.case)
    is_untouched = not stamps or (reference.stamps and reference.stamps.items() <= stamps.items())
    if not (is_untouched or own_mesh.case_has_reference_mesh(workspace)):
        return [MESH]
    now = workspace.settings_inputs("steps/mesh") | _digests(current.case, reference.files)
    return [] if reference.copied else changed(reference.inputs, now)


def solve_inputs(current: CurrentCase) -> Fingerprint:
    """As those formats would describe the case now."""
    workspace, case = current.workspace, current.case
    carried = current.reference.carried if current.reference else []
    files = [
        own
        for name, own in plain_layout(case).items()
        if name not in carried and not GEOMETRY.search(name) and not MESHING_DICTIONARY.search(name)
    ]
    steps = " ".join(workspace.settings_inputs("steps/solve", "steps/warm").values())
    for top in re.findall(r"\./([\w.+-]+)", steps) + (workspace.given_steps("copy") or []):
        files += (file for file in files_under(case, top) if not MESHING_DICTIONARY.search(file))
    return workspace.settings_inputs(*SETTINGS_KEYS) | _digests(case, files)


def solve_changes(current: CurrentCase, then: Fingerprint) -> list[str]:
    upgrade = current.stored(UPGRADE_FILE, Upgrade)
    if upgrade and then == upgrade.before:
        return current.solve_changes(upgrade.after)
    return changed(then, solve_inputs(current))


def touched(current: CurrentCase, identity: str) -> list[str]:
    upgrade = current.stored(UPGRADE_FILE, Upgrade)
    return upgrade.touched.get(identity, []) if upgrade else []


def _digests(case: Path, files: Iterable[str]) -> Fingerprint:
    return {file: store.file_digest(case / file) for file in files if (case / file).is_file()}
