"""Whether a window that is to leave out the start-up does so."""

from collections.abc import Iterator, Mapping, Sequence

from foamcgm.study.case.reference import Reference
from foamcgm.study.designs.sets import DesignSet
from foamcgm.study.ledger import records
from foamcgm.study.results.confirmation import SURE
from foamcgm.study.runs.estimates import Estimate
from foamcgm.study.runs.output_tables import Tables
from foamcgm.study.runs.outputs import Course, read_outputs, with_derived
from foamcgm.study.runs.window_outputs import GROWS
from foamcgm.study.settings.outputs import Output


def unsettled_in_window(
    reference: Reference, designs: Sequence[str], gains: Mapping[str, float]
) -> dict[str, str]:
    """A doubt for each output that, in one of these runs, may yet move by half its gain."""
    settings, doubts = reference.workspace.settings, {}
    start = settings.window.start if settings.window else None
    if start is None or start <= float(reference.current.start):  # else it holds an event
        return {}
    for design, found in _estimates(reference, designs):
        for name, gain in gains.items():
            output, estimate = settings.outputs[name], found[name]
            is_accepted = isinstance(output, Output) and output.drift is not None
            drifts = estimate.drifts and SURE * (estimate.uncertainty or 0) > abs(gain)
            if (drifts or GROWS in estimate.flaw) and not is_accepted:
                doubts[name] = (
                    f"{name} has not settled in the window of {design}. Raise endTime and the "
                    "window's `start`; or, if the window holds an event, give the output a `drift`"
                )
    return doubts


def _estimates(
    reference: Reference, designs: Sequence[str]
) -> Iterator[tuple[str, dict[str, Estimate]]]:
    """As they would be if the end of the start-up had to be found."""
    workspace = reference.workspace
    for design in designs:
        name, id_ = design.split("/")
        case = records.run_folder(workspace, name, int(id_))
        record = records.read_record(workspace, name, int(id_))
        if record and len(record.times) > 1 and (case / "postProcessing").is_dir():
            span = record.times[0], record.times[-1]
            course = Course(span[1], workspace.control.steady, span=span, finds_start=True)
            outputs, values = workspace.settings.outputs, DesignSet.load(workspace, name).designs
            found = read_outputs(Tables(case), outputs, course)
            yield design, with_derived(found, outputs, values.values(int(id_)) | record.outputs)
