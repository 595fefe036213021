"""Finds out how the case is meshed and solved, and keeps that with the study's mesh."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from foamcgm.errors import FoamcgmError
from foamcgm.foam.decomposed import processor_folders
from foamcgm.foam.inputs.trees import files_under
from foamcgm.foam.layout import (
    COMMON,
    MESH,
    MESH_CORE,
    has_mesh,
    in_mesh,
    in_time_folder,
    initial_folder,
    time_folders,
)
from foamcgm.foam.mesh import read_mesh
from foamcgm.foam.steps.calls import Event, failure_of
from foamcgm.foam.steps.observer import OtherCase
from foamcgm.foam.steps.plan import Once
from foamcgm.study.case.dividing import OWN_STEPS, Division, divide
from foamcgm.study.case.meshing import (
    Unsupported,
    kept_failure,
    own_mesh_of,
    refuse_unsupported,
    scratch_folder,
    signature,
)
from foamcgm.study.case.observing import KnownMesh, Observation, StartOver, observed
from foamcgm.study.ledger import own_mesh
from foamcgm.study.ledger.current import MESH_STEPS, PER_CELL, CurrentCase, plain_steps
from foamcgm.study.ledger.freshness import Freshness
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
from foamcgm.study.workspace import SETTINGS

PLAIN_MESHING = {"blockMesh": "blockMeshDict", "snappyHexMesh -overwrite": "snappyHexMeshDict"}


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
        own = own_mesh_of(workspace, stack.enter_context(scratch_folder(workspace)) / "case")
        mesher = _Mesher(current, own)
        notes = []
        try:
            seen = mesher.observe(stack, with_script=True)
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
            seen = mesher.observe(stack, with_script=False)
        yield _described(current, mesher, seen, notes)


class _Mesher:
    """Decides between the case's own mesh and its script's, and spares meshing where it can."""

    def __init__(self, current: CurrentCase, own: Path | None) -> None:
        self.current, self.workspace, self.own = current, current.workspace, own
        self.previous = previous = current.preparation
        # The case's own mesh came of the script, and so is out of date once that has changed.
        self.follows_script = bool(
            previous and previous.mesh_calls and not current.own_mesh_is_touched
        )
        self.is_unchanged = (
            current.reference is not None and not Freshness(self.workspace).reference_changes
        )
        was_own = (
            previous.own_mesh if previous else bool(current.reference and current.reference.copied)
        )
        self.is_users = own is not None or (was_own and self.is_unchanged)
        is_kept = self.is_unchanged and (was_own or previous is None)
        self.given = own or (current.reference_folder if is_kept else None)
        self.is_replayed = False

    def commands(self, with_script: bool) -> list[str]:
        workspace = self.workspace
        script = [workspace.script] if workspace.script and with_script else []
        if self.given and self.is_users and not self.follows_script:
            return script
        meshing = workspace.given_steps("mesh")
        if meshing is None and not workspace.script:
            there = (
                s
                for s, name in PLAIN_MESHING.items()
                if (workspace.case / "system" / name).is_file()
            )
            meshing = list(there) or ["blockMesh"]
        return [step for step in meshing or () if step not in script] + script

    def observe(
        self, stack: ExitStack, with_script: bool, texts: Mapping[str, str] = {}
    ) -> Observation | None:
        """None if there is nothing to run."""
        commands = self.commands(with_script)
        if not commands:
            return None
        for known in self._short_cuts():
            with suppress(StartOver):
                seen = stack.enter_context(observed(self.workspace, commands, known, texts))
                self.is_replayed = bool(known and known.calls is not None)
                break
        else:
            raise FoamcgmError(
                f"{commands[-1]} changes the mesh that the meshing steps have made. {OWN_STEPS}"
            )
        observer = seen.observer
        if observer.failure and not observer.solver_calls:
            advice = (
                "If the case is meshed beforehand, foamcgm uses that mesh."
                if not self.given
                else OWN_STEPS
            )
            failed = [call.program for call in observer.calls if failure_of(call)]
            what = (
                "a step before the solver failed" if has_mesh(observer.mesh) else "meshing failed"
            )
            where = f" in {failed[-1]}" if failed and not has_mesh(observer.mesh) else ""
            raise kept_failure(self.workspace, what + where, observer.failure, advice)
        refuse_unsupported(observer.case)
        if seen.solved and not observer.failure and not has_mesh(observer.mesh):
            raise Unsupported(
                f"{observer.solver_calls[0].program} solves without a mesh, so there are no "
                "fields to learn."
            )
        if not has_mesh(observer.mesh):
            said = observer.log.read_text(errors="replace").strip()[-300:]
            raise FoamcgmError(
                f"the meshing steps ({', '.join(commands)}) made no {MESH}. Mesh the case "
                f"yourself, or set steps {{ mesh (...); }} in {SETTINGS}.\n{said}"
            )
        return seen

    def _short_cuts(self) -> Iterator[KnownMesh | None]:
        previous = self.previous
        if previous and self.follows_script and previous.skippable and self.is_unchanged:
            by_hand = any(_is_script(self.current.case, name) for name in previous.mesh_inputs)
            yield KnownMesh(
                self.current.reference_folder, calls=previous.mesh_calls, by_hand_too=by_hand
            )
        if self.given and not self.follows_script:
            yield KnownMesh(self.given, spares_slow_meshers=True)
        yield KnownMesh(self.given) if self.given else None

    def keeps_own(self, seen: Observation) -> bool:
        """Whether the case's own mesh is neither what the script makes nor a stage of that."""
        observer = seen.observer
        meshing = [event for event in seen.events if event.meshes]
        if not (self.given and self.is_users and meshing) or observer.is_substituted:
            return False
        if any(map(MESH_CORE.fullmatch, meshing[0].read)) and not any(
            _makes_anew(e) for e in meshing
        ):
            # The script works on the mesh that it finds. Has it done so already?
            logs = (event.call.stdout for event in meshing if event.call and event.call.stdout)
            is_known = self.current.reference and own_mesh.case_has_reference_mesh(self.workspace)
            is_done = any((self.current.case / log).is_file() for log in logs)
            return bool(is_done or (is_known and not self.follows_script))
        stages = [*observer.stages, signature(observer.mesh)]
        return not self.follows_script and signature(self.given) not in stages


