"""Whether a campaign will fit on the disk."""

import shutil
from pathlib import Path

from foamcgm.errors import FoamcgmError
from foamcgm.foam.fields import FIELD_CLASS, internal_size, split_class
from foamcgm.foam.files import open_data
from foamcgm.foam.inputs.trees import size_of
from foamcgm.foam.lists import WIDTHS
from foamcgm.study.case.reference import Reference
from foamcgm.study.ledger import records


def refuse_if_too_large(reference: Reference, name: str, runs: int, solving: bool) -> None:
    each = bytes_per_run(reference, name, solving)
    free = shutil.disk_usage(reference.workspace.folder).free
    if runs * each > free:
        raise FoamcgmError(
            f"{runs} runs need about {runs * each / 1e9:.3g} GB, and the disk has "
            f"{free / 1e9:.3g} GB free, enough for {free // each}. Run some with --only and then "
            "`foamcgm clean`, write fewer times, or free some space."
        )


def bytes_per_run(reference: Reference, name: str, solving: bool) -> int:
    """As a finished run of the set has it; until there is one, from the mesh and controlDict."""
    workspace = reference.workspace
    for number, record in records.read_records(workspace, name).items() if solving else ():
        case = records.run_folder(workspace, name, number)
        if record.done and case.is_dir():
            return size_of(case) + size_of(records.snapshot_folder(workspace, name, number))
    files = reference.current.layout | reference.core
    prepared = sum(source.stat().st_size for source in files.values())
    if not solving:
        return prepared
    values = internal_size(reference.mesh, "surface")  # the flux
    for file, source in files.items():
        if file.startswith(f"{reference.current.start}/") and file.count("/") == 1:
            values += _values_in(reference, source)
    return prepared + 8 * values * (_times_written(reference) + 1)


def _values_in(reference: Reference, path: Path) -> int:
    try:
        kind = open_data(path).kind
    except FoamcgmError:  # a file that fields include
        return 0
    if not FIELD_CLASS.fullmatch(kind):
        return 0
    location, value_kind = split_class(kind)
    return internal_size(reference.mesh, location) * WIDTHS[value_kind]


def _times_written(reference: Reference) -> int:
    """A steady run may stop at any time, so only its last counts."""
    control = reference.workspace.control
    end, step, interval = map(control.number, ("endTime", "deltaT", "writeInterval"))
    by = control.entries.text("writeControl", "timeStep")
    if control.steady or not (end and step and interval) or by in ("cpuTime", "clockTime"):
        return 1
    span = end - float(reference.current.start)
    times = max(int(span / (interval * step if by == "timeStep" else interval)), 1)
    return min(times, int(control.number("purgeWrite") or times))
