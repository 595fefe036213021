"""Finds out how the case is meshed and solved, and keeps that with the study's mesh."""

import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from foamcgm.errors import FoamcgmError
from foamcgm.foam.decomposed import processor_folders
from foamcgm.foam.inputs.trees import files_under
from foamcgm.foam.layout import (
    COMMON,
    MESH,
    in_mesh,
    in_time_folder,
    initial_folder,
    time_folders,
)
from foamcgm.foam.mesh import read_mesh
from foamcgm.foam.steps.calls import Call, Event
from foamcgm.foam.steps.observer import OtherCase
from foamcgm.foam.steps.obstacles import measures_mesh
from foamcgm.foam.steps.plan import Once
from foamcgm.study.case.dividing import OWN_STEPS, Division, divide
from foamcgm.study.case.mesher import Mesher
from foamcgm.study.case.meshing import Unsupported, refuse_unsupported
from foamcgm.study.case.observing import Observation
from foamcgm.study.ledger import own_mesh
from foamcgm.study.ledger.current import MESH_STEPS, PER_CELL, CurrentCase, plain_steps
from foamcgm.study.ledger.inputs import Reads
from foamcgm.study.ledger.layout import (
    is_per_cell,
    paths_in,
    plain_layout,
    script_names,
    script_texts,
    start_of,
    variables_of,
)
from foamcgm.study.manifests.case import MeshCall, Preparation
from foamcgm.study.store.blobs import keep_file


@dataclass(frozen=True)
class Prepared:
    preparation: Preparation
    mesh: Path  # the folder that holds it, under constant
    logs: list[Path]


@contextmanager
def prepared(current: CurrentCase) -> Iterator[Prepared]:
    workspace = current.workspace
    refuse_unsupported(current.case)
    with ExitStack() as stack:
        mesher = Mesher(current, stack)
        notes = []
        try:
            seen = mesher.observe(with_script=True)
        except Unsupported:
            raise
        except FoamcgmError as error:
            # Steps that the user wrote do without the script, if they or the case have a mesh.
            meshing = workspace.given_steps("mesh")
            is_meshed = mesher.given or (meshing and workspace.script not in meshing)
            if not (workspace.script and is_meshed and workspace.given_steps("solve") is not None):
                if isinstance(error, OtherCase):
                    raise FoamcgmError(f"{error} {OWN_STEPS}") from None
                raise
            notes = [f"{workspace.script} was not compared with the steps, as {error}"]
            seen = mesher.observe(with_script=False)
        plain = _as_it_stands(current, mesher, notes)
        if seen:
            yield _as_observed(current, mesher, seen, plain)
        else:
            assert mesher.given is not None
            plain = replace(plain, steps=workspace.given_steps("solve") or plain_steps(workspace))
            yield Prepared(_with_joined_fields(current, plain, mesher.given), mesher.given, [])


def _as_it_stands(current: CurrentCase, mesher: Mesher, notes: list[str]) -> Preparation:
    """Of a case that has its mesh, and nothing to do before the solver."""
    case, script = current.case, current.workspace.script
    may_mesh = (name for name in plain_layout(case) if re.match(r"system/|constant/.+/", name))
    spare = Reads(frozenset(name for name in may_mesh if not COMMON.fullmatch(name)))
    return Preparation(
        inputs=current.script_inputs(Reads(frozenset(script_names(case, [script or ""])))),
        stamps=own_mesh.stamps(case),
        own_mesh=True,
        spare_inputs=current.script_inputs(spare) if mesher.is_users else {},
        start=start_of(case)[0],
        notes=notes,
    )


def _as_observed(
    current: CurrentCase, mesher: Mesher, seen: Observation, plain: Preparation
) -> Prepared:
    observer, keeps_own = seen.observer, mesher.keeps_own(seen)
    logs = [*observer.case.glob("log.*"), *observer.scratch.folder.glob("log.*")]
    division = divide(current.workspace, seen)
    layout, files = plain_layout(current.case), division.files
    copies = {
        name: own for name, own in files.items() if isinstance(own, str) and layout.get(name) != own
    }
    made = {name: path for name, path in files.items() if isinstance(path, Path)}
    found = replace(
        plain,
        start=division.start,
        copies=copies,
        made={name: keep_file(current.frozen_folder, path) for name, path in made.items()},
        removed=sorted(layout.keys() - files.keys()),
        steps=division.steps,
        solver=next((Path(call.program).name for call in reversed(observer.solver_calls)), ""),
        left_out=division.plan.left_out + [call.command for _, call in observer.withheld],
        fault=division.fault,
        measures_mesh="" if current.workspace.given_steps("solve") else measures_mesh(seen.events),
        complete=division.complete,
        compared=division.compared,
    )
    for_mesh = _mesh_inputs(current, seen, division)
    if mesher.is_replayed and mesher.previous:
        found = _with_earlier_meshing(found, mesher.previous)
    elif seen.meshing and not keeps_own:
        found = _with_meshing(found, seen, division, for_mesh, mesher.is_users)
    names = _script_inputs(current, seen, division, copies) | for_mesh | set(found.mesh_inputs)
    found = replace(found, inputs=current.script_inputs(Reads(frozenset(names - {MESH_STEPS}))))
    if not keeps_own:
        return Prepared(found, observer.mesh, logs)
    assert mesher.given is not None
    script = seen.commands[-1]
    per_cell = [name for name, path in made.items() if in_time_folder(name) and is_per_cell(path)]
    if (
        per_cell
        and len({read_mesh(root / MESH).topology for root in (observer.mesh, mesher.given)}) > 1
    ):
        fault = f"{per_cell[0]} is made for the mesh of {script}, which is not the case's own."
        found = replace(found, fault=f"{fault} Remove {MESH}.")
    note = f"The case's own mesh is used. {script} would now make another."
    return Prepared(replace(found, notes=[*found.notes, note]), mesher.given, [])


