"""When a steady run goes on past its endTime, and how."""

import math
import re
import statistics
from collections.abc import Collection, Mapping
from pathlib import Path

from foamcgm.foam import control
from foamcgm.foam.averaging import moved_on
from foamcgm.foam.dictionary import NUMBER, Dictionary
from foamcgm.foam.layout import CONTROL, in_mesh
from foamcgm.study.case.frozen import Frozen
from foamcgm.study.designs.sets import set_folder
from foamcgm.study.ledger.inputs import Reads
from foamcgm.study.manifests import read_manifest, write_manifest
from foamcgm.study.manifests.runs import RunMarker, RunRecord
from foamcgm.study.manifests.sets import TOLERANCES_FILE, Tolerances
from foamcgm.study.results.settling import WORTH_CONTINUING, HasOutputs, spreads
from foamcgm.study.runs.restarting import latest_time
from foamcgm.study.workspace import Workspace

ENDING = re.compile(r"(.*/)(duration|timeEnd|endTime|end)")
SHARED = 30  # times the spread
SLIGHT = 1e-3  # of the value
FAR_OFF = 100  # times endTime


def read_tolerances(workspace: Workspace, name: str) -> Tolerances:
    path = set_folder(workspace, name) / TOLERANCES_FILE
    if not path.is_file():
        return Tolerances(outputs={})
    return read_manifest(path, Tolerances, "Delete that file.")


def write_tolerances(workspace: Workspace, name: str, tolerances: Tolerances) -> None:
    """On disk, since jobs on a cluster need them too."""
    if tolerances != read_tolerances(workspace, name):
        write_manifest(set_folder(workspace, name) / TOLERANCES_FILE, tolerances)


def tolerances_among(runs: Collection[HasOutputs]) -> dict[str, float]:
    """None for a slight drift that all runs share, as of a far field that takes ages to settle."""
    tolerances = {}
    for name, spread in spreads(runs).items():
        usual = statistics.median(run.uncertainties.get(name, 0) for run in runs)
        size = statistics.median(abs(run.outputs.get(name, 0)) for run in runs)
        if not SHARED * spread < usual < SLIGHT * size:
            tolerances[name] = WORTH_CONTINUING * spread
    return tolerances


def wants_more(
    record: RunRecord, tolerances: Mapping[str, float], swings_too: bool = False
) -> bool:
    """A longer run mends a drift. It may mend a swing, which is worth trying where runs are few."""
    names = record.uncertainties if swings_too else record.drifting
    return record.unsettled or any(
        record.uncertainties[name] > tolerances.get(name, math.inf) for name in names
    )


def may_continue(workspace: Workspace, marker: RunMarker) -> bool:
    """A transient run's times are the answer, and a case that the user solved is theirs."""
    settings = workspace.settings
    is_steady = workspace.control.steady and settings.window is None
    return is_steady and marker.continuable and marker.extensions < settings.extensions


def ends_with_the_run(frozen: Frozen) -> bool:
    """Whether a source or a function stops at endTime, or so soon that a longer run would see."""
    files = frozen.files
    text = (files.survey(CONTROL)[0] or Dictionary()).text("endTime")
    if not NUMBER.fullmatch(text):
        return True
    read = Reads.of(frozen.manifest.proof.inputs).names
    for name in (name for name in read if name in files and not in_mesh(name)):
        leaves = (files.survey(name)[0] or Dictionary()).leaves()
        numbers = {key: float(value) for key, value in leaves if NUMBER.fullmatch(value)}
        for key, value in numbers.items():
            if (found := ENDING.fullmatch(key)) and (name, key) != (CONTROL, "endTime"):
                starts = (numbers.get(found[1] + start, 0) for start in ("timeStart", "start"))
                end = value + (max(starts) if found[2] == "duration" else 0)
                if float(text) - 1 <= end < FAR_OFF * float(text):
                    return True
    return False


def extend(case: Path, start: float, extensions: int) -> bool:
    """Adds the run's first length to its endTime. False if it has not stopped there."""
    own = control.Control.of(case)
    end, reached = own.number("endTime"), latest_time(case)
    if end is None or not math.isclose(end, reached, rel_tol=1e-9):
        return False
    end += (end - start) / (1 + extensions)
    entries = {"startFrom": "latestTime", "endTime": f"{end:.12g}"}
    control.override(case, entries | moved_on(own, start, end))
    return True
