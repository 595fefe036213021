"""Meshes the case afresh with its own steps: finer, and from deformed surface files."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from foamcgm.errors import FoamcgmError
from foamcgm.foam import control
from foamcgm.foam.boundary import SIDES
from foamcgm.foam.expansion import parse_dictionary
from foamcgm.foam.layout import has_mesh
from foamcgm.foam.reading import read_text
from foamcgm.foam.steps.calls import Call
from foamcgm.foam.steps.scratch import Scratch
from foamcgm.foam.surfaces import SUFFIXES, suffix_of
from foamcgm.geometry.mapping.following import MovingWall
from foamcgm.geometry.surface import Surface
from foamcgm.study import store
from foamcgm.study.case.clean_copy import copy_case
from foamcgm.study.case.mesher import PLAIN_MESHING
from foamcgm.study.case.reference import Reference
from foamcgm.study.case.scratch import scratch_folder
from foamcgm.study.case.script_observer import ScriptObserver
from foamcgm.study.case.surface_files import LEAST_SHARE, WHOLE, read_as_triangles, write_split
from foamcgm.study.workspace import Workspace

FINER = {2: 1.6, 3: 1.5}  # by dimensions: the factor on the cells along each
BLOCK = re.compile(r"(hex\s*\([^()]*\)[^()]*\()([\d.\s]+)(?=\))")
REFINED = "// Refined by foamcgm"


@dataclass(frozen=True)
class Geometry:
    wall: MovingWall
    is_deformed: bool = True  # and not the original


@dataclass(frozen=True)
class Remeshed:
    folder: Path  # that holds the mesh, under constant
    surfaces: list[Surface]  # that the patches were meshed from, if files give the whole of them


def meshing_commands(workspace: Workspace) -> list[list[str]]:
    """What may mesh the case, the likeliest first."""
    if given := workspace.given_steps("mesh"):
        return [given]
    system, script = workspace.case / "system", [workspace.script] if workspace.script else []
    plain = [step for step, name in PLAIN_MESHING.items() if (system / name).is_file()]
    if script and (workspace.case / "Allrun.pre").is_file():
        plain = ["./Allrun.pre"]
    choices = [script, plain + script] if script and plain else [plain + script]
    return [commands for commands in choices if commands]


@contextmanager
def remeshed(
    reference: Reference, commands: list[str], geometry: Geometry | None
) -> Iterator[Remeshed | None]:
    """None if the commands make no mesh."""
    workspace = reference.workspace
    with scratch_folder(workspace) as folder:
        scratch = Scratch(folder, workspace.case)
        copy_case(workspace, scratch, commands, {})
        is_thin = any(patch.kind in SIDES and patch.size for patch in reference.mesh.patches)
        observer = _Remesher(scratch, workspace, FINER[2 if is_thin else 3], geometry)
        with workspace.busy("Making the second mesh"), suppress(FoamcgmError):
            observer.run(commands)
        if not observer.mesh.exists():
            observer.keep_mesh()
        surfaces = observer.surfaces if observer.covered.mean() >= WHOLE else []
        yield Remeshed(observer.mesh, surfaces) if has_mesh(observer.mesh) else None


class _Remesher(ScriptObserver):
    """Changes each file just before a program may read it, however the script came by it."""

    def __init__(
        self, scratch: Scratch, workspace: Workspace, finer: float, geometry: Geometry | None
    ) -> None:
        super().__init__(scratch, workspace, None, 1)
        self._finer, self._geometry = finer, geometry
        self.surfaces: list[Surface] = []
        self.covered = np.zeros(len(geometry.wall.points) if geometry else 1, dtype=bool)
        self._seen: set[tuple[str, int]] = set()
        self._ours: set[str] = set()  # the files that we changed, and all that was made of them

    def allows(self, call: Call) -> bool:
        if call.foam and not self.solver_calls:
            for event in self.events:
                if event.read & self._ours:
                    self._ours |= event.written.keys()
            if call.program == "blockMesh":
                self._refine_blocks(call)
            for name in list(self.watcher.names()):
                self._look_at(name)
        return super().allows(call)

    def _refine_blocks(self, call: Call) -> None:
        given = call.words[call.words.index("-dict") + 1 :][:1] if "-dict" in call.words else []
        places = (self.case / call.folder / name for name in (*given, "system/blockMeshDict"))
        path = next(filter(Path.is_file, places), None)
        text = path and path.parent.name == "system" and control.evaluated(path)
        if not (path and text) or REFINED in read_text(path):
            return

        def finer(block: re.Match[str]) -> str:
            counts = (round(float(word)) for word in block[2].split())
            return block[1] + " ".join(
                str(math.ceil(self._finer * n) if n > 1 else 1) for n in counts
            )

        blocks = BLOCK.sub(finer, parse_dictionary(text, path).text("blocks"))
        store.write_file(
            path,
            f"{read_text(path)}\n{REFINED}\nblocks {blocks};\n".encode("utf-8", "surrogateescape"),
        )

    def _look_at(self, name: str) -> None:
        path, geometry = self.case / name, self._geometry
        if geometry is None or suffix_of(path) not in SUFFIXES or name in self._ours:
            return
        if not path.is_file() or (name, path.stat().st_mtime_ns) in self._seen:
            return
        self._seen.add((name, path.stat().st_mtime_ns))
        with suppress(FoamcgmError):  # what we cannot read is no geometry of ours
            read, wall = read_as_triangles(self.workspace, path), geometry.wall
            covered = wall.distances(read.surface) <= wall.reach
            if covered.mean() >= LEAST_SHARE:
                # The file may be a link to the user's own, so it is replaced and not written to.
                deformed = geometry.is_deformed and write_split(self.workspace, path, read, wall)
                self.surfaces.append(deformed or read.surface)
                self.covered |= covered
                self._ours.add(name)
        self.watcher.forget(name)
