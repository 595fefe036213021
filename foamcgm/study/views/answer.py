"""The lines that open a report."""

import math
from collections import Counter
from collections.abc import Iterator

from foamcgm.errors import listed
from foamcgm.study.results.search import Optimized
from foamcgm.study.results.status import staleness
from foamcgm.study.views.facts import Facts


def answer(facts: Facts) -> list[str]:
    return [
        *_surrogate(facts),
        *map(_gain, facts.optimizations),
        *_runs(facts),
        *staleness(facts.status),
    ]


def _surrogate(facts: Facts) -> Iterator[str]:
    if facts.model is None:
        if not facts.status.sets:
            yield "There are no designs yet. Make some with `foamcgm sample -n 20`."
        elif not any(tally.done for tally in facts.status.sets):
            yield "Nothing is solved yet. Solve the designs with `foamcgm run`."
        else:
            yield "There is no surrogate yet. Fit one with `foamcgm fit`."
        return
    scored = facts.model.fitted.quantities
    errors = listed((f"{quantity.name} {quantity.error:.1%}" for quantity in scored), 10)
    yield (
        f"The surrogate '{facts.model.folder.name}' has learnt from "
        f"{len(facts.model.manifest.runs)} runs. On runs left out of the fit, its error as a "
        f"share of the spread between designs is: {errors}."
    )
    if useless := facts.model.fitted.useless:
        yield f"Do not rely on it for {listed(useless, 10)}: there it is no better than the mean."


def _gain(found: Optimized) -> str:
    limits = f" with {' and '.join(found.limits)}" if found.limits else ""
    if not found.best:
        return f"Optimisation '{found.name}' found no design{limits}."
    if len(found.objectives) > 1:
        between = " and ".join(found.objectives)
        front = f"{len(found.best)} solved designs form the Pareto front of {between}{limits}."
        return f"{front} {_verdict(found)}".rstrip()
    (name,), best = found.objectives, found.best[0]
    before, after = found.control.outputs[name], best.outputs[name]
    relative = found.change(best, name)
    change = f" ({relative:+.1%})" if math.isfinite(relative) else ""
    return (
        f"The best design{limits}, {best.design}, takes {name} from {before:.5g} to "
        f"{after:.5g}{change}. The solver gave both values. {_verdict(found)}"
    ).rstrip()


def _verdict(found: Optimized) -> str:
    lines = [line for one in found.confirmations for line in one.verdict()]
    if found.to_confirm and not found.confirmations:
        lines = ["No second mesh has confirmed that."]
    return " ".join([*lines, *found.unfairness()])


def _runs(facts: Facts) -> Iterator[str]:
    sets = facts.status.sets
    done, total = sum(tally.done for tally in sets), sum(tally.designs for tally in sets)
    kinds = Counter(run.state for tally in sets for run in tally.failures)
    failed = ", ".join(f"{count} {kind}" for kind, count in kinds.items())
    if sets:
        yield f"{done} of {total} designs are solved. " + (
            f"Failed: {failed}." if failed else "No run failed."
        )
