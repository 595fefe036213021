"""What `fit` and `predict` say of unsteady runs."""

from collections.abc import Iterator, Sequence

from foamcgm.cli.text import table
from foamcgm.study.results import Fitted, PredictedDesign, RegimeSummary, RunScore
from foamcgm.study.workspace import listed

MOST_RUNS = 24
MESH = "meshDisplacement"
OF_THE_FIELD = {
    "l2": "L2",
    "fluctuation": "fluct",
    "average": "V_avg",
    "frequency": "f_V",
    "peak_to_peak": "V_pp",
    "point": "V_point",
}
OF_THE_MESH = {"frequency": "f_x", "peak_to_peak": "x_pp", "point": "x_point"}


def fitted(result: Fitted) -> Iterator[str]:
    if len(result.regimes) > 1:
        yield "The runs fall in different regimes, which are never blended."
    for regime in result.regimes:
        yield from _regime(regime)
    if result.scores:
        yield from _scores(result.scores)


def predicted(designs: Sequence[PredictedDesign]) -> Iterator[str]:
    for one in (design for design in designs if design.times):
        period = f", with the period {one.period:.5g}" if one.period else ""
        errors = ", ".join(f"{name} {100 * error:.2g}%" for name, error in one.errors.items())
        yield (
            f"{one.id}: {len(one.times)} times from {one.times[0]:g} to {one.times[-1]:g}{period}."
            + f" Expected error over the fluctuation: {errors}." * bool(errors)
        )


def _regime(regime: RegimeSummary) -> Iterator[str]:
    runs = f"{len(regime.runs)} {regime.name} runs ({listed(regime.runs, 2)})"
    if not regime.aligned_by:
        yield f"{runs}: too few to learn from, so nothing is predicted among them."
        return
    period = f", with the period {regime.period:.5g}" if regime.period else ""
    start, end = regime.window
    how = "period and phase" if regime.aligned_by == "phase" else "time"
    yield f"{runs}, aligned by {how}; from {start:.4g} to {end:.4g}{period}."
    yield "Error/spread of the histories, typical of a run left out; the floor is its projection's:"
    methods = list(dict.fromkeys(name for one in regime.quantities for name in one.tried))
    tested = any(one.test_error is not None for one in regime.quantities)
    rows = [["", "chosen", "modes", "floor", *methods, *["test", "in 90% interval"] * tested]]
    for one in regime.quantities:
        tried = (f"{one.tried[name]:.3g}" if name in one.tried else "" for name in methods)
        rows.append([one.name, one.method, str(one.rank), f"{one.truncation:.3g}", *tried])
        test = (
            ["", ""]
            if one.test_error is None
            else [f"{one.test_error:.3g}", f"{one.test_coverage:.0%}"]
        )
        rows[-1] += test * tested
    yield from table(rows)
    compared = (one for one in regime.quantities if {"spline", "mnvae"} <= one.tried.keys())
    beaten = [one.name for one in compared if one.tried["spline"] < one.tried["mnvae"]]
    if beaten:
        yield f"A plain spline does better than mNVAE on {listed(beaten)}."


def _scores(scores: Sequence[RunScore]) -> Iterator[str]:
    names = [name for score in scores for name in score.fields]
    field = "U" if "U" in names else names[0]
    columns = [(field, key, label) for key, label in OF_THE_FIELD.items()]
    columns += [(MESH, key, label) for key, label in OF_THE_MESH.items() if MESH in names]
    outputs = list(dict.fromkeys(name for score in scores for name in score.outputs))[:4]
    parameters = list(scores[0].parameters)[:3]
    shifted = any(score.shift is not None for score in scores)
    head = ["run", "", *parameters, *(label for _, _, label in columns), *outputs]
    rows = [head + ["shift", "L2 unshifted"] * shifted]
    for score in scores[-MOST_RUNS:]:
        errors = [score.fields.get(name, {}).get(key) for name, key, _ in columns]
        pairs = (score.outputs.get(name, [0, 0]) for name in outputs)
        errors += [abs(ours / theirs - 1) if theirs else None for theirs, ours in pairs]
        values = (f"{score.parameters[name]:.4g}" for name in parameters)
        rows.append(
            [score.run, score.role + "*" * (not score.enclosed), *values, *map(_percent, errors)]
        )
        rows[-1] += [
            "-" if score.shift is None else f"{score.shift:.2g}",
            _percent(score.unshifted),
        ] * shifted
    yield f"Errors of {field}, the mesh and the outputs, in %:"
    yield from table(rows)
    if len(scores) > MOST_RUNS:
        yield f"  and {len(scores) - MOST_RUNS} more, with --json"
    if not all(score.enclosed for score in scores[-MOST_RUNS:]):
        yield "* No other runs enclose it, so this is extrapolation."
    if shifted:
        yield "One time shift is fitted to each run before it is scored. No prediction uses it."


def _percent(fraction: float | None) -> str:
    return "-" if fraction is None else f"{100 * fraction:.2f}"
