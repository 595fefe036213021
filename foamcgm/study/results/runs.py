"""What `run` and `import` return."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from foamcgm.errors import listed, shown
from foamcgm.report.blocks import Blocks, Figure, Table, Text
from foamcgm.study.results import Result, Run
from foamcgm.study.results.settling import Doubts

DONE = "done"
MOST_FAILURES = 10


@dataclass(frozen=True)
class Runs(Result):
    name: str
    runs: list[Run]
    worked_on: int  # the others were finished before
    folder: Path
    # By output that was asked for, and by run: why there is no gradient, or nothing if there is.
    gradients: dict[str, dict[str, str]] = field(default_factory=dict)
    needs_all: bool = False  # whether those outputs were named

    @property
    def ok(self) -> bool:
        lacking = self.needs_all and any(any(own.values()) for own in self.gradients.values())
        is_done = all(run.state in (DONE, "prepared") and not run.reason for run in self.runs)
        return is_done and not lacking

    def blocks(self) -> Blocks:
        states = Counter(run.state for run in self.runs)
        counts = ", ".join(f"{count} {state}" for state, count in states.items())
        yield Text(f"{self.name}: {counts}", f", in {shown(self.folder)}")
        done = [run for run in self.runs if run.state == DONE]
        rows = []
        for name in done[0].outputs if done else ():
            values = [run.outputs[name] for run in done]
            drifts = [run.drifts[name] for run in done if name in run.drifts]
            drift = Figure.of(max(drifts), ".2%") if drifts else ""
            errors = [run.uncertainties[name] for run in done if name in run.uncertainties]
            error = Figure.of(max(errors), ".1e") if errors else ""
            rows.append([name, min(values), max(values), drift, error])
        if rows:
            header = ["output", "lowest", "highest", "largest drift", "largest uncertainty"]
            yield Table("Outputs", header, rows)
        if longer := [run.id for run in self.runs if run.extensions]:
            yield Text(f"Continued past endTime, for the outputs to settle: {listed(longer)}.")
        yield from Doubts.of({f"{self.name}/{run.id}": run for run in done}).blocks()
        if residuals := [run.residual for run in done if run.residual is not None]:
            yield Text(f"The largest final residual is {max(residuals):.1g}.")
        for name, reasons in self.gradients.items():
            lacking = [id_ for id_, reason in reasons.items() if reason]
            why = f"; none in {listed(lacking)}: {reasons[lacking[0]]}" if lacking else ""
            yield Text(f"Gradients of {name} in {len(reasons) - len(lacking)} runs{why}.")
        if failed := [run for run in self.runs if run.reason]:
            yield failure_table(self.name, failed)


@dataclass(frozen=True)
class Detached(Result):
    name: str
    pid: int
    log: Path

    def blocks(self) -> Blocks:
        yield Text(
            f"Running '{self.name}' in the background, as process {self.pid}. Follow it with "
            f"`foamcgm status`, or in {shown(self.log)}"
        )


def failure_table(name: str, runs: Sequence[Run]) -> Table:
    rows = [[f"{name}/{run.id}", run.remark] for run in runs]
    return Table(f"Failed runs of {name}", ["run", "state"], rows, on_terminal=slice(MOST_FAILURES))
