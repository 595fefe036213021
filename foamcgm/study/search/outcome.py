"""What an optimisation leaves in its folder: the history, and the best cases and surfaces."""

import shutil
from pathlib import Path

import numpy as np

from foamcgm.errors import FoamcgmError, listed, suggest
from foamcgm.foam.surfaces import write_surface
from foamcgm.study import store
from foamcgm.study.designs.export import write_own_surfaces
from foamcgm.study.designs.sets import DesignSet
from foamcgm.study.ledger import records
from foamcgm.study.manifests import as_stored, read_manifest, write_manifest
from foamcgm.study.manifests.sets import Digests
from foamcgm.study.options import NO_SHAPE
from foamcgm.study.results.confirmation import Confirmations
from foamcgm.study.results.search import Confirmed, Optimization, Optimized
from foamcgm.study.runs.cases import CaseWriter
from foamcgm.study.search.rounds import Rounds
from foamcgm.study.store.spreadsheet import ORIGIN, write_table
from foamcgm.study.workspace import Workspace

FOLDER = "optimization"
MANIFEST, CONFIRMATION = "optimization.json", "confirmation.json"
DIGESTS = "digests.json"
CLAIM = ("objectives", "limits", "conditions", "control", "best")


def stored_optimizations(workspace: Workspace) -> list[Optimized]:
    found = []
    for name in store.folders_in(workspace.folder / FOLDER):
        folder, confirmed = workspace.folder / FOLDER / name, None
        if (folder / CONFIRMATION).is_file():
            confirmed = read_manifest(
                folder / CONFIRMATION, Confirmations, "Delete that file."
            ).designs
        stored = read_manifest(folder / MANIFEST, Optimization)
        found.append(Optimized(**vars(stored), folder=folder, confirmations=confirmed or []))
    return found


def optimization_named(workspace: Workspace, name: str) -> Optimized:
    known = {found.name: found for found in stored_optimizations(workspace)}
    if name not in known:
        raise FoamcgmError(
            f"no optimisation '{name}'. {suggest(name, known, 'The study has')} Name one, or a "
            "design such as train/0007."
        )
    return known[name]


def write_outcome(rounds: Rounds, result: Optimization, target: Path) -> list[str]:
    """Returns what the user should know of the surfaces."""
    refuse_if_changed(target)
    settings, notes = rounds.workspace.settings, []
    tables = {
        file: [run for design in designs for run in design.by_condition.values()]
        for file, designs in (("history", [result.control, *result.history]), ("best", result.best))
    }
    names = {run.design.split("/")[0] for runs in tables.values() for run in runs}
    sets = {name: DesignSet.load(rounds.workspace, name) for name in names}
    unmorphed: dict[str, object] = {ORIGIN: NO_SHAPE} if rounds.source else {}
    if rounds.source:  # zeros stand for the case's own shape only if the source makes it of them
        zero = rounds.source.designs(np.zeros((1, len(rounds.names))), {}, False)
        if np.abs(zero.coefficients).max() < 1e-12 * np.ptp(rounds.source.shapes.surface.points):
            unmorphed = {ORIGIN: rounds.source.identity} | dict.fromkeys(rounds.names, 0.0)

    def shape(design: str) -> dict[str, object]:
        """What `sample --table` needs to make it again."""
        name, id_ = design.split("/")
        if sets[name].designs.basis is None:
            return unmorphed
        variables = {key: float(v[int(id_)]) for key, v in sets[name].designs.variables.items()}
        return {ORIGIN: sets[name].request.origin, **variables}

    with store.new_folder(target) as folder:
        for file, runs in tables.items():
            rows = [{**run.values, **shape(run.design)} for run in runs]
            keys = [*settings.parameters, *settings.outputs]
            keys += [key for run in runs for key in shape(run.design)]
            columns = {
                key: np.array([row.get(key, "") for row in rows], dtype=object)
                for key in dict.fromkeys(keys)
            }
            write_table(folder / f"{file}.csv", (run.design for run in runs), columns)
        for run in result.best:
            stem = "best" if len(result.objectives) == 1 else run.design.replace("/", "_")
            notes += _keep(rounds, run, folder / stem)
        write_manifest(folder / MANIFEST, result)
        if _is_confirmed(target, result):
            shutil.copyfile(target / CONFIRMATION, folder / CONFIRMATION)
        write_manifest(folder / DIGESTS, Digests(files=_digests(folder)))
    return list(dict.fromkeys(notes))


def _is_confirmed(folder: Path, result: Optimization) -> bool:
    """Whether the folder has a confirmation of the same claim."""
    if not (folder / CONFIRMATION).is_file():
        return False
    then, now = map(as_stored, (read_manifest(folder / MANIFEST, Optimization), result))
    return all(then[key] == now[key] for key in CLAIM)


def refuse_if_changed(folder: Path) -> None:
    """The best case invites further work, which a new result must not wipe out."""
    found, manifest = _digests(folder), folder / MANIFEST
    if (folder / DIGESTS).is_file():
        written = read_manifest(folder / DIGESTS, Digests).files
        yours = [name for name, digest in found.items() if written.get(name) != digest]
    else:  # of an earlier release; a copy of the study spreads the times by seconds
        then = manifest.stat().st_mtime + 5 if manifest.is_file() else 0
        yours = [name for name in found if (folder / name).lstat().st_mtime > then]
    if yours:
        raise FoamcgmError(
            f"{folder} has files of yours ({listed(yours)}). Move it aside, or choose another "
            "--name. All runs are kept."
        )


def _digests(folder: Path) -> dict[str, str]:
    found = {}
    for path in folder.rglob("*"):
        name = path.relative_to(folder).as_posix()
        if path.is_symlink():
            found[name] = str(path.readlink())
        elif path.is_file() and name not in (CONFIRMATION, DIGESTS):
            found[name] = store.file_digest(path)
    return found


def _keep(rounds: Rounds, best: Confirmed, stem: Path) -> list[str]:
    """Each condition's solved case, or one ready to solve if it was cleaned; and the surface."""
    for at, (condition, run) in enumerate(best.by_condition.items()):
        name, id_ = run.design.split("/")
        design_set, number = DesignSet.load(rounds.workspace, name), int(id_)
        writer = CaseWriter(rounds.reference, design_set)
        solved, points = records.run_folder(rounds.workspace, name, number), writer.points(number)
        case = stem.with_name(f"{stem.name}-{condition}") if at else stem
        if solved.is_dir():
            shutil.copytree(solved, case, symlinks=True)
        else:
            writer.write(case, number, points)
    if rounds.source is None:
        return []
    shapes, patches = rounds.source.shapes, stem.with_name(f"{stem.name}.stl")
    notes = write_own_surfaces(rounds.reference, design_set, number, stem)
    if not patches.exists():
        write_surface(patches, shapes.surface, points[shapes.mesh_points], shapes.solids)
    return notes
