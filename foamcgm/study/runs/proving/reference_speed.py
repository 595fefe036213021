"""A force coefficient means nothing unless its magUInf and the inflow change together."""

import math

from foamcgm.errors import FoamcgmError
from foamcgm.foam.control import Control
from foamcgm.foam.dictionary import NUMBER, Dictionary
from foamcgm.foam.layout import CONTROL
from foamcgm.foam.results import Results
from foamcgm.study.case.reference import Reference
from foamcgm.study.case.trial import Trial
from foamcgm.study.runs.proving.stream import Stream
from foamcgm.study.settings.outputs import Output

IS_THE_INFLOW, UNCHANGED = 0.05, 0.01  # relative


def check_reference_speeds(
    reference: Reference, name: str, own: float, before: Trial, after: Trial
) -> None:
    """From a trial at the parameter's own value, and one at another."""
    settings, trials = reference.workspace.settings, (before, after)
    used = {o.function for o in settings.outputs.values() if isinstance(o, Output)}
    linked = {link.slot.entry for p in settings.parameters.values() for link in p.links}
    for function in sorted(used):
        given, then = (_reference_speed(one, function) for one in trials)
        if given is None or then is None:
            continue
        old, new = (Stream.of(Results(one.case, reference.mesh)) for one in trials)
        if not (old and new and math.isclose(old.speed, given, rel_tol=IS_THE_INFLOW)):
            continue
        entry = f"functions/{function}/magUInf"
        inflow_stays = math.isclose(old.speed, new.speed, rel_tol=UNCHANGED)
        if inflow_stays and not math.isclose(given, then, rel_tol=3 * UNCHANGED):
            raise FoamcgmError(
                f"it takes magUInf of '{function}' from {given:g} to {then:g}, and the inflow at "
                f"{old.source} stays {old.speed:.4g}, which spoils its coefficients. Vary the "
                "entry that sets that inflow."
            )
        if not inflow_stays and given == then and entry not in linked:
            value = name if math.isclose(given, own) else "..."
            raise FoamcgmError(
                f"it takes the inflow from {old.speed:.4g} to {new.speed:.4g}, and magUInf of "
                f"'{function}' stays {given:g}, which spoils its coefficients. Add to the "
                f'parameter: also ( {{ file "{CONTROL}"; entry {entry}; value "{value}"; }} ); '
                f'With value "{given:g}" it stays as it is.'
            )


def _reference_speed(trial: Trial, function: str) -> float | None:
    functions = Control.of(trial.case).entries.section("functions") or Dictionary()
    text = (functions.section(function) or Dictionary()).text("magUInf")
    return float(text) if NUMBER.fullmatch(text) else None
