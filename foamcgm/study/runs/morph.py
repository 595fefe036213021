"""`morph`: the one command that changes the case's own mesh."""

import shutil
from pathlib import Path

from foamcgm.errors import FoamcgmError, shown
from foamcgm.foam.decomposed import processor_folders
from foamcgm.foam.inputs.trees import copy_files
from foamcgm.foam.layout import MESH, existing, has_mesh
from foamcgm.foam.mesh import write_points
from foamcgm.study import store
from foamcgm.study.case.meshing import mesh_files
from foamcgm.study.case.reference import ensure_reference
from foamcgm.study.case.survey import ensure_survey
from foamcgm.study.designs.sets import DesignSet
from foamcgm.study.ledger.own_mesh import (
    MORPHED,
    MORPHED_POINTS,
    case_has_reference_mesh,
    has_own_points_kept,
    is_morphed,
)
from foamcgm.study.manifests import read_manifest, write_manifest
from foamcgm.study.manifests.case import MORPH_FILE, MorphManifest
from foamcgm.study.options import MorphOptions
from foamcgm.study.results.setup import Morphed
from foamcgm.study.runs.cases import CaseWriter
from foamcgm.study.workspace import Workspace


def morph(workspace: Workspace, options: MorphOptions) -> Morphed:
    design = options.design
    if design is None:
        return _restore(workspace)
    name, _, id_ = design.partition("/")
    if not id_.isdecimal():
        raise FoamcgmError(f"'{design}' names no design. Write SET/ID, such as train/0007.")
    reference = ensure_reference(workspace)
    design_set = DesignSet.load(workspace, name, options.use_stale)
    (number,) = design_set.numbers([id_])
    if processor_folders(workspace.case):
        raise FoamcgmError(
            "the case is decomposed, and the processors would keep the old shape. Remove the "
            "processor folders, morph, and then run decomposePar."
        )
    ensure_survey(reference, solving=False)
    writer, mesh = CaseWriter(reference, design_set), workspace.case / MESH
    points = writer.points(number)
    if (quality := writer.quality(number)) and (fault := quality.fault):
        raise FoamcgmError(f"{design} is refused: in the morphed mesh, {fault}.")
    if not has_mesh(workspace.case):
        copy_files(mesh_files(reference.folder), workspace.case)
    elif not case_has_reference_mesh(workspace):
        raise FoamcgmError(
            f"{MESH} is not the mesh that the designs were made on. Remove it, and `morph` puts "
            "the study's mesh there."
        )
    kept = workspace.folder / MORPHED
    with store.lock(workspace.folder, MORPHED):
        digests = (
            read_manifest(kept / MORPH_FILE, MorphManifest).digests if is_morphed(workspace) else []
        )
        if not digests:
            with store.new_folder(kept) as partial:
                shutil.copy2(str(existing(mesh / "points")), partial)
        # The record comes first, so that the new points are never mistaken for the user's.
        write_points(kept / "new", points)
        digests.append(store.file_digest(kept / MORPHED_POINTS))
        write_manifest(kept / MORPH_FILE, MorphManifest(design=design, digests=digests[-2:]))
        _replace_points(workspace, kept / MORPHED_POINTS)
    displaced = list(writer.carried(reference.current.files, points))
    values = design_set.designs.values(number)
    return Morphed(f"{name}/{store.design_id(number)}", mesh, values, displaced)


def _restore(workspace: Workspace) -> Morphed:
    kept = workspace.folder / MORPHED
    if is_morphed(workspace):
        _replace_points(workspace, next(kept.glob("points*")))
    elif has_own_points_kept(workspace) and not case_has_reference_mesh(workspace):
        raise FoamcgmError(
            f"{MESH} has been changed since it was morphed, so its own points no longer fit. They "
            f"are kept in {shown(kept)}. Mesh the case again, or put them back by hand."
        )
    store.remove(kept)
    return Morphed(None, workspace.case / MESH, {})


def _replace_points(workspace: Workspace, source: Path) -> None:
    mesh = workspace.case / MESH
    with store.new_file(mesh / source.name) as partial:
        shutil.copy2(source, partial)
    (mesh / ("points" if source.suffix == ".gz" else "points.gz")).unlink(missing_ok=True)
