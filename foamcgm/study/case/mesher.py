"""Decides between the case's own mesh and its script's, and spares meshing where it can."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress

import numpy as np

from foamcgm.errors import FoamcgmError
from foamcgm.foam.layout import MESH, MESH_CORE, has_mesh
from foamcgm.foam.mesh import read_mesh
from foamcgm.foam.steps.calls import Event, failure_of
from foamcgm.study.case.dividing import OWN_STEPS
from foamcgm.study.case.meshing import Unsupported, own_mesh_of, refuse_unsupported, signature
from foamcgm.study.case.observing import Observation, observed
from foamcgm.study.case.scratch import kept_failure, scratch_folder
from foamcgm.study.case.script_observer import KnownMesh, StartOver
from foamcgm.study.ledger import own_mesh
from foamcgm.study.ledger.current import CurrentCase
from foamcgm.study.ledger.freshness import Freshness
from foamcgm.study.ledger.layout import script_names
from foamcgm.study.workspace import SETTINGS

PLAIN_MESHING = {"blockMesh": "blockMeshDict", "snappyHexMesh -overwrite": "snappyHexMeshDict"}


class Mesher:
    def __init__(self, current: CurrentCase, stack: ExitStack) -> None:
        """What it makes lasts as long as the stack."""
        self.current, self.workspace, self._stack = current, current.workspace, stack
        self.previous = previous = current.preparation
        reference = current.reference
        own = own_mesh_of(
            self.workspace, stack.enter_context(scratch_folder(self.workspace)) / "own"
        )
        # The case's own mesh came of the script, and so is out of date once that has changed.
        self.follows_script = (
            bool(previous and previous.mesh_calls) and not current.own_mesh_is_touched
        )
        self.is_unchanged = bool(reference) and not Freshness(self.workspace).reference_changes
        was_own = previous.own_mesh if previous else bool(reference and reference.copied)
        # After an Allclean, the study's copy stands in for the case's own mesh.
        self.is_users = own is not None or (was_own and self.is_unchanged)
        is_kept = self.is_unchanged and (was_own or previous is None)
        self.given = own or (current.reference_folder if is_kept else None)
        self.is_replayed = False
        # Where no script makes the mesh, the case's dictionaries do.
        self.meshes_first = not self.workspace.script

    def observe(self, with_script: bool, texts: Mapping[str, str] = {}) -> Observation | None:
        """None if there is nothing to run. `texts` stand in for some of the case's files."""
        commands = self._commands(with_script)
        if not commands:
            return None
        for known in self._short_cuts():
            with suppress(StartOver):
                seen = self._stack.enter_context(observed(self.workspace, commands, known, texts))
                self.is_replayed = bool(known and known.calls is not None)
                if seen.observer.failure and not (known or seen.meshing or self.meshes_first):
                    self.meshes_first = True  # the script may expect a mesh
                    with suppress(FoamcgmError):
                        return self.observe(with_script, texts)
                self._refuse_if_unmeshed(seen)
                return seen
        raise FoamcgmError(
            f"{commands[-1]} changes the mesh that the meshing steps have made. {OWN_STEPS}"
        )

    def keeps_own(self, seen: Observation) -> bool:
        """Whether the case's own mesh is neither what the script makes nor a stage of that."""
        observer, meshing = seen.observer, seen.meshing
        if not (self.given and self.is_users and meshing) or observer.is_substituted:
            return False
        if _has_core(meshing[0].read) and not any(map(_makes_anew, meshing)):
            # The script works on the mesh that it finds. Has it done so already?
            logs = (event.call.stdout for event in meshing if event.call and event.call.stdout)
            is_known = self.current.reference and own_mesh.case_has_reference_mesh(self.workspace)
            is_done = any((self.current.case / log).is_file() for log in logs)
            return bool(is_done or (is_known and not self.follows_script))
        stages = [*observer.stages, signature(observer.mesh)]
        return not self.follows_script and signature(self.given) not in stages

    def _commands(self, with_script: bool) -> list[str]:
        workspace = self.workspace
        script = [workspace.script] if workspace.script and with_script else []
        if self.given and self.is_users and not self.follows_script:
            return script
        meshing = workspace.given_steps("mesh")
        if (
            meshing is None
            and self.meshes_first
            and script
            and (workspace.case / "Allrun.pre").is_file()
        ):
            meshing = ["./Allrun.pre"]
        elif meshing is None and self.meshes_first:
            system = workspace.case / "system"
            meshing = [step for step, name in PLAIN_MESHING.items() if (system / name).is_file()]
            meshing = meshing or ["blockMesh"]
        return [step for step in meshing or () if step not in script] + script

    def _short_cuts(self) -> Iterator[KnownMesh | None]:
        """The quickest first."""
        previous, current = self.previous, self.current
        if previous and self.follows_script and previous.skippable and self.is_unchanged:
            by_hand = bool(script_names(current.case, previous.mesh_inputs))
            yield KnownMesh(
                current.reference_folder, calls=previous.mesh_calls, by_hand_too=by_hand
            )
        if self.given and not self.follows_script:
            yield KnownMesh(self.given, spares_slow_meshers=True)
        yield KnownMesh(self.given) if self.given else None

    def _refuse_if_unmeshed(self, seen: Observation) -> None:
        observer = seen.observer
        is_meshed = has_mesh(observer.mesh)
        if observer.failure and not observer.solver_calls:
            failed = [call.program for call in observer.calls if failure_of(call)]
            what = f"meshing failed in {failed[-1]}" if failed else "meshing failed"
            advice = "If the case is meshed beforehand, foamcgm uses that mesh."
            if is_meshed:
                what, advice = "a step before the solver failed", OWN_STEPS
            raise kept_failure(self.workspace, what, observer.failure, advice)
        refuse_unsupported(observer.case)
        if is_meshed:
            return
        if seen.solved and not observer.failure:
            solver = observer.solver_calls[0].program
            raise Unsupported(f"{solver} solves without a mesh, so there are no fields to learn.")
        said = observer.log.read_text(errors="replace").strip()[-300:]
        raise FoamcgmError(
            f"the meshing steps ({', '.join(seen.commands)}) made no {MESH}. Mesh the case "
            f"yourself, or set steps {{ mesh (...); }} in {SETTINGS}.\n{said}"
        )


def _has_core(names: Iterable[str]) -> bool:
    return any(map(MESH_CORE.fullmatch, names))


def _makes_anew(event: Event) -> bool:
    return _has_core(event.written) and not _has_core(event.read)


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
