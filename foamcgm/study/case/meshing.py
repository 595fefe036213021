"""A case's mesh as files: where they are, whole or decomposed, and which meshes are refused."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from foamcgm.errors import FoamcgmError, RunFailure
from foamcgm.foam import control
from foamcgm.foam.decomposed import is_meshed_in_parts, processor_folders
from foamcgm.foam.files import open_data
from foamcgm.foam.inputs.case_files import CaseFiles
from foamcgm.foam.inputs.meaning import meaning
from foamcgm.foam.inputs.resolving import resolved
from foamcgm.foam.inputs.trees import copy_files, files_under
from foamcgm.foam.layout import MESH, existing, has_mesh, in_mesh, initial_folder, time_folders
from foamcgm.foam.logs import summarise
from foamcgm.foam.mesh import Mesh, read_mesh, same_mesh
from foamcgm.study.case.scratch import kept_failure
from foamcgm.study.ledger.layout import start_of
from foamcgm.study.ledger.own_mesh import MORPHED, is_morphed
from foamcgm.study.workspace import Workspace


def mesh_files(case: Path) -> dict[str, Path]:
    """Utilities that are run without -overwrite leave the mesh in a time folder."""
    files = {name: case / name for name in files_under(case, "constant") if in_mesh(name)}
    for time in time_folders(case) if case.is_dir() else ():
        if existing(time / "polyMesh/faces"):
            files = {name: path for name, path in files.items() if not name.startswith(f"{MESH}/")}
        for name in files_under(time, "polyMesh"):
            files.pop(f"constant/{name}.gz", None)
            files[f"constant/{name}"] = time / name
    return files


def signature(case: Path) -> object:
    """Equal for two meshes with the same cells, patches and zones."""
    mesh = read_mesh(case / MESH)
    zones = [name for name in files_under(case, MESH) if re.search(r"Zones(\.gz)?$", name)]
    files = CaseFiles(case, {name: case / name for name in zones})
    return _Signature(mesh, {meaning(files, name) for name in zones if has_entries(case / name)})


def has_entries(path: Path) -> bool:
    return (
        re.search(rb"\{", open_data(path.with_name(path.name.removesuffix(".gz"))).body) is not None
    )


@dataclass(eq=False)
class _Signature:
    mesh: Mesh
    zones: set[str]

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, _Signature)
            and same_mesh(self.mesh, other.mesh)
            and self.zones == other.zones
        )


def own_mesh_of(workspace: Workspace, folder: Path) -> Path | None:
    """A folder with the case's own finished mesh: the case, or one made in `folder`."""
    case = workspace.case
    if is_meshed_in_parts(case):
        return _joined(workspace, case, folder)
    is_stage = any(existing(time / "polyMesh/faces") for time in time_folders(case))
    if not has_mesh(case) or is_stage:
        return None
    if not is_morphed(workspace):
        return case
    kept = existing(workspace.folder / MORPHED / "points")
    assert kept is not None
    files = {name: path for name, path in mesh_files(case).items() if Path(name).stem != "points"}
    copy_files(files | {f"{MESH}/{kept.name}": kept}, folder)
    return folder


def mesh_of_case(workspace: Workspace, case: Path, folder: Path) -> Path | None:
    """The same for another case than the study's."""
    if is_meshed_in_parts(case):
        return _joined(workspace, case, folder)
    copy_files(mesh_files(case), folder)
    return folder if has_mesh(folder) else None


def _joined(workspace: Workspace, case: Path, folder: Path) -> Path:
    """By OpenFOAM's own utilities, which carry the zones and sets along."""
    start = start_of(case)[0]
    parts = processor_folders(case)
    times = [] if initial_folder(case) else [time.name for time in time_folders(parts[0])[:1]]
    names = [f"{part.name}/{inner}" for part in parts for inner in (MESH, *times)] + ["system"]
    files = CaseFiles(case, {f: case / f for name in names for f in files_under(case, name)})
    system = resolved(
        CaseFiles(case, {n: p for n, p in files.paths.items() if n.startswith("system/")})
    )
    files.write(folder)
    system.write(folder)
    control.override(folder, {"writeFormat": "binary", "writePrecision": 17, "startTime": start})
    log = folder / "log.reconstructParMesh"
    handler = " -fileHandler collated" if any(folder.glob("processors*")) else ""
    commands = [
        "reconstructParMesh -constant",
        *(f"reconstructPar -withZero -time {t}" for t in times),
    ]
    workspace.processes().run(" && ".join(command + handler for command in commands), folder, log)
    if error := summarise(log).error or (None if has_mesh(folder) else "it made no mesh"):
        raise kept_failure(
            workspace, "the processors' meshes cannot be joined", RunFailure("", error, str(log))
        )
    for part in processor_folders(folder):
        shutil.rmtree(part)
    return folder


def refuse_unsupported(case: Path) -> None:
    if (case / "constant/regionProperties").exists():
        raise Unsupported(
            "this is a multi-region case (constant/regionProperties); foamcgm handles one mesh."
        )
    motion = case / "constant/dynamicMeshDict"
    text = re.sub(r"//.*", "", motion.read_text("latin-1")) if motion.is_file() else ""
    refuse_overset(set(re.findall("[oO]verset", text)))
    if changer := re.search(r"dynamicRefine\w+|\w*[tT]opo(Changer|FvMesh)\w*|movingConeTopo", text):
        raise Unsupported(
            f"the mesh changes its topology during the run ({changer[0]} in "
            "constant/dynamicMeshDict), so the fields of two runs cannot be compared cell by cell."
        )


def refuse_overset(words: set[str]) -> None:
    if words & {"overset", "Overset"}:
        raise Unsupported(
            "this is an overset case. Which cells are solved changes with the shape, so the fields "
            "of two runs cannot be compared cell by cell."
        )


class Unsupported(FoamcgmError):
    """No settings make a study of this case."""
