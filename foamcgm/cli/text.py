"""Results as text for people."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import singledispatch

from foamcgm.errors import shown
from foamcgm.study import results
from foamcgm.study.ledger.status import staleness
from foamcgm.study.workspace import listed

MOST_FAILURES = 10


@singledispatch
def describe(result: results.Result) -> str:
    raise NotImplementedError(type(result))


def table(rows: Sequence[Sequence[object]]) -> list[str]:
    cells = [[f"{c:.5g}" if isinstance(c, float) else str(c) for c in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def lines_of(*parts: str | Iterable[str]) -> str:
    return "\n".join(line for part in parts for line in ([part] if isinstance(part, str) else part))


def _residuals(residuals: Mapping[str, float]) -> list[str]:
    each = ", ".join(f"{name} to {value:.0e}" for name, value in residuals.items())
    return [f"Constraints hold: {each}."] if residuals else []


def _failures(name: str, runs: Sequence[results.Run]) -> list[str]:
    lines = [f"  {name}/{run.id} {run.remark}" for run in runs[:MOST_FAILURES]]
    more = len(runs) - MOST_FAILURES
    return lines + [f"  and {more} more; --json lists all."] * (more > 0)


@describe.register
def _(result: results.SetUp) -> str:
    whose = "installed by foamcgm" if result.managed else "your own"
    return f"Using {result.version} ({whose}) in {result.project}"


@describe.register
def _(result: results.Initialised) -> str:
    return lines_of(
        ["Patches:", *table(list(result.patches.items()))] if result.patches else [],
        f"Wrote {shown(result.settings)}"
        if result.written
        else f"{shown(result.settings)} exists.",
        table(list(result.chosen.items())),
        result.notes,
    )


@describe.register
def _(result: results.Checked) -> str:
    lines = [f"The mesh has {result.cells:,} cells."]
    if shape := result.shape:
        (angle, worst_angle), (skew, worst_skew) = shape.non_orthogonality, shape.skewness
        lines += [
            f"{shape.variables} variables ({shape.freedom} free) move {shape.surface_points:,} "
            f"points of {listed(shape.patches)}, and {shape.mesh_points:,} of the mesh.",
            *_residuals(shape.residuals),
            f"The worst of {shape.tried} extreme shapes takes non-orthogonality from {angle:.1f} "
            f"to {worst_angle:.1f} and skewness from {skew:.2f} to {worst_skew:.2f}.",
            f"The amplitude is {shape.amplitude:g}; the mesh stays sound up to "
            f"{shape.largest_amplitude:.2g}.",
        ]
    lines += [f"The case has {name} = {value:g}." for name, value in result.parameters.items()]
    problems = [f"Problem: {problem}" for problem in result.problems]
    return lines_of(lines, result.notes, problems or "Nothing would fail.")


@describe.register
def _(result: results.Sampled) -> str:
    head = f"The set '{result.name}' has {result.count} designs: {shown(result.folder)}/designs.csv"
    return lines_of(head, _residuals(result.residuals))


@describe.register
def _(result: results.Morphed) -> str:
    if result.design is None:
        return f"{shown(result.mesh)} has its own points."
    values = ", ".join(f"{name} = {value:g}" for name, value in result.parameters.items())
    return lines_of(
        f"{shown(result.mesh)} now has the shape of {result.design}; --restore undoes it.",
        [f"The design also has {values}, which `morph` does not set."] * bool(values),
    )


@describe.register
def _(result: results.Runs) -> str:
    counts = ", ".join(f"{n} {state}" for state, n in Counter(r.state for r in result.runs).items())
    done = [run for run in result.runs if run.state == "done"]
    residuals = [run.residual for run in done if run.residual is not None]
    rows: list[Sequence[object]] = []
    for name in done[0].outputs if done else ():
        values = [run.outputs[name] for run in done]
        drifts = [run.drifts[name] for run in done if name in run.drifts]
        rows.append([name, min(values), max(values), f"{max(drifts):.2%}" if drifts else ""])
    return lines_of(
        f"{result.name}: {counts}, in {shown(result.folder)}",
        table([["output", "lowest", "highest", "largest drift"], *rows]) if rows else [],
        [f"The largest final residual is {max(residuals):.1g}."] if residuals else [],
        _failures(result.name, [run for run in result.runs if run.reason]),
    )


@describe.register
def _(result: results.Detached) -> str:
    return (
        f"Running '{result.name}' in the background, as process {result.pid}. Follow it with "
        f"`foamcgm status`, or in {shown(result.log)}"
    )


@describe.register
def _(result: results.Status) -> str:
    lines = [f"The mesh has {result.cells:,} cells." if result.cells else "There is no mesh yet."]
    keys = ("designs", "done", "running", "pending", "failed", "stale", "predicted")
    rows = [[one.name, *(getattr(one, key) for key in keys)] for one in result.sets]
    lines += table([["set", *keys], *rows]) if rows else ["There are no designs yet."]
    lines += [f"Model {model.name}: {model.summary}" for model in result.models]
    lines += staleness(result)
    failures = [line for one in result.sets for line in _failures(one.name, one.failures)]
    return lines_of(lines, ["Failed:", *failures] if failures else [])


@describe.register
def _(result: results.Cleaned) -> str:
    return f"Removed {result.folders} folders, {result.bytes / 1e6:,.1f} MB."
