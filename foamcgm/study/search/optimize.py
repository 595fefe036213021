"""`optimize`: searches the surrogate, and believes only the solver."""

import math
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from foamcgm.errors import FoamcgmError, listed
from foamcgm.foam.surfaces import write_surface
from foamcgm.numerics.search import non_dominated
from foamcgm.study import store
from foamcgm.study.case import parameters
from foamcgm.study.case.shapes import Shapes
from foamcgm.study.designs.sets import Designs, DesignSet
from foamcgm.study.ledger import models, records
from foamcgm.study.manifests import read_manifest, write_manifest
from foamcgm.study.manifests.sets import IMPORTED
from foamcgm.study.options import NO_SHAPE, OptimizeOptions
from foamcgm.study.results.confirmation import Confirmations
from foamcgm.study.results.runs import DONE, Runs
from foamcgm.study.results.search import Confirmed, Optimization, Optimized
from foamcgm.study.runs.cases import CaseWriter
from foamcgm.study.search.candidates import Search
from foamcgm.study.search.control import control_set, tighten
from foamcgm.study.search.goal import Goal
from foamcgm.study.search.rounds import Rounds, failures, open_rounds
from foamcgm.study.store.spreadsheet import ORIGIN, write_table
from foamcgm.study.surrogates.model import refuse_outside
from foamcgm.study.workspace import Workspace

FOLDER = "optimization"
MANIFEST, CONFIRMATION = "optimization.json", "confirmation.json"
PRECISION = 0.1  # of the spread of the runs


def optimize(workspace: Workspace, options: OptimizeOptions) -> Optimized:
    goal, name = Goal.parse(options), options.name
    models.claim(workspace.folder, name, surrogate=True)
    with store.lock(workspace.folder, "rounds", name):
        rounds = open_rounds(workspace, options, name)
        goal.check(rounds.model.outputs, list(workspace.settings.parameters))
        _refuse_useless(rounds, goal)
        held = _held(rounds, goal)
        control_name, control = _control(rounds, goal)
        identity = store.digest(repr((goal, options.origin)))  # stored sets have it
        sets = [
            batch
            for batch in rounds.earlier()
            if batch.request.goal == identity and rounds.is_current(batch)
        ]
        solved = [_solve(rounds, goal, batch.name) for batch in sets]
        while True:
            rounds.refit([control_name, *(batch.name for batch in sets)], name)
            spent = sum(batch.designs.count for batch in sets)
            if spent >= options.n:
                break
            failed = [
                batch.designs.take([int(run.id)])
                for batch, runs in zip(sets, solved, strict=True)
                for run in runs.runs
                if run.state != DONE
            ]
            workspace.progress("Searching", spent, options.n, "")
            search = Search(rounds, goal, held, control.outputs)
            designs = search.propose(options.next_batch(spent), spent, failed)
            if designs is None:
                break
            sets.append(rounds.add(designs, goal=identity))
            solved.append(_solve(rounds, goal, sets[-1].name))
        workspace.progress("Searching", options.n, options.n, "")

        runs = _comparable(rounds, goal, held, control.outputs)
        history = [run for batch in sets for run in runs if run.design.startswith(f"{batch.name}/")]
        found = Optimization(
            name,
            {key: "minimize" if sign > 0 else "maximize" for key, sign in goal.signs.items()},
            list(map(str, goal.limits)),
            control,
            _best(goal, runs),
            history,
            [line for batch in solved for line in failures(batch)] + _left_out(rounds, sets),
            len(rounds.model.manifest.runs) - len(history) - 1,
        )
        folder = workspace.folder / FOLDER / name
        _write(rounds, found, folder)
    return Optimized(**vars(found), folder=folder)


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


def _left_out(rounds: Rounds, sets: list[DesignSet]) -> list[str]:
    names = {batch.name for batch in sets}
    return [
        f"{run} is less sure of {output} than the designs differ."
        for run, output in rounds.model.manifest.doubts.runs.items()
        if run.partition("/")[0] in names
    ]


def _refuse_useless(rounds: Rounds, goal: Goal) -> None:
    for name in goal.outputs:
        surrogate = rounds.model.output(name)
        if surrogate.regressor is None and name in goal.signs:
            raise FoamcgmError(f"{name} is the same in every run, so there is nothing to gain.")
        if surrogate.score.is_useless:
            raise FoamcgmError(
                f"the surrogate knows {name} no better than its mean. Add runs with `foamcgm "
                "refine`, use fewer variables, or converge the runs further."
            )


def _held(rounds: Rounds, goal: Goal) -> dict[str, float]:
    """With a shape to search, parameters are conditions; without, they are the design."""
    own = parameters.own_values(rounds.workspace)
    free = goal.vary or ([] if rounds.source else [key for key in own if key not in goal.values])
    if not (free or rounds.source):
        raise FoamcgmError("every parameter is set and there is no shape, so nothing can change.")
    held = {key: value for key, value in (own | goal.values).items() if key not in free}
    domain = rounds.model.domain
    at = {key: np.array([held.get(key, known.low)]) for key, known in domain.parameters.items()}
    refuse_outside(domain.parameters_outside(Designs(1, at)), "--set with another value")
    return held


