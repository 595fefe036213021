"""Whether the case's own mesh is still the study's, or a morph of it."""

from dataclasses import replace
from pathlib import Path

from foamcgm.foam.inputs.trees import files_under
from foamcgm.foam.layout import MESH, existing, has_mesh
from foamcgm.study import store
from foamcgm.study.manifests import read_manifest
from foamcgm.study.manifests.case import MORPH_FILE, MorphManifest
from foamcgm.study.workspace import Workspace
lazy from foamcgm.foam.decomposed import is_meshed_in_parts
lazy from foamcgm.foam.files import open_data
lazy from foamcgm.foam.mesh import points_in, read_mesh, same_mesh, same_points

MORPHED = "morphed"  # the folder that keeps the case's own points while `morph` has replaced them
MORPHED_POINTS = "new/points"  # in that folder


def stamps(case: Path) -> dict[str, list[int]]:
    """Sizes and times of the case's own mesh files, whole or decomposed."""
    roots = [case, *sorted(case.glob("processor*"))]
    meshed = (root.relative_to(case) / MESH for root in roots if has_mesh(root))
    files = (file for folder in meshed for file in files_under(case, folder.as_posix()))
    stats = {file: (case / file).stat() for file in files}
    return {file: [stat.st_size, stat.st_mtime_ns] for file, stat in stats.items()}


def case_has_reference_mesh(workspace: Workspace) -> bool:
    """Whether the case's own mesh is the reference, or a morph of it that `morph` wrote."""
    if not has_mesh(workspace.case) or is_meshed_in_parts(workspace.case):
        return False
    own = read_mesh(workspace.case / MESH)
    reference = read_mesh(workspace.folder / "reference" / MESH)
    return same_mesh(
        replace(own, points=reference.points) if is_morphed(workspace) else own, reference
    )


def is_morphed(workspace: Workspace) -> bool:
    kept = workspace.folder / MORPHED
    points = existing(workspace.case / MESH / "points")
    if not (points and (kept / MORPH_FILE).is_file()):
        return False
    if store.file_digest(points) in read_manifest(kept / MORPH_FILE, MorphManifest).digests:
        return True
    # A utility may have written the same points in another form.
    return has_points(workspace.case, kept / MORPHED_POINTS) and not has_points(
        workspace.case, kept / "points"
    )


def has_points(case: Path, file: Path) -> bool:
    own = case / MESH / "points"
    if not (existing(own) and existing(file)):
        return False
    return same_points(points_in(open_data(own)), points_in(open_data(file)))


def has_own_points_kept(workspace: Workspace) -> bool:
    """Whether the study has the only copy of the case's own points."""
    kept = workspace.folder / MORPHED / "points"
    return (
        bool(existing(kept)) and has_mesh(workspace.case) and not has_points(workspace.case, kept)
    )