def _makes_anew(event: Event) -> bool:
    return any(map(MESH_CORE.fullmatch, event.written)) and not any(
        map(MESH_CORE.fullmatch, event.read)
    )


def _is_script(case: Path, name: str) -> bool:
    return name in script_names(case, [name])


def _described(
    current: CurrentCase, mesher: _Mesher, seen: Observation | None, notes: list[str]
) -> Prepared:
    workspace, case = current.workspace, current.case
    spare = (
        n
        for n in plain_layout(case)
        if not COMMON.fullmatch(n) and re.match(r"system/|constant/.+/", n)
    )
    plain = Preparation(
        inputs=current.script_inputs(
            Reads(frozenset(script_names(case, filter(None, [workspace.script]))))
        ),
        mesh_inputs=[],
        mesh_calls=[],
        skippable=False,
        stamps=own_mesh.stamps(case),
        own_mesh=True,
        spare_inputs=current.script_inputs(Reads(frozenset(spare))) if mesher.is_users else {},
        in_parallel=False,
        start=start_of(case)[0],
        copies={},
        made={},
        removed=[],
        steps=workspace.given_steps("solve") or ([] if seen else plain_steps(workspace)),
        solver="",
        left_out=[],
        notes=notes,
    )
    if seen is None:
        assert mesher.given is not None
        return Prepared(_with_joined_fields(current, plain, mesher.given), mesher.given, [])
    observer, keeps_own = seen.observer, mesher.keeps_own(seen)
    logs = [*observer.case.glob("log.*"), *observer.scratch.folder.glob("log.*")]
    division = divide(workspace, seen)
    found = replace(
        plain,
        **_layout(current, division),
        **_meshing(current, mesher, seen, division, keeps_own),
        start=division.start,
        steps=division.steps,
        solver=next((Path(call.program).name for call in reversed(observer.solver_calls)), ""),
        left_out=division.plan.left_out + [call.command for _, call in observer.withheld],
        fault=division.fault,
        complete=division.complete,
        compared=division.compared,
    )
    if not keeps_own:
        return Prepared(found, observer.mesh, logs)
    assert mesher.given is not None
    note = f"The case's own mesh is used. {seen.commands[-1]} would now make another."
    per_cell = [
        n
        for n, o in division.files.items()
        if in_time_folder(n) and isinstance(o, Path) and is_per_cell(o)
    ]
    if (
        per_cell
        and read_mesh(observer.mesh / MESH).topology != read_mesh(mesher.given / MESH).topology
    ):
        fault = (
            f"{per_cell[0]} is made for the mesh of {seen.commands[-1]}, which is not the "
            f"case's own. Remove {MESH}."
        )
        found = replace(found, fault=fault)
    return Prepared(replace(found, notes=[*notes, note]), mesher.given, [])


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


