"""The unmorphed mesh that every design starts from."""

import filecmp
import shutil
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from foamcgm.errors import FoamcgmError, listed
from foamcgm.foam import installation
from foamcgm.foam.inputs.case_files import CaseFiles
from foamcgm.foam.inputs.trees import copy_files
from foamcgm.foam.layout import MESH, MESH_CORE, in_mesh
from foamcgm.foam.mesh import Mesh, read_mesh, same_mesh
from foamcgm.geometry.cells import CellGeometry, cell_geometry
from foamcgm.geometry.mapping.remap import Remap
from foamcgm.study import store
from foamcgm.study.case.mesher import is_parallel_twin
from foamcgm.study.case.meshing import mesh_files, refuse_overset
from foamcgm.study.case.preparing import Prepared, prepared
from foamcgm.study.ledger import own_mesh
from foamcgm.study.ledger.current import CurrentCase, current_case
from foamcgm.study.ledger.freshness import Freshness
from foamcgm.study.manifests import write_manifest
from foamcgm.study.manifests.case import PREPARATION_FILE, REFERENCE_FILE, ReferenceManifest
from foamcgm.study.workspace import Workspace


class Reference:
    """The reference as it lies in the study folder. Commands get it from `ensure_reference`."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.freshness = workspace, Freshness(workspace)
        self.current = self.freshness.current
        self.folder = self.current.reference_folder

    @cached_property
    def mesh(self) -> Mesh:
        return read_mesh(self.folder / MESH)

    @cached_property
    def geometry(self) -> CellGeometry:
        return cell_geometry(self.mesh.cells, np.ascontiguousarray(self.mesh.points.T))

    @cached_property
    def remap(self) -> Remap:
        return Remap(self.mesh.cells, self.geometry)

    @cached_property
    def core(self) -> dict[str, Path]:
        """The files of the mesh's points and faces."""
        return {n: path for n, path in mesh_files(self.folder).items() if MESH_CORE.fullmatch(n)}

    def with_mesh(self, files: CaseFiles) -> CaseFiles:
        return replace(files, paths={**files.paths, **self.core})


def ensure_reference(workspace: Workspace) -> Reference:
    """Meshes the case if there is no reference, and refuses one that the case has left behind."""
    workspace.settings  # noqa: B018 (bad settings are refused before anything is made)
    freshness = Freshness(workspace)
    if freshness.current.reference is None or freshness.reference_changes:
        prepare(workspace)
    return Reference(workspace)


def is_out_of_date(workspace: Workspace) -> bool:
    freshness = Freshness(workspace)
    current = freshness.current
    if current.preparation is None or current.own_mesh_is_touched:
        return True
    return bool(freshness.script_changes or freshness.reference_changes)


def prepare(workspace: Workspace, again: bool = False) -> None:
    """Bring what is known of the case's mesh and steps up to date. `again`, even if it is."""
    with store.lock(workspace.folder, "reference"):
        current_case.cache_clear()  # another command may have done so meanwhile
        if again or is_out_of_date(workspace):
            try:
                with workspace.busy("Meshing and watching the case"):
                    _prepare(current_case(workspace))
            finally:
                current_case.cache_clear()


def _prepare(current: CurrentCase) -> None:
    workspace, previous = current.workspace, current.preparation
    freshness, path = Freshness(workspace), current.frozen_folder / PREPARATION_FILE
    has_designs = bool(store.folders_in(workspace.folder / "designs"))
    changes = freshness.reference_changes or freshness.script_changes or [MESH]
    if current.reference and has_designs:
        is_refused = previous and previous.refused == current.state_of(previous)
        if is_refused or (freshness.reference_changes and not (previous and installation.find())):
            raise _stale(changes)
    current.frozen_folder.mkdir(parents=True, exist_ok=True)
    if previous and current.own_mesh_is_touched and is_parallel_twin(current):
        write_manifest(path, replace(previous, stamps=own_mesh.stamps(current.case)))
        current_case.cache_clear()
        return _prepare(current_case(workspace)) if is_out_of_date(workspace) else None
    with prepared(current) as found:
        mesh = read_mesh(found.mesh / MESH)
        refuse_overset({patch.kind for patch in mesh.patches})
        if current.reference and same_mesh(mesh, read_mesh(current.reference_folder / MESH)):
            # What a failing solver leaves unseen would make good runs look stale.
            if previous and previous.complete and not found.preparation.complete:
                raise FoamcgmError(found.preparation.fault)
            _update_zones(current, found.mesh)
        elif current.reference and has_designs:
            if previous:
                write_manifest(path, replace(previous, refused=current.state_of(previous)))
            raise _stale(changes)
        else:
            path.unlink(missing_ok=True)
            _keep_mesh(current, found, mesh)
        write_manifest(path, found.preparation)


def _stale(changes: list[str]) -> FoamcgmError:
    return FoamcgmError(
        f"the mesh of this study is stale: {listed(changes)} changed. Undo the change, or "
        f"start again: move {store.FOLDER} aside, or delete it with `foamcgm clean --all`."
    )


def _keep_mesh(current: CurrentCase, found: Prepared, mesh: Mesh) -> None:
    store.remove_leftovers(current.reference_folder)
    store.remove(current.workspace.folder / "cache")
    with store.new_folder(current.reference_folder) as folder:
        files = mesh_files(found.mesh)
        copy_files(files | {log.name: log for log in found.logs}, folder)
        manifest = ReferenceManifest(
            cells=mesh.cells.count,
            topology=mesh.topology,
            carried=sorted(files),
            upgraded=True,
            surveyed=True,
        )
        write_manifest(folder / REFERENCE_FILE, manifest)


def _update_zones(current: CurrentCase, case: Path) -> None:
    """And sets and patch types. Designs do not depend on them, and runs say if they do."""
    folder, manifest = current.reference_folder, current.reference
    assert manifest is not None
    files = {name: path for name, path in mesh_files(case).items() if not MESH_CORE.fullmatch(name)}
    for name, path in files.items():
        if not ((folder / name).is_file() and filecmp.cmp(path, folder / name, shallow=False)):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with store.new_file(folder / name) as partial:
                shutil.copyfile(path, partial)
    gone = {n for n in manifest.carried if in_mesh(n) and not MESH_CORE.fullmatch(n)} - files.keys()
    carried = sorted({*manifest.carried, *files} - gone)
    if carried != sorted(manifest.carried):
        write_manifest(folder / REFERENCE_FILE, replace(manifest, carried=carried))
    for name in gone:
        (folder / name).unlink(missing_ok=True)
