"""What `refine` and `optimize` return."""

from dataclasses import dataclass, field
from pathlib import Path

from foamcgm.errors import shown
from foamcgm.report.blocks import Blocks, Figure, Table, Text
from foamcgm.study.results import Result
from foamcgm.study.results.confirmation import Confirmation, Confirmations


@dataclass(frozen=True)
class Round:
    set: str | None  # None before the first
    runs: int  # that the surrogate has learnt from
    errors: dict[str, float]  # cross-validated, over the spread


@dataclass(frozen=True)
class Refined(Result):
    model: str
    rounds: list[Round]
    failed: list[str]
    target: float | None
    reached: bool

    @property
    def ok(self) -> bool:
        return not self.failed and (self.target is None or self.reached)

    def blocks(self) -> Blocks:
        rows = [
            [
                state.set or "before",
                state.runs,
                *(Figure.of(e, ".3g") for e in state.errors.values()),
            ]
            for state in self.rounds
        ]
        yield Text(f"Cross-validated error/spread of '{self.model}':")
        yield Table("Rounds", ["set", "runs", *self.rounds[0].errors], rows)
        for line in self.failed:
            yield Text(f"Failed: {line}")
        if self.target:
            verdict = "reached" if self.reached else "not reached; repeat the command for more runs"
            yield Text(f"The target of {self.target:g} is {verdict}.")


@dataclass(frozen=True)
class Confirmed:
    """A design with the solver's own values."""

    design: str  # SET/ID
    outputs: dict[str, float]
    parameters: dict[str, float]
    feasible: bool
    uncertainties: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Optimization:
    """What is stored of an optimisation."""

    name: str
    objectives: dict[str, str]  # minimize or maximize
    limits: list[str]
    control: Confirmed  # the unmorphed shape, solved as the candidates are
    best: list[Confirmed]  # one, or the Pareto front; none if no run meets the limits
    history: list[Confirmed]  # the candidates, in the order they were solved
    failed: list[str]
    earlier_runs: int  # that the surrogate had before


@dataclass(frozen=True)
class Optimized(Optimization, Result):
    folder: Path
    confirmations: list[Confirmation] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return bool(self.best) and Confirmations(self.confirmations).ok

    @property
    def to_confirm(self) -> list[Confirmed]:
        """The best design, or the two ends of the front."""
        ends = {run.design: run for run in self.best[:1] + self.best[-1:]}
        return [run for design, run in ends.items() if design != self.control.design]

    def change(self, design: Confirmed, output: str) -> float:
        """Relative to the control."""
        control = self.control.outputs[output]
        return (design.outputs[output] - control) / abs(control) if control else float("nan")

    def blocks(self) -> Blocks:
        yield Text(
            f"The solver's values, after {self.earlier_runs} earlier runs, a control and "
            f"{len(self.history)} candidates:"
        )
        yield self._values()
        for line in self.failed:
            yield Text(f"Failed: {line}")
        yield from Confirmations(self.confirmations).blocks()
        if self.to_confirm and not self.confirmations:
            yield Text(f"No second mesh has confirmed this. Run `foamcgm confirm {self.name}`.")
        if not self.best:
            yield Text(f"No run meets {' and '.join(self.limits)}. Loosen that, or raise -n.")
        elif self.best == [self.control]:
            yield Text("No design is better than the unmorphed one. Raise -n or the amplitude.")
        elif len(self.objectives) > 1:
            yield Text(pointer=f"The front's cases and surfaces are in {shown(self.folder)}")
        else:
            files = (path for path in sorted(self.folder.glob("best*")) if path.suffix != ".csv")
            yield Text(pointer=f"The best design: {' and '.join(map(shown, files))}")

    def _values(self) -> Table:
        control = self.control
        rows: list[list[object]] = [
            ["unmorphed", *control.parameters.values(), *control.outputs.values()]
        ]
        for design in (run for run in self.best if run.design != control.design):
            outputs = (
                Figure(value, f"{value:.5g} ({self.change(design, name):+.1%})")
                for name, value in design.outputs.items()
            )
            rows.append([design.design, *design.parameters.values(), *outputs])
        aims = [*(f"{aim} {name}" for name, aim in self.objectives.items()), *self.limits]
        header = ["design", *control.parameters, *control.outputs]
        return Table(f"{self.name}: {', '.join(aims)}", header, rows)
