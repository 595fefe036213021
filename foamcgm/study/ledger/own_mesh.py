"""Whether the case's own mesh is still the study's, or a morph of it."""

from pathlib import Path

from foamcgm.foam.layout import MESH, existing
from foamcgm.study import store
from foamcgm.study.manifests import read_manifest
from foamcgm.study.manifests.case import MORPH_FILE, MorphManifest
from foamcgm.study.workspace import Workspace

MORPHED = "morphed"  # the folder that keeps the case's own points while `morph` has replaced them


def case_has_reference_mesh(workspace: Workspace) -> bool:
    """Whether the case's own mesh is the reference, or a morph of it that `morph` wrote."""
    from foamcgm.foam.mesh import read_mesh, same_points  # needs NumPy

    own = read_mesh(workspace.case / MESH)
    reference = read_mesh(workspace.folder / "reference" / MESH)
    if own.topology != reference.topology:
        return False
    return is_morphed(workspace) or same_points(own.points, reference.points)


def is_morphed(workspace: Workspace) -> bool:
    record: Path = workspace.folder / MORPHED / MORPH_FILE
    points = existing(workspace.case / MESH / "points")
    if not (points and record.is_file()):
        return False
    return store.file_digest(points) in read_manifest(record, MorphManifest).digests
