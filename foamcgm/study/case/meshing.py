"""Makes the reference: a copy of the case's mesh, or the result of its meshing steps."""

import re
import shutil
from pathlib import Path

from foamcgm.errors import FoamcgmError, shown
from foamcgm.foam import scripts
from foamcgm.foam.expansion import with_included
from foamcgm.foam.fields import FIELD_CLASS
from foamcgm.foam.layout import MESH, existing, has_mesh, initial_folder, is_time, time_folders
from foamcgm.foam.logs import summarise
from foamcgm.foam.mesh import read_mesh
from foamcgm.foam.scripts import log_for
from foamcgm.study import store
from foamcgm.study.ledger.freshness import GEOMETRY, MESHING_DICTIONARY, Freshness
from foamcgm.study.manifests import write_manifest
from foamcgm.study.manifests.case import REFERENCE_FILE, ReferenceManifest
from foamcgm.study.store.trees import copy_files, files_under
from foamcgm.study.workspace import SETTINGS, Workspace

OUTPUTS = re.compile(rf"{store.FOLDER}|processor.*|postProcessing|log\..*|VTK|dynamicCode|\..*")
BY_PRODUCTS = ("cellLevel", "pointLevel", "meshPhi", "nSurfaceLayers", "thickness", "cellMap")


def make_reference(workspace: Workspace) -> None:
    freshness, case = Freshness(workspace), workspace.case
    _refuse_regions(case)
    store.remove_leftovers(freshness.reference_folder)
    store.remove(workspace.folder / "cache")
    with store.new_folder(freshness.reference_folder) as folder:
        copied = has_mesh(case) and not _needs_finishing(workspace)
        if copied:
            carried = list(filter(GEOMETRY.search, files_under(case, "constant")))
            copy_files({file: case / file for file in carried}, folder)
            read: list[str] = []
        else:
            carried, read = _run_meshing_steps(workspace, folder)
        mesh = read_mesh(folder / MESH)
        _refuse_overset({patch.kind for patch in mesh.patches})
        manifest = ReferenceManifest(
            copied=copied,
            cells=mesh.cells.count,
            topology=mesh.topology,
            carried=carried,
            stamps=freshness.mesh_stamps() if copied else {},
            files=read,
            inputs={} if copied else freshness.meshing_inputs(read),
        )
        write_manifest(folder / REFERENCE_FILE, manifest)


def _needs_finishing(workspace: Workspace) -> bool:
    """Whether the case's mesh is only a stage: snappyHexMesh left the last in a time folder."""
    return any(existing(folder / "polyMesh/faces") for folder in time_folders(workspace.case))


def _run_meshing_steps(workspace: Workspace, folder: Path) -> tuple[list[str], list[str]]:
    """Mesh a copy of the case. Returns the files that runs need from it, and those it read."""
    case, steps = workspace.case, workspace.steps("mesh")
    initial = initial_folder(case)
    tops = [
        path.name
        for path in case.iterdir()
        if not OUTPUTS.fullmatch(path.name)
        and (not is_time(path.name) or path == initial)
        and not (path / "system/controlDict").exists()
        and not (path / "pyvenv.cfg").exists()
    ]
    originals = {file: case / file for top in tops for file in files_under(case, top)}
    copy_files(originals, folder)
    before = {file: store.file_digest(folder / file) for file in originals}
    _mesh(workspace, folder, steps)

    made = [file for top in ("system", "constant") for file in files_under(folder, top)]
    changes = [file for file in made if before.get(file) != store.file_digest(folder / file)]
    carried = sorted({*changes, *filter(GEOMETRY.search, made)} - {SETTINGS})
    called = [word for step in steps for word in re.findall(r"\./([\w.+-]+)", step)]
    dictionaries = with_included(
        (case / f for f in originals if MESHING_DICTIONARY.search(f)), case
    )
    read = [f for f in originals if f in changes or case / f in dictionaries or GEOMETRY.search(f)]
    programs = [step.split()[0] for step in steps]
    for script in filter(originals.__contains__, called):
        programs += [call[0] for call in scripts.commands(case, script, "")]
    fields_changed = any(map(scripts.FIELD_CHANGERS.fullmatch, programs))
    fields = _initial_fields_to_carry(initial, folder, fields_changed)
    if initial:
        read += [f"{initial.name}/{Path(file).name}" for file in fields]
    # What the user's own Allrun and Allclean make and remove is not an input.
    read = [file for file in read if file in originals and not re.search("polyMesh/|eMesh$", file)]
    return carried + fields, read


