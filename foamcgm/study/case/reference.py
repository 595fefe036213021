"""The unmorphed mesh that every design starts from."""

from functools import cached_property

import numpy as np

from foamcgm.errors import FoamcgmError, listed
from foamcgm.foam.layout import MESH
from foamcgm.foam.mesh import Mesh, read_mesh
from foamcgm.geometry.cells import CellGeometry, cell_geometry
from foamcgm.study import store
from foamcgm.study.case.meshing import make_reference
from foamcgm.study.ledger.freshness import Freshness
from foamcgm.study.workspace import Workspace


class Reference:
    """The reference as it lies in the study folder. Commands get it from `ensure_reference`."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.freshness = workspace, Freshness(workspace)
        self.folder = self.freshness.reference_folder

    @cached_property
    def mesh(self) -> Mesh:
        return read_mesh(self.folder / MESH)

    @cached_property
    def geometry(self) -> CellGeometry:
        return cell_geometry(self.mesh.cells, np.ascontiguousarray(self.mesh.points.T))


def ensure_reference(workspace: Workspace) -> Reference:
    """Meshes the case if there is no reference, and refuses one that the case has left behind."""
    workspace.settings  # noqa: B018 (bad settings are refused before anything is made)
    if not _is_ready(workspace):
        with store.lock(workspace.folder, "reference"):
            if not _is_ready(workspace):
                make_reference(workspace)
    return Reference(workspace)


def _is_ready(workspace: Workspace) -> bool:
    freshness = Freshness(workspace)
    changes = freshness.reference_changes()
    if changes and store.names_in(workspace.folder / "designs"):
        raise FoamcgmError(
            f"the mesh of this study is stale: {listed(changes)} changed. Undo the change, or "
            f"start again: move {store.FOLDER} aside, or delete it with `foamcgm clean --all`."
        )
    return freshness.reference is not None and not changes
