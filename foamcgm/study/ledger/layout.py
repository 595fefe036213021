"""Which of the case's files a run gets, and under which names. Needs no NumPy."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from foamcgm.errors import FoamcgmError
from foamcgm.foam.expansion import read_dictionary
from foamcgm.foam.inputs.case_files import MOST_HANDWRITTEN, CaseFiles
from foamcgm.foam.inputs.resolving import beside
from foamcgm.foam.inputs.trees import files_under
from foamcgm.foam.layout import CONTROL, in_mesh, initial_folder, is_time, time_folders
from foamcgm.foam.reading import read_text
from foamcgm.foam.steps.commands import SURROUNDINGS
from foamcgm.study.workspace import SETTINGS

VARIABLE = re.compile(r"\$\{?([A-Za-z_]\w*)")


def start_of(case: Path) -> tuple[str, Path | None]:
    """The time that a run starts from, and the folder that has its fields."""
    initial = initial_folder(case)
    with suppress(FoamcgmError):
        entries = read_dictionary(case / CONTROL)
        time = entries.text("startTime") if entries.text("startFrom") == "startTime" else ""
        if is_time(time) and float(time):
            for folder in time_folders(case):
                if float(folder.name) == float(time):
                    return folder.name, folder
    return "0" if initial is None or initial.name.startswith("0.or") else initial.name, initial


def plain_layout(case: Path) -> dict[str, str]:
    """Each file of a run but the mesh, with its name in the case."""
    own = (file for top in ("system", "constant") for file in files_under(case, top))
    layout = {file: file for file in own if file != SETTINGS and not in_mesh(file)}
    start, initial = start_of(case)
    for file in files_under(initial, ".") if initial else ():
        if initial and not file.startswith(("polyMesh/", "uniform/time")):
            layout[f"{start}/{file}"] = f"{initial.name}/{file}"
    return layout


def script_names(case: Path, commands: Iterable[str]) -> list[str]:
    """The scripts in the case that the commands name, and those that these name."""
    texts, names = list(commands), []
    for text in texts:
        for name in sorted(paths_in([text])):
            if name not in names and _is_script(case / name):
                names.append(name)
                texts.append(_code_of(case / name))
    return names


def script_texts(case: Path, commands: Iterable[str]) -> list[str]:
    commands = list(commands)
    return commands + [_code_of(case / name) for name in script_names(case, commands)]


def _code_of(script: Path) -> str:
    return re.sub(r"(?m)^\s*#.*", "", read_text(script))


def _is_script(path: Path) -> bool:
    if not os.path.isfile(path) or path.stat().st_size > MOST_HANDWRITTEN:  # noqa: PTH113
        return False
    start = path.read_bytes()[:4096]
    return start.startswith(b"#!") or path.suffix in (".sh", ".py") or path.name.startswith("All")


def paths_in(texts: Iterable[str]) -> set[str]:
    """The words that may be paths, from the case's folder on."""
    words = (word for text in texts for word in re.findall(r"[\w.+*/-]{1,200}", text))
    names = {os.path.normpath(word.lstrip("/")) for word in words if word.strip("./*")}
    return {name for name in names if not name.startswith("-")}


def named_by(case: Path, commands: Iterable[str]) -> list[str]:
    """The files beside system and constant that these commands and their scripts name."""
    names = {name for name in paths_in(script_texts(case, commands)) if not name.startswith("..")}
    return beside(CaseFiles(case, {}), names)


def variables_of(case: Path, commands: Iterable[str]) -> list[str]:
    names = {name for text in script_texts(case, commands) for name in VARIABLE.findall(text)}
    return sorted(name for name in names if not SURROUNDINGS.fullmatch(name))


def per_cell_fields(case: Path) -> list[str]:
    """The initial fields that depend on how the cells are numbered."""
    initial = start_of(case)[1]
    files = (initial / file for file in files_under(initial, ".")) if initial else ()
    return [path.name for path in files if is_per_cell(path)]


def is_per_cell(path: Path) -> bool:
    with path.open("rb") as stream:
        return path.suffix == ".gz" or b"nonuniform" in stream.read(MOST_HANDWRITTEN)