def _layout(current: CurrentCase, division: Division) -> dict[str, Any]:
    plain, files = plain_layout(current.case), division.files
    return {
        "copies": {n: o for n, o in files.items() if isinstance(o, str) and plain.get(n) != o},
        "made": {
            n: keep_file(current.frozen_folder, o) for n, o in files.items() if isinstance(o, Path)
        },
        "removed": sorted(plain.keys() - files.keys()),
    }


def _meshing(
    current: CurrentCase, mesher: _Mesher, seen: Observation, division: Division, keeps_own: bool
) -> dict[str, Any]:
    """What the preparation rests on, and which of that the mesh does."""
    case, found = current.case, division.plan
    meshing = list(itertools.takewhile(lambda event: not event.solves, seen.events))
    meshing = [event for event in meshing if event.meshes]
    programs = [event for event in meshing if event.call and event.call.foam]
    scripts, for_mesh = set(script_names(case, seen.commands)), set(found.meshed_from)
    if len(programs) < len(meshing) or not seen.solved:
        for_mesh |= set(
            script_names(
                case,
                [
                    c
                    for c in seen.commands
                    if meshing and (c != current.workspace.script or len(seen.commands) == 1)
                ],
            )
        )
    if any(in_time_folder(name) and not in_mesh(name) for event in programs for name in event.read):
        for_mesh.add(PER_CELL)
    tested = (
        n for n in paths_in(script_texts(case, seen.commands)) if re.fullmatch(r"system/[\w.]+", n)
    )
    copied = {
        own.rpartition("/")[0] + "/"
        for name, own in _layout(current, division)["copies"].items()
        if in_time_folder(name) and "/" in own
    }
    names = {
        *(found.consumed | scripts | for_mesh | copied - {f"{division.start}/"}),
        *(name for name in tested if not (case / name).exists()),
        *(f"${name}" for name in variables_of(case, seen.commands)),
        *map(str, seen.observer.scratch.elsewhere),
    }
    initial = start_of(case)[1]
    if (
        initial
        and initial.name != division.start
        and any("0/*" in text for text in script_texts(case, seen.commands))
    ):
        names.add(f"{initial.name}/")  # the steps name each field that the shell found
    previous = mesher.previous
    if mesher.is_replayed and previous:  # the meshers did not run, and nothing of theirs changed
        kept = ("mesh_inputs", "mesh_calls", "skippable", "own_mesh", "spare_inputs", "in_parallel")
        inputs = current.script_inputs(
            Reads(frozenset(names | set(previous.mesh_inputs) - {MESH_STEPS}))
        )
        return {key: getattr(previous, key) for key in kept} | {"inputs": inputs}
    is_scripts = bool(meshing) and not keeps_own
    others = (
        n for event in programs for n in event.written if n.startswith(("system/", "constant/"))
    )
    return {
        "inputs": current.script_inputs(Reads(frozenset(names))),
        "mesh_inputs": sorted({*for_mesh, MESH_STEPS}) if is_scripts else [],
        "mesh_calls": [
            MeshCall(words=e.call.words, read=e.meanings) for e in programs if e.call and is_scripts
        ],
        "skippable": division.once == Once.MESH and all(map(in_mesh, others)),
        "own_mesh": mesher.is_users and (not is_scripts or seen.observer.is_substituted),
        "in_parallel": any(event.call and event.call.parallel for event in meshing),
    }


def is_parallel_twin(current: CurrentCase) -> bool:
    """Whether the case's own mesh is the study's as the script makes it on several processors."""
    preparation = current.preparation
    if not (preparation and preparation.in_parallel) or preparation.own_mesh:
        return False
    with scratch_folder(current.workspace) as folder:
        own = own_mesh_of(current.workspace, folder / "case")
        meshes = [read_mesh(root / MESH) for root in (own, current.reference_folder) if root]
    if len(meshes) < 2 or len({tuple(p.name for p in m.patches if p.size) for m in meshes}) > 1:
        return False
    boxes = [
        np.ptp(m.points[m.polygons(p).vertices], axis=0)
        for m in meshes
        for p in m.patches
        if p.size
    ]
    ours, theirs = np.split(np.array(boxes), 2)
    is_alike = np.allclose(ours, theirs, atol=0.01 * ours.max(axis=1, keepdims=True))
    return is_alike and math.isclose(*(mesh.cells.count for mesh in meshes), rel_tol=0.01)


@contextmanager
def observed_with(current: CurrentCase, texts: Mapping[str, str]) -> Iterator[Observation | None]:
    """The script at work on the case, with other texts in some of its files."""
    with ExitStack() as stack:
        own = own_mesh_of(
            current.workspace, stack.enter_context(scratch_folder(current.workspace)) / "case"
        )
        yield _Mesher(current, own).observe(stack, with_script=True, texts=texts)