def _mesh(workspace: Workspace, folder: Path, steps: tuple[str, ...]) -> None:
    stand_ins = folder / ".stand-ins"
    solving = list(map(scripts.program_of, workspace.steps("solve")))
    skipped = list(filter(scripts.INITIALISERS.fullmatch, solving))
    scripts.write_stand_ins(stand_ins, workspace.control.application or solving[-1], skipped)
    processes = workspace.processes(first_on_path=stand_ins)
    for done, step in enumerate(steps):
        workspace.progress("Meshing", done, len(steps), step)
        log = log_for(step, folder)
        status = processes.run(scripts.runnable(step, folder), folder, log)
        stopped = (stand_ins / "reached").exists()
        # The step's own log comes first: a missing program explains what fails after it.
        for written in [log, *sorted(folder.glob("log.*"), key=lambda path: path.stat().st_mtime)]:
            if "checkMesh" not in written.name and (error := summarise(written).error):
                raise _failure(workspace, written, error)
        if status and not stopped:
            raise _failure(workspace, log, f"exit status {status}.")
        if stopped:
            break
    workspace.progress("Meshing", len(steps), len(steps), "")
    store.remove(stand_ins)
    for time in time_folders(folder):  # from utilities run without -overwrite
        if (time / "polyMesh").is_dir():
            shutil.copytree(time / "polyMesh", folder / MESH, dirs_exist_ok=True)
    _refuse_regions(folder)
    if not has_mesh(folder):
        said = log.read_text(errors="replace").strip()[-300:] if steps else ""
        raise FoamcgmError(
            f"the meshing steps ({', '.join(steps) or 'none'}) made no {MESH}. Mesh the case "
            f"yourself, or set steps {{ mesh (...); }} in {SETTINGS}.\n{said}"
        )


def _failure(workspace: Workspace, log: Path, cause: str) -> FoamcgmError:
    kept = shutil.copy(log, workspace.folder / log.name)
    return FoamcgmError(
        f"meshing failed in {log.name.removeprefix('log.')}: {cause}\nSee {shown(Path(kept))}. "
        "If the case is meshed beforehand, foamcgm uses that mesh and runs no meshing step."
    )


def _initial_fields_to_carry(initial: Path | None, folder: Path, changed: bool) -> list[str]:
    """Fields that meshing made or had to change. The user's own keep their macros."""
    carried = []
    for file in files_under(folder, "0"):
        name = file.removeprefix("0/")
        own = existing(initial / name.removesuffix(".gz")) if initial else None
        if own is None:
            is_field = file.endswith(".gz") or FIELD_CLASS.search(_start_of(folder / file))
            needed = initial is None or (is_field and not name.startswith(BY_PRODUCTS))
        else:
            text = own.read_bytes()
            per_cell = own.suffix == ".gz" or b"nonuniform" in text
            needed = (changed or per_cell) and text != (folder / file).read_bytes()
        if needed:
            carried.append(file)
    return carried


def _start_of(path: Path) -> str:
    with path.open("rb") as stream:
        return stream.read(2000).decode("latin-1")


def _refuse_regions(case: Path) -> None:
    if (case / "constant/regionProperties").exists():
        raise FoamcgmError(
            "this is a multi-region case (constant/regionProperties); foamcgm handles one mesh."
        )
    motion = case / "constant/dynamicMeshDict"
    text = re.sub(r"//.*", "", motion.read_text("latin-1")) if motion.is_file() else ""
    _refuse_overset(set(re.findall("[oO]verset", text)))
    if changer := re.search(r"dynamicRefine\w+|\w*[tT]opo(Changer|FvMesh)\w*|movingConeTopo", text):
        raise FoamcgmError(
            f"the mesh changes its topology during the run ({changer[0]} in "
            "constant/dynamicMeshDict), so the fields of two runs cannot be compared cell by cell."
        )


def _refuse_overset(words: set[str]) -> None:
    if words & {"overset", "Overset"}:
        raise FoamcgmError(
            "this is an overset case. Which cells are solved changes with the shape, so the fields "
            "of two runs cannot be compared cell by cell."
        )
