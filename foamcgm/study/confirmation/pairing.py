"""How sure a difference between two steady runs is, which may share a slow swing."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from foamcgm.foam.tables import NO_VALUE
from foamcgm.numerics.arrays import Array
from foamcgm.rom.settling import settle
from foamcgm.study.ledger import records
from foamcgm.study.results.confirmation import Change
from foamcgm.study.runs.output_tables import Tables
from foamcgm.study.settings.outputs import BuiltIn, Output
from foamcgm.study.workspace import Workspace

FEWEST_ROWS = 100


def paired(
    workspace: Workspace, designs: Sequence[str], changes: dict[str, Change]
) -> dict[str, Change]:
    """With the uncertainty of the difference's own history, where that is less than the runs'."""
    names = (design.split("/") for design in designs)
    cases = [records.run_folder(workspace, name, int(id_)) for name, id_ in names]
    is_kept = all((case / "postProcessing").is_dir() for case in cases)
    if workspace.settings.window or not (workspace.control.steady and is_kept):
        return changes
    tables, found = list(map(Tables, cases)), dict(changes)
    for name, change in changes.items():
        output = workspace.settings.outputs[name]
        is_later = isinstance(output, BuiltIn) and not all(own.has(output) for own in tables)
        if is_later or not isinstance(output, Output):
            continue
        original, design = (own.holding(name, output) for own in tables)
        if len(design.times) >= FEWEST_ROWS and np.array_equal(original.times, design.times):
            history = output.scale * (design.column(output.column) - original.column(output.column))
            if np.all(np.abs(history) < NO_VALUE):
                doubt = doubt_of_difference(design.times, history, change.difference)
                found[name] = replace(change, uncertainty=min(change.uncertainty, doubt))
    return found


def doubt_of_difference(times: Array, history: Array, difference: float) -> float:
    """How far it strays in its second half, or may yet move."""
    strays = np.sqrt(np.mean((history[len(history) // 2 :] - difference) ** 2))
    return max(float(strays), settle(times, history).uncertainty)