def _programs(seen: Observation) -> list[tuple[Call, Event]]:
    """Of OpenFOAM, which made the mesh."""
    return [(event.call, event) for event in seen.meshing if event.call and event.call.foam]


def _with_meshing(
    found: Preparation, seen: Observation, division: Division, inputs: set[str], is_users: bool
) -> Preparation:
    written = (name for _, event in _programs(seen) for name in event.written)
    lasting = (name for name in written if name.startswith(("system/", "constant/")))
    return replace(
        found,
        mesh_inputs=sorted({*inputs, MESH_STEPS}),
        mesh_calls=[
            MeshCall(words=call.words, read=event.meanings) for call, event in _programs(seen)
        ],
        skippable=division.once == Once.MESH and all(map(in_mesh, lasting)),
        own_mesh=is_users and seen.observer.is_substituted,
        in_parallel=any(call.parallel for call, _ in _programs(seen)),
    )


def _with_earlier_meshing(found: Preparation, previous: Preparation) -> Preparation:
    return replace(
        found,
        mesh_inputs=previous.mesh_inputs,
        mesh_calls=previous.mesh_calls,
        skippable=previous.skippable,
        own_mesh=previous.own_mesh,
        spare_inputs=previous.spare_inputs,
        in_parallel=previous.in_parallel,
    )


def _mesh_inputs(current: CurrentCase, seen: Observation, division: Division) -> set[str]:
    names, programs = set(division.plan.meshed_from), _programs(seen)
    # A script that only meshes, or that works on the mesh itself, is one of the mesh's sources.
    if seen.meshing and (len(programs) < len(seen.meshing) or not seen.solved):
        meshing = [command for command in seen.commands if command != current.workspace.script]
        names.update(script_names(current.case, meshing or seen.commands))
    if any(in_time_folder(n) and not in_mesh(n) for _, event in programs for n in event.read):
        names.add(PER_CELL)
    return names


def _script_inputs(
    current: CurrentCase, seen: Observation, division: Division, copies: Mapping[str, str]
) -> set[str]:
    """All else that may make the script do something other than it did."""
    case, texts = current.case, script_texts(current.case, seen.commands)
    names = division.plan.consumed | {*script_names(case, seen.commands)}
    names.update(f"${name}" for name in variables_of(case, seen.commands))
    names.update(map(str, seen.observer.scratch.elsewhere))
    # A test for a file opens nothing.
    tested = (name for name in paths_in(texts) if re.fullmatch(r"system/[\w.]+", name))
    names.update(name for name in tested if not (case / name).exists())
    # A folder that it copies, or whose files the shell lists, may gain a field.
    folders = {own.rpartition("/")[0] for name, own in copies.items() if in_time_folder(name)}
    initial = start_of(case)[1]
    if initial and any("0/*" in text for text in texts):
        folders.add(initial.name)
    return names | {f"{folder}/" for folder in folders - {"", division.start}}


def _with_joined_fields(current: CurrentCase, plain: Preparation, joined: Path) -> Preparation:
    """Where only the processors have initial fields."""
    case = current.case
    if (
        initial_folder(case)
        or joined in (case, current.reference_folder)
        or not time_folders(joined)
    ):
        return plain
    start = time_folders(joined)[0].name
    folders = [f"{part.name}/{start}" for part in processor_folders(case)]
    parts = {name for folder in folders for name in (f"{folder}/", *files_under(case, folder))}
    made = {
        name: keep_file(current.frozen_folder, joined / name) for name in files_under(joined, start)
    }
    inputs = current.script_inputs(Reads(frozenset(parts)))
    return replace(plain, start=start, made=made, inputs=inputs)