def _control(rounds: Rounds, goal: Goal) -> tuple[str, Confirmed]:
    values = parameters.own_values(rounds.workspace) | goal.values
    name = control_set(rounds.reference, values)
    (run,) = _solve(rounds, goal, name, redo_stale=True).runs
    if run.state != DONE:
        raise FoamcgmError(f"the unmorphed control run {name}/{run.id} {run.remark}")
    is_met = goal.is_met(run.outputs, run.outputs)
    return name, Confirmed(f"{name}/{run.id}", run.outputs, values, is_met, run.uncertainties)


def _solve(rounds: Rounds, goal: Goal, name: str, redo_stale: bool = False) -> Runs:
    """Candidates lie closer together than the runs before them, so they must be surer."""
    solved = rounds.model.manifest.outputs
    tolerances = {key: PRECISION * float(np.std(solved[key].solved)) for key in goal.outputs}
    tighten(rounds.workspace, name, tolerances)
    return rounds.solve(name, redo_stale)


def _is_allowed(rounds: Rounds, design_set: DesignSet, number: int, free: Iterable[str]) -> bool:
    """Whether a design of earlier settings is one that the settings allow now."""
    changes = rounds.reference.freshness.settings_changes(design_set.inputs)
    if design_set.designs.basis and any(key.lower().startswith("shape/") for key in changes):
        return False
    values, declared = design_set.designs.values(number), rounds.workspace.settings.parameters
    return not changes or all(declared[k].low <= values[k] <= declared[k].high for k in free)


def _comparable(
    rounds: Rounds, goal: Goal, held: Mapping[str, float], control: Mapping[str, float]
) -> list[Confirmed]:
    """Every finished run at the held values, the training runs among them."""
    runs = []
    for name in rounds.model.manifest.sets:
        design_set = DesignSet.load(rounds.workspace, name)
        if design_set.request.origin == IMPORTED:  # nothing says that they meet the constraints
            continue
        for number, record in records.read_records(rounds.workspace, name).items():
            values = design_set.designs.values(number)
            is_held = all(math.isclose(values[k], v) for k, v in held.items())
            design = f"{name}/{store.design_id(number)}"
            outputs = records.as_asked(record, rounds.workspace).outputs
            if (
                record.done
                and design not in rounds.model.manifest.doubts.runs
                and is_held
                and _is_allowed(rounds, design_set, number, values.keys() - held.keys())
            ):
                is_met = goal.is_met(outputs, control)
                runs.append(Confirmed(design, outputs, values, is_met, record.uncertainties))
    return runs


def _best(goal: Goal, runs: list[Confirmed]) -> list[Confirmed]:
    """A run counts as no better than its uncertainty lets it be sure of."""

    def cost(run: Confirmed) -> tuple[float, ...]:
        signs = goal.signs.items()
        return tuple(sign * run.outputs[n] + run.uncertainties.get(n, 0) for n, sign in signs)

    by_cost = {cost(run): run for run in runs if run.feasible}
    costs = sorted(by_cost)
    kept = non_dominated(np.reshape(costs, (len(costs), len(goal.signs))))
    return [by_cost[key] for key, is_kept in zip(costs, kept, strict=True) if is_kept]


def _write(rounds: Rounds, result: Optimization, target: Path) -> None:
    _refuse_if_changed(target)
    names = {run.design.split("/")[0] for run in (result.control, *result.history, *result.best)}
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
        for file, runs in (("history", [result.control, *result.history]), ("best", result.best)):
            rows = [{**run.parameters, **run.outputs, **shape(run.design)} for run in runs]
            keys = [*result.control.parameters, *result.control.outputs]
            keys += [key for row in rows for key in row]
            columns = {
                key: np.array([row.get(key, "") for row in rows], dtype=object)
                for key in dict.fromkeys(keys)
            }
            write_table(folder / f"{file}.csv", (run.design for run in runs), columns)
        for run in result.best:
            stem = "best" if len(result.objectives) == 1 else run.design.replace("/", "_")
            _keep(rounds, run.design, folder / stem)
        write_manifest(folder / MANIFEST, result)


def _refuse_if_changed(folder: Path) -> None:
    """The best case invites further work, which a new result must not wipe out."""
    manifest = folder / MANIFEST
    written = manifest.stat().st_mtime_ns if manifest.is_file() else math.inf
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != CONFIRMATION)
    newer = [path.name for path in files if path.lstat().st_mtime_ns > written + 5e9]
    if newer:
        raise FoamcgmError(
            f"{folder} has files of yours ({listed(newer)}). Move it aside and repeat the command; "
            "the runs are kept."
        )


def _keep(rounds: Rounds, design: str, case: Path) -> None:
    """The solved case, or one ready to solve if it was cleaned away; and its surface."""
    name, id_ = design.split("/")
    design_set, number = DesignSet.load(rounds.workspace, name), int(id_)
    writer = CaseWriter(rounds.reference, design_set)
    solved, points = records.run_folder(rounds.workspace, name, number), writer.points(number)
    if solved.is_dir():
        shutil.copytree(solved, case, symlinks=True)
    else:
        writer.write(case, number, points)
    if rounds.source:
        shapes: Shapes = rounds.source.shapes
        surface = case.with_name(f"{case.name}.stl")
        write_surface(surface, shapes.surface, points[shapes.mesh_points], shapes.solids)
