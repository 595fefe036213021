"""The lines that open a report."""

from collections import Counter
from collections.abc import Iterator

from foamcgm.study.ledger.status import staleness
from foamcgm.study.store import Manifest
from foamcgm.study.surrogates.fit import quantities
from foamcgm.study.views.facts import Facts
from foamcgm.study.workspace import listed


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
        elif not any(one.done for one in facts.status.sets):
            yield "Nothing is solved yet. Solve the designs with `foamcgm run`."
        else:
            yield "There is no surrogate yet. Fit one with `foamcgm fit`."
        return
    scored = quantities(facts.model.manifest)
    errors = listed((f"{one.name} {one.error:.1%}" for one in scored), 10)
    yield (
        f"The surrogate '{facts.model.folder.name}' has learnt from "
        f"{len(facts.model.manifest['runs'])} runs. On runs left out of the fit, its error as a "
        f"share of the spread between designs is: {errors}."
    )
    if useless := [one.name for one in scored if one.useless]:
        yield f"Do not rely on it for {listed(useless, 10)}: there it is no better than the mean."


def _gain(found: Manifest) -> str:
    best, control = found["best"], found["control"]["outputs"]
    limits = f" with {' and '.join(found['limits'])}" * bool(found["limits"])
    if not best:
        return f"Optimisation '{found['name']}' found no design{limits}."
    if len(found["objectives"]) > 1:
        between = " and ".join(found["objectives"])
        return f"{len(best)} solved designs form the Pareto front of {between}{limits}."
    (name,) = found["objectives"]
    value = best[0]["outputs"][name]
    change = f" ({(value - control[name]) / abs(control[name]):+.1%})" if control[name] else ""
    return (
        f"The best design{limits}, {best[0]['design']}, takes {name} from {control[name]:.5g} to "
        f"{value:.5g}{change}. The solver gave both values."
    )


def _runs(facts: Facts) -> Iterator[str]:
    sets = facts.status.sets
    done, total = sum(one.done for one in sets), sum(one.designs for one in sets)
    kinds = Counter(run.state for one in sets for run in one.failures)
    failed = ", ".join(f"{count} {kind}" for kind, count in kinds.items())
    if sets:
        yield f"{done} of {total} designs are solved. " + (
            f"Failed: {failed}." if failed else "No run failed."
        )
