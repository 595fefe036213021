"""Which of a case's files its steps depend on, from what a trial saw them read and look for."""

from collections.abc import Sequence

from foamcgm.foam.expansion import HEADER
from foamcgm.foam.inputs.case_files import CaseFiles
from foamcgm.foam.inputs.resolving import drawn_on
from foamcgm.foam.layout import CONTROL, MESH, MESH_CORE, in_mesh, is_output
from foamcgm.study.case.trial import Trial
from foamcgm.study.ledger.current import CurrentCase
from foamcgm.study.ledger.inputs import Reads
from foamcgm.study.ledger.layout import variables_of

TOPS = ("system/", "constant/")


def reads_of(current: CurrentCase, files: CaseFiles, trials: Sequence[Trial]) -> Reads:
    """With no trial, or one that was not seen whole, every file counts but those of meshing."""
    names = {CONTROL, *(f"${name}" for name in variables_of(current.case, current.commands))}
    for one in trials:
        names |= _seen(one, files, current.start)
    calls = [call for one in trials for call in one.observer.solver_calls]
    if any(one.failure for one in trials) or not any(call.looked_for for call in calls):
        meshing = current.preparation.mesh_inputs if current.preparation else []
        names |= {name for name in files if name not in meshing and not in_mesh(name)}
        names |= {*TOPS, f"{current.start}/", f"{MESH}/boundary", f"{MESH}/sets/"}
        names |= {f"{MESH}/{kind}Zones" for kind in ("cell", "face", "point")}
    for name in [name for name in names if name in files]:
        names.update(filter(None, map(files.name_of, drawn_on(files, name)[0])))
    listed = tuple(name for name in names if name.endswith("/") and name not in TOPS)
    names |= {name for name in files if name.startswith(listed)}
    # What a file includes is a part of that file's meaning.
    included = {
        files.name_of(one.target)
        for n in names
        if n in files
        for one in files.survey(n)[1].includes
    }
    parts = {n for n in included if n and n in files and not HEADER.match(files.text(n))}
    return Reads(frozenset(name.removesuffix(".gz") for name in names - parts))


def _seen(one: Trial, files: CaseFiles, start: str) -> set[str]:
    read: set[str] = set()
    written: set[str] = set()
    for event in one.observer.events:
        looked_for = event.call.looked_for if event.call else set()
        absent = {name for name in looked_for if not files.stored_as(name)}
        read |= (event.read | absent) - written
        written |= event.changed | {name.removesuffix(".gz") for name in event.changed}

    def matters(name: str) -> bool:
        top = name.split("/")[0]
        if name.startswith(
            (f"{start}/polyMesh", f"{start}/uniform/time", ".")
        ) or MESH_CORE.fullmatch(name):
            return False
        if (one.case / name).is_dir():  # a folder counts if it was listed for its data
            return (
                name.endswith("/")
                and top == "constant"
                and name.count("/") > 1
                and not in_mesh(name)
            )
        return top == start or not is_output(top)

    return set(filter(matters, read)) | set(map(str, one.observer.scratch.elsewhere))
