"""Chooses how to divide what was observed into a frozen case and steps, and proves the choice."""

from dataclasses import dataclass, replace

from foamcgm.errors import listed
from foamcgm.foam.inputs.case_files import CaseFiles
from foamcgm.foam.inputs.resolving import resolved
from foamcgm.foam.layout import MESH, in_mesh, in_time_folder
from foamcgm.foam.mesh import read_mesh
from foamcgm.foam.steps.commands import words_of
from foamcgm.foam.steps.obstacles import after_first_solver
from foamcgm.foam.steps.plan import RECORDED, Once, Origin, Plan, plan
from foamcgm.study.case.meshing import mesh_files
from foamcgm.study.case.observing import Observation
from foamcgm.study.case.scratch import kept_failure
from foamcgm.study.case.trial import differing_fields, last_time, trial
from foamcgm.study.ledger.current import extra_files, plain_steps
from foamcgm.study.ledger.layout import plain_layout, script_texts, start_of
from foamcgm.study.workspace import SETTINGS, Workspace

OWN_STEPS = (
    f'Name steps of your own in {SETTINGS}: steps {{ script none; mesh ("./Allmesh"); '
    'solve ("./Allsolve"); }. `foamcgm init --script` takes another script, or none.'
)


@dataclass(frozen=True)
class Division:
    plan: Plan
    once: Once
    files: dict[str, Origin]  # of a run, without the mesh
    start: str
    steps: list[str]
    fault: str = ""
    complete: bool = True
    compared: bool = False


def divide(workspace: Workspace, seen: Observation) -> Division:
    """The first way in which a run's first steps give what the case's own do."""
    observer, candidates = seen.observer, _candidates(workspace, seen)
    first = candidates[0]
    if not seen.solved:
        if len(candidates) == 1:
            return first
        observer.provide_fields(unless_any=False)
        observer.run(after_script(workspace))
    if observer.failure:
        error = kept_failure(workspace, "the case does not run", observer.failure)
        return replace(first, fault=str(error), complete=False)
    is_given = workspace.given_steps("solve") is not None
    if obstacle := _obstacle(workspace, seen, first.plan):
        # Steps that the user wrote may deal with it, and cannot be compared.
        return first if is_given else replace(first, fault=f"{obstacle}. {OWN_STEPS}")
    mesh, causes = read_mesh(observer.mesh / MESH), []
    for candidate in candidates:
        paths = {name: workspace.case / origin for name, origin in candidate.files.items()}
        paths |= {
            name: workspace.case / name
            for name in extra_files(workspace, candidate.steps)
            if name not in paths
        }
        files = resolved(CaseFiles(workspace.case, paths))
        files = replace(files, paths=dict(files.paths) | mesh_files(observer.mesh))
        with trial(workspace, files, candidate.steps) as ours:
            if ours.failure and not (is_given and ours.has_solved):
                causes.append(f"fails where the script does not: {ours.failure.reason}")
            elif differing := differing_fields(ours.result, last_time(observer), mesh):
                causes.append(
                    f"differs from the script's own in {listed(differing)} after the first steps."
                )
            else:
                return replace(candidate, compared=True)
    script = seen.commands[-1]
    advice = OWN_STEPS
    if is_given and seen.solved:
        advice = (
            f"{script} does: {'; '.join(first.plan.steps)}. Remove steps/solve from {SETTINGS} to "
            "follow it, or add steps { script none; } if your steps are meant to differ."
        )
    steps, cause = ", ".join(candidates[-1].steps), causes[-1].replace("the script", script)
    fault = f"a run of {steps} {cause} {advice}"
    return replace(first, fault=fault, compared=True)


def _obstacle(workspace: Workspace, seen: Observation, found: Plan) -> str:
    observer = seen.observer
    later = [event.call for event in found.after_the_solver if event.call]
    last = max(map(observer.calls.index, later), default=0)
    for _, call in observer.withheld:
        stays = all(observer.scratch.is_inside(word, call.folder) for word in call.words[1:])
        if stays and observer.calls.index(call) < last:
            return f"{call.program}, after the solver, may change what {later[-1].program} writes"
    texts = script_texts(workspace.case, seen.commands)
    return after_first_solver(seen.events, found.after_the_solver, texts)


def after_script(workspace: Workspace) -> list[str]:
    """What solves a case whose script only prepares it."""
    return workspace.given_steps("solve") or plain_steps(workspace)


def _candidates(workspace: Workspace, seen: Observation) -> list[Division]:
    given, meshing = workspace.given_steps("solve"), workspace.given_steps("mesh") or []
    ways = [Once.MESH, Once.MESHING]
    # All that the user names as meshing steps is done once.
    if given is not None and (not seen.solved or workspace.script in meshing):
        ways.append(Once.PREPARING)
    again = {word for step in given or () for word in words_of(step)}
    candidates: list[Division] = []
    for once in ways:
        found = plan(seen.events, seen.sources, once, again)
        start = _start(workspace, seen, found)
        steps = found.steps if seen.solved else found.steps + after_script(workspace)
        steps = steps if given is None else given
        files = _run_files(workspace, seen, found, start)
        if not any((other.files, other.steps) == (files, steps) for other in candidates):
            candidates.append(Division(found, once, files, start, steps))
    return candidates


def _start(workspace: Workspace, seen: Observation, found: Plan) -> str:
    """The first time, which a script may have chosen."""
    solver = next((event for event in seen.events if event.solves), None)
    read = {name.split("/")[0] for name in (solver.read if solver else ()) if in_time_folder(name)}
    kept = {time for time in read if any(name.startswith(f"{time}/") for name in found.files)}
    return max(kept, key=float, default=start_of(workspace.case)[0])


def _run_files(
    workspace: Workspace, seen: Observation, found: Plan, start: str
) -> dict[str, Origin]:
    wanted = ("system/", "constant/", f"{start}/", f"{RECORDED}/")
    files = {
        name: origin
        for name, origin in found.files.items()
        if name.startswith(wanted) or (name in found.needed and not name.startswith("../"))
        if not in_mesh(name) and name != f"{start}/uniform/time"
    }
    if seen.solved:
        return {**seen.observer.provided, **files}
    fields = {
        n: own for n, own in plain_layout(workspace.case).items() if n.startswith(f"{start}/")
    }
    return {name: own for name, own in fields.items() if f"{name}.gz" not in files} | files
