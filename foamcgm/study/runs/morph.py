"""`morph`: the one command that changes the case's own mesh."""

import shutil
from pathlib import Path

from foamcgm.errors import FoamcgmError
from foamcgm.foam.decomposed import processor_folders
from foamcgm.foam.files import existing
from foamcgm.foam.layout import has_mesh
from foamcgm.foam.mesh import write_points
from foamcgm.study import store
from foamcgm.study.case.reference import MORPHED, Reference, case_has_reference_mesh, is_morphed
from foamcgm.study.designs.sets import DesignSet
from foamcgm.study.ledger.freshness import MESH
from foamcgm.study.results import Morphed
from foamcgm.study.runs.cases import CaseWriter
from foamcgm.study.store.copying import copy_files
from foamcgm.study.workspace import Workspace


def morph(workspace: Workspace, design: str, use_stale: bool) -> Morphed:
    name, _, id_ = design.partition("/")
    if not id_.isdecimal():
        raise FoamcgmError(f"'{design}' names no design. Write SET/ID, such as train/0007.")
    reference, chosen = Reference(workspace), DesignSet.load(workspace, name, use_stale)
    (number,) = chosen.numbers([id_])
    if processor_folders(workspace.case):
        raise FoamcgmError(
            "the case is decomposed, and the processors would keep the old shape. Remove the "
            "processor folders, morph, and then run decomposePar."
        )
    writer, mesh = CaseWriter(reference, chosen), workspace.case / MESH
    points = writer.points(number)
    if writer.gate and (fault := writer.gate.judge(points).fault):
        raise FoamcgmError(f"{design} is refused: in the morphed mesh, {fault}.")
    if not has_mesh(workspace.case):
        files = reference.freshness.case_files.items()
        copy_files(
            {file: source for file, source in files if file.startswith(MESH)}, workspace.case
        )
    elif not case_has_reference_mesh(workspace):
        raise FoamcgmError(
            f"{MESH} is not the mesh that the designs were made on. Remove it, and `morph` puts "
            "the study's mesh there."
        )
    kept = workspace.folder / MORPHED
    with store.lock(workspace.folder, MORPHED):
        digests = (
            store.read_manifest(kept / "morph.json")["digests"] if is_morphed(workspace) else []
        )
        if not digests:
            with store.new_folder(kept) as partial:
                shutil.copy2(str(existing(mesh / "points")), partial)
        # The record comes first, so that the new points are never mistaken for the user's.
        write_points(kept / "new", points)
        digests.append(store.file_digest(kept / "new/points"))
        store.write_manifest(kept / "morph.json", {"design": design, "digests": digests[-2:]})
        _replace_points(workspace, kept / "new/points")
    return Morphed(f"{name}/{store.design_id(number)}", mesh, chosen.designs.values(number))


def restore(workspace: Workspace) -> Morphed:
    kept = workspace.folder / MORPHED
    if is_morphed(workspace):
        _replace_points(workspace, next(kept.glob("points*")))
    store.remove(kept)
    return Morphed(None, workspace.case / MESH, {})


def _replace_points(workspace: Workspace, source: Path) -> None:
    mesh = workspace.case / MESH
    with store.new_file(mesh / source.name) as partial:
        shutil.copy2(source, partial)
    (mesh / ("points" if source.suffix == ".gz" else "points.gz")).unlink(missing_ok=True)
