"""The unmorphed mesh that every design starts from."""

from functools import cached_property
from pathlib import Path

import numpy as np

from foamcgm.errors import FoamcgmError
from foamcgm.foam.files import existing
from foamcgm.foam.mesh import Mesh, read_mesh
from foamcgm.geometry.cells import CellGeometry, cell_geometry
from foamcgm.numerics.arrays import Array
from foamcgm.study import store
from foamcgm.study.case.meshing import make_reference
from foamcgm.study.ledger.freshness import MESH, Freshness
from foamcgm.study.workspace import Workspace, listed

MORPHED = "morphed"  # the folder that keeps the case's own points while `morph` has replaced them


class Reference:
    """Makes the reference if there is none, and refuses one that the case has left behind."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        workspace.settings  # noqa: B018 (bad settings are refused before anything is made)
        if not self._is_ready():
            with store.lock(workspace.folder, "reference"):
                if not self._is_ready():
                    make_reference(workspace)
        self.freshness = Freshness(workspace)
        self.folder = self.freshness.reference_folder

    @cached_property
    def mesh(self) -> Mesh:
        return read_mesh(self.folder / MESH)

    @cached_property
    def geometry(self) -> CellGeometry:
        return cell_geometry(self.mesh.cells, np.ascontiguousarray(self.mesh.points.T))

    def _is_ready(self) -> bool:
        freshness = Freshness(self.workspace)
        changes = freshness.reference_changes()
        if changes and store.names_in(self.workspace.folder / "designs"):
            raise FoamcgmError(
                f"the mesh of this study is stale: {listed(changes)} changed. Undo the change, or "
                f"start again: move {store.FOLDER} aside, or delete it with `foamcgm clean --all`."
            )
        return freshness.reference is not None and not changes


def case_has_reference_mesh(workspace: Workspace) -> bool:
    """Whether the case's own mesh is the reference, or a morph of it that `morph` wrote."""
    own = read_mesh(workspace.case / MESH)
    reference = read_mesh(workspace.folder / "reference" / MESH)
    if own.topology != reference.topology:
        return False
    return is_morphed(workspace) or same_points(own.points, reference.points)


def same_points(points: Array, reference: Array) -> bool:
    """To what an ASCII file with six digits keeps."""
    return points.shape == reference.shape and bool(
        np.all(np.abs(points - reference) <= 1e-5 * np.abs(reference) + 1e-9 * np.ptp(reference))
    )


def is_morphed(workspace: Workspace) -> bool:
    record: Path = workspace.folder / MORPHED / "morph.json"
    points = existing(workspace.case / MESH / "points")
    if not (points and record.is_file()):
        return False
    return store.file_digest(points) in store.read_manifest(record)["digests"]
