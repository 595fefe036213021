"""Cuts a case loose from its surroundings: files elsewhere, and environment variables."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from foamcgm.foam import installation
from foamcgm.foam.expansion import COMMENT
from foamcgm.foam.inputs.case_files import CaseFiles
from foamcgm.foam.inputs.trees import files_under
from foamcgm.foam.layout import OWN_FOLDERS, is_output
from foamcgm.foam.reading import Reading

OUTSIDE = "constant/outside"  # where a run has its copies of tables that lie outside the case
QUOTED = re.compile(rf'{COMMENT}|#s?include\w*\s+"[^"]*"|"(?P<name>[^"\n]{{1,1000}})"', re.S)
INSTALLATION = re.compile(r"\$\{?(WM|FOAM)_")  # these differ between machines, and mean the same


def resolved(files: CaseFiles) -> CaseFiles:
    """The same case, with all that its files include or name, and with variables' values."""
    paths, texts = dict(files.paths), dict(files.texts)
    waiting, seen = list(files), set(files)
    while waiting:
        name = waiting.pop()
        known = replace(files, paths=paths)
        if not known.is_text(name) or not re.search(r'[#$"]', known.text(name)):
            continue
        reading = known.survey(name)[1]
        included = {one.target for one in reading.includes}
        for inner in {files.root / name} | included:
            inner_name = known.name_of(inner)
            # An included file is resolved as the file that includes it sees it.
            if inner_name and (own := known.text_at(inner)) is not None:
                if inner_name not in known:
                    paths[inner_name] = inner
                text = _with_variables(known.inlined(inner, reading, outside_only=True), reading)
                text = _with_named_files(text, known, paths)
                if text != own and (inner_name != name or name not in texts or name in files.texts):
                    texts[inner_name] = text
        waiting += paths.keys() - seen
        seen.update(paths)
    return CaseFiles(files.root, paths, texts)


def drawn_on(files: CaseFiles, name: str) -> tuple[list[Path], dict[str, str]]:
    """The files that a file includes or names, and the variables that it takes."""
    if not files.is_text(name):
        return [], {}
    reading = files.survey(name)[1]
    included = [one.target for one in reading.includes if files.text_at(one.target) is not None]
    texts = (files.text_at(path) or "" for path in (files.root / name, *included))
    named = [
        path
        for text in texts
        for _, path in _named(_with_variables(text, reading), files)
        if files.name_of(path) in files.paths or path.is_file()
    ]
    return list(dict.fromkeys(included + named)), _variables(reading)


def _variables(reading: Reading) -> dict[str, str]:
    return {
        macro: value
        for macros in reading.variables.values()
        for macro, value in macros.items()
        if not INSTALLATION.match(macro)
    }


def _with_variables(text: str, reading: Reading) -> str:
    for macro, value in _variables(reading).items():
        whole = re.escape(macro) + ("" if macro.endswith("}") else r"(?!\w)")
        text = re.sub(whole, value.replace("\\", r"\\"), text)
    return text


def _named(text: str, files: CaseFiles) -> Iterator[tuple[re.Match[str], Path]]:
    """The strings that name something, other than a part of OpenFOAM."""
    reading = Reading(files.root)
    for found in QUOTED.finditer(text):
        if found["name"] and "\0" not in found["name"] and len(found["name"].split("/")[-1]) < 250:
            path = reading.path_of(found["name"], files.root)
            is_there = files.name_of(path) in files.paths or _exists(path)
            if path != files.root and is_there and not installation.holds(path):
                yield found, path


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:  # too long to be a name, or not ours to see
        return False


def _with_named_files(text: str, files: CaseFiles, paths: dict[str, Path]) -> str:
    """Adds to `paths` the files that strings name, and points the strings at those copies."""
    for found, path in reversed(list(_named(text, files))):
        name = files.name_of(path)
        if name is None and path.is_file():
            name = f"{OUTSIDE}/{path.parent.name}/{path.name}"
            while paths.setdefault(name, path) != path:
                name = name.replace(OUTSIDE, f"{OUTSIDE}/other", 1)
        elif name is None:
            if not path.is_relative_to(files.root.parent) or path == files.root.parent:
                continue
            text = text[: found.start()] + f'"{path}"' + text[found.end() :]
            continue
        else:
            paths |= {file: files.root / file for file in beside(files, [name], paths)}
            if not found["name"].startswith(("/", "~", "..")):
                continue
        text = text[: found.start()] + f'"$FOAM_CASE/{name}"' + text[found.end() :]
    return text


def beside(files: CaseFiles, names: Iterable[str], known: Iterable[str] = ()) -> list[str]:
    """The files under these names that lie beside system, constant and the initial fields."""
    tops = {name: name.split("/")[0] for name in names}
    wanted = (name for name, top in tops.items() if top not in OWN_FOLDERS and not is_output(top))
    found = {file for name in wanted for file in files_under(files.root, name)}
    return sorted(found - set(known))
