"""The copy of a case that its script is watched in."""

import fnmatch
import re
from collections.abc import Mapping
from pathlib import Path

from foamcgm.foam.inputs.case_files import CaseFiles
from foamcgm.foam.inputs.resolving import drawn_on
from foamcgm.foam.inputs.trees import files_under, size_of
from foamcgm.foam.layout import CONTROL, in_mesh, is_output
from foamcgm.foam.steps.scratch import Scratch
from foamcgm.study.ledger.layout import paths_in, script_texts, start_of
from foamcgm.study.workspace import SETTINGS, Workspace

MOST_UNNAMED = 1 << 26  # bytes; anything larger beside system and constant is copied only if named


def copy_case(
    workspace: Workspace, scratch: Scratch, commands: list[str], texts: Mapping[str, str]
) -> dict[str, Path]:
    """As it would be after an Allclean, with `texts` in place of some files. Returns its files."""
    case, scripts = workspace.case, script_texts(workspace.case, commands)
    named = paths_in(scripts)
    # A script that never restores the initial fields works on those in 0.
    restores = any(re.search(r"0\.ori?g|restore0Dir", text) for text in scripts)
    needed = {
        "system",
        "constant",
        *(["0"] if workspace.script in commands and not restores else []),
    }
    if initial := start_of(case)[1]:
        needed.add(initial.name)
    patterns = {name.split("/")[0] for name in named}
    tops = [
        path.name for path in case.iterdir() if path.name in needed or _is_copied(path, patterns)
    ]
    files = (file for top in tops for file in files_under(case, top))
    paths = {file: case / file for file in files if file != SETTINGS and not _is_mesh(file)}
    own = CaseFiles(case, paths, texts)
    own.write(scratch.case)
    outside = (own.relative(path) for name in own for path in drawn_on(own, name)[0])
    for name in {*outside, *named}:
        if name.startswith("../"):
            scratch.fetch(name.partition("*")[0])
    return paths


def _is_copied(path: Path, patterns: set[str]) -> bool:
    if any(fnmatch.fnmatch(path.name, pattern) for pattern in patterns):
        return path.name.startswith(".") or not is_output(path.name)
    if is_output(path.name) or (path / CONTROL).exists() or (path / "pyvenv.cfg").exists():
        return False
    return (path.stat().st_size if path.is_file() else size_of(path)) < MOST_UNNAMED


def _is_mesh(name: str) -> bool:
    """Old cases keep their blockMeshDict beside the mesh."""
    return in_mesh(name) and "Dict" not in Path(name).name
