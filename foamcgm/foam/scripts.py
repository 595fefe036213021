"""Works out from a case's run scripts which steps mesh it and which solve it."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from foamcgm.foam.expansion import read_text
from foamcgm.foam.layout import has_mesh

# These set fields from the geometry or from parameters, so every design needs them.
INITIALISERS = re.compile(
    r"set(Expr|ExprBoundary|Turbulence)?Fields|setAlphaField|setWaves|potentialFoam"
    r"|applyBoundaryLayer|boxTurb|createBoxTurb|makeFaMesh"
)
MESHERS = re.compile(
    r"(?!check|renumber|reconstruct|foam[A-Z])\w*[mM]esh\w*|\w+ToFoam|topoSet|create(Patch|Baffles)"
    r"|transformPoints|collapseEdges|changeDictionary"
)
# These change the initial fields along with the mesh.
FIELD_CHANGERS = re.compile(r"createBaffles|changeDictionary|subsetMesh|stitchMesh|mapFields\w*")
PARALLEL_ONLY = ("decomposePar", "redistributePar", "reconstructPar", "reconstructParMesh")
LAUNCHERS = (
    "runApplication",
    "runParallel",
    "mpirun",
    "mpiexec",
    "srun",
    "then",
    "else",
    "do",
    "exec",
)
VALUED_OPTIONS = ("-s", "-suffix", "-n", "-np", "-decomposeParDict")
APPLICATION = re.compile(r"\$\(\s*getApplication\s*\)|`getApplication`|\$\{?application\}?")


@dataclass(frozen=True)
class Plan:
    mesh: list[str]
    solve: list[str]
    left_out: list[str]  # steps of the script that are in neither list


def plan(case: Path, application: str) -> Plan:
    script = next((name for name in ("Allrun", "Allrun.pre") if (case / name).is_file()), None)
    calls = commands(case, script, application) if script else []
    solver_at = next((i for i, call in enumerate(calls) if call[0] == application), len(calls))
    before, after = calls[:solver_at], calls[solver_at + 1 :]
    solve = [_serial(call) for call in before if INITIALISERS.fullmatch(call[0])]
    solve.append(_serial(calls[solver_at]) if solver_at < len(calls) else application)
    left_out = [" ".join(call) for call in after if call[0] not in PARALLEL_ONLY]
    left_out += [step for step in solve if "$" in step]
    solve = [step.split()[0] if "$" in step else step for step in dict.fromkeys(solve)]
    if script:
        return Plan([f"./{script}"], solve, left_out)
    dictionaries = {"blockMesh": "blockMeshDict", "snappyHexMesh -overwrite": "snappyHexMeshDict"}
    mesh = [step for step, name in dictionaries.items() if (case / "system" / name).is_file()]
    if (case / "system/setFieldsDict").is_file():
        solve.insert(0, "setFields")
    return Plan(mesh if mesh or has_mesh(case) else ["blockMesh"], solve, left_out)


def commands(case: Path, script: str, application: str, depth: int = 0) -> list[list[str]]:
    """The programs that a script launches, with their arguments, through the scripts it calls."""
    text = APPLICATION.sub(application, read_text(case / script).replace("\r", ""))
    found = []
    for line in re.split(r"\n|;|(?<!>)&|\|\|", re.sub(r"(^|\s)#.*", "", text.replace("\\\n", " "))):
        try:
            words = shlex.split(re.sub(r"\s\d?[>|].*", "", line))
        except ValueError:  # part of a quotation that spans lines
            continue
        launched = bool(words) and words[0].startswith(("run", "mpi"))
        while words and (words[0] in LAUNCHERS or words[0].startswith("-")):
            words = words[2 if words[0] in VALUED_OPTIONS else 1 :]
        if not words:
            continue
        if words[0].startswith("./") and (case / words[0]).is_file() and depth < 8:
            found += commands(case, words[0], application, depth + 1)
        elif launched or words[0] == application or _is_known(words[0]):
            found.append(words)
    return found


def write_stand_ins(folder: Path, solver: str, skipped: list[str]) -> None:
    """Programs to put first on PATH so that a whole Allrun only meshes, and in serial.

    The solver ends the script, the skipped programs do nothing, and mpirun drops out.
    """
    serial = (
        'until [ $# -eq 0 ] || { [ -n "${1##-*}" ] && command -v "$1" >/dev/null; }\n'
        "do shift; done\n"
        'for word; do shift; [ "$word" = -parallel ] || set -- "$@" "$word"; done\nexec "$@"'
    )
    scripts = dict.fromkeys([*skipped, *PARALLEL_ONLY], "exit 0")
    scripts |= {
        "mpirun": serial,
        "mpiexec": serial,
        solver: 'touch "${0%/*}/reached"; kill -KILL 0',
    }
    # Many scripts give up without a compiler though they need none. One that does, fails later.
    for tool in ("make", "wmake"):
        scripts[tool] = f'[ "$1" = -show-cxx ] && exec echo sh\nPATH=${{PATH#*:}} exec {tool} "$@"'
    folder.mkdir()
    for name, body in scripts.items():
        (folder / name).write_text(f"#!/bin/sh\n{body}\n")
        (folder / name).chmod(0o755)


def write_allrun(case: Path, steps: Sequence[str]) -> None:
    """A script that solves a prepared case by hand as foamcgm would."""
    lines = [f"{step} >> {shlex.quote(f'log.{program_of(step)}')} 2>&1\n" for step in steps]
    (case / "Allrun").write_text('#!/bin/sh\nset -e\ncd "$(dirname "$0")"\n' + "".join(lines))
    (case / "Allrun").chmod(0o755)


def runnable(step: str, case: Path) -> str:
    """The step, with the copy of a script it calls mended: archives and Windows spoil them."""
    script = case / step.split()[0]
    if step.startswith("./") and script.is_file():
        text = script.read_bytes()
        if text.startswith(b"#!"):
            script.write_bytes(text.replace(b"\r\n", b"\n"))
        script.chmod(0o755)
    return step


def program_of(step: str) -> str:
    """The name that a step's log is given."""
    words = [word for word in step.split() if re.match(r"[./]*[A-Za-z]", word)]
    return Path(next((word for word in words if word not in LAUNCHERS), "step")).name


def _is_known(program: str) -> bool:
    return any(pattern.fullmatch(program) for pattern in (INITIALISERS, MESHERS, FIELD_CHANGERS))


def _serial(call: list[str]) -> str:
    return re.sub(r" -parallel\b| -(decomposeParDict|fileHandler) \S+", "", shlex.join(call))


def log_for(step: str, case: Path) -> Path:
    """log.PROGRAM, as runApplication names it, with a number if that is taken."""
    name, repeat = f"log.{program_of(step)}", 1
    log = case / name
    while log.exists():
        repeat += 1
        log = case / f"{name}.{repeat}"
    return log
