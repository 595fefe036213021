"""What `fit` says of unsteady runs."""

from collections.abc import Sequence
from dataclasses import dataclass

from foamcgm.errors import listed
from foamcgm.report.blocks import Blocks, Figure, Table, Text
from foamcgm.study.results.quantity import Quantity, regions_among

MOST_RUNS_SHOWN = 24
MISSING = Figure(float("nan"), "-")
DISPLACEMENT = "meshDisplacement"  # of a moving mesh, from the design's own points
VELOCITY = "U"
# The paper's names for the measures.
OF_THE_FIELD = {
    "l2": "L2",
    "fluctuation": "fluct",
    "average": "V_avg",
    "frequency": "f_V",
    "peak_to_peak": "V_pp",
    "point": "V_point",
}

OF_THE_MESH = {"frequency": "f_x", "peak_to_peak": "x_pp", "point": "x_point"}


@dataclass(frozen=True)
class RunScore:
    """An unsteady run against its prediction. Errors are fractions; see rom/unsteady."""

    run: str  # SET/ID
    role: str  # "left out" of the runs learnt from, or "test"
    parameters: dict[str, float]
    enclosed: bool  # by the runs that predicted it; if not, this is extrapolation
    # For each field: l2, fluctuation, average, point, peak_to_peak and frequency.
    fields: dict[str, dict[str, float | None]]
    outputs: dict[str, list[float]]  # the statistic of the solved history, and of the predicted
    shift: float | None  # in time, fitted to the run before scoring, if runs are aligned by phase
    unshifted: float | None  # the l2 of the velocity without it


@dataclass(frozen=True)
class RegimeSummary:
    name: str  # periodic, decaying or irregular
    runs: list[str]
    aligned_by: str | None  # time or phase; None if it has too few runs to learn from
    window: list[float]
    period: float | None  # if all its runs have the same
    quantities: list[Quantity]

    def blocks(self) -> Blocks:
        runs = f"{len(self.runs)} {self.name} runs ({listed(self.runs, 2)})"
        if not self.aligned_by:
            yield Text(f"{runs}: too few to learn from, so nothing is predicted among them.")
            return
        period = f", with the period {self.period:.5g}" if self.period else ""
        start, end = self.window
        how = "period and phase" if self.aligned_by == "phase" else "time"
        yield Text(f"{runs}, aligned by {how}; from {start:.4g} to {end:.4g}{period}.")
        yield Text("Error/spread of the histories; the floor is that of their projection:")
        yield self._errors()
        compared = (q for q in self.quantities if {"spline", "mnvae"} <= q.tried.keys())
        if beaten := [q.name for q in compared if q.tried["spline"] < q.tried["mnvae"]]:
            yield Text(f"A plain spline does better than mNVAE on {listed(beaten)}.")

    def _errors(self) -> Table:
        methods = list(dict.fromkeys(name for q in self.quantities for name in q.tried))
        regions = regions_among(self.quantities)
        tested = any(quantity.test_error is not None for quantity in self.quantities)
        header, rows = ["", "chosen", "modes", "floor", *methods, *regions], []
        if tested:
            header += ["test", "in 90% interval"]
        for quantity in self.quantities:
            row = [quantity.name, quantity.method, quantity.rank]
            row.append(Figure.of(quantity.truncation, ".3g"))
            row += [
                Figure.of(quantity.tried[m], ".3g") if m in quantity.tried else "" for m in methods
            ]
            row += quantity.region_cells(regions)
            rows.append(row + quantity.test_cells if tested else row)
        return Table(f"Errors of the {self.name} histories", header, rows)


def score_blocks(scores: Sequence[RunScore]) -> Blocks:
    names = [name for score in scores for name in score.fields]
    main = VELOCITY if VELOCITY in names else names[0]
    columns = [(main, key, label) for key, label in OF_THE_FIELD.items()]
    if DISPLACEMENT in names:
        columns += [(DISPLACEMENT, key, label) for key, label in OF_THE_MESH.items()]
    outputs = list(dict.fromkeys(name for score in scores for name in score.outputs))[:4]
    parameters = list(scores[0].parameters)[:3]
    shifted = any(score.shift is not None for score in scores)
    header, rows = ["run", "role", *parameters, *(label for _, _, label in columns), *outputs], []
    if shifted:
        header += ["shift", "L2 unshifted"]
    for score in scores:
        errors = [score.fields.get(name, {}).get(key) for name, key, _ in columns]
        pairs = (score.outputs.get(name, [0, 0]) for name in outputs)
        errors += [abs(ours / theirs - 1) if theirs else None for theirs, ours in pairs]
        row: list[object] = [score.run, score.role if score.enclosed else f"{score.role}*"]
        row += [Figure.of(score.parameters[name], ".4g") for name in parameters]
        row += map(_percent, errors)
        if shifted:
            shift = MISSING if score.shift is None else Figure.of(score.shift, ".2g")
            row += [shift, _percent(score.unshifted)]
        rows.append(row)
    yield Text(f"Errors of {main}, the mesh and the outputs, in %:")
    yield Table("Errors of each run", header, rows, on_terminal=slice(-MOST_RUNS_SHOWN, None))
    if not all(score.enclosed for score in scores):
        yield Text("* No other runs enclose it, so this is extrapolation.")
    if shifted:
        yield Text(
            "One time shift is fitted to each run before it is scored. No prediction uses it."
        )


def _percent(fraction: float | None) -> Figure:
    return MISSING if fraction is None else Figure.of(100 * fraction, ".2f")
