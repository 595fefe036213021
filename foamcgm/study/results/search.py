"""What `refine` and `optimize` return."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from foamcgm.errors import shown
from foamcgm.report.blocks import Blocks, Figure, Table, Text
from foamcgm.study.results import Result
from foamcgm.study.results.confirmation import Change, Confirmation, Confirmations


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


def keyed(condition: str, name: str) -> str:
    return f"{condition}.{name}" if condition else name


@dataclass(frozen=True)
class Confirmed:
    """A design with the solver's own values. With conditions, names are such as cruise.drag."""

    design: str  # SET/ID
    outputs: dict[str, float]  # and the objectives, by their text
    parameters: dict[str, float]
    feasible: bool
    uncertainties: dict[str, float] = field(default_factory=dict)
    runs: dict[str, str] = field(default_factory=dict)  # by condition; `design` is the first
    broken: list[str] = field(default_factory=list)  # the limits that it misses
    # For each equality that it is trimmed to: how the values are expected to change with the miss.
    per_miss: dict[str, dict[str, float]] = field(default_factory=dict)

    @property
    def values(self) -> dict[str, float]:
        return self.parameters | self.outputs

    @property
    def by_condition(self) -> dict[str, Confirmed]:
        return {condition: self.at(condition) for condition in self.runs or [""]}

    def at(self, condition: str) -> Confirmed:
        """Its run there, with plain names."""

        def own(values: dict[str, float]) -> dict[str, float]:
            found = (re.fullmatch(rf"{condition}\.(\w+)", name) for name in values)
            return {name[1]: values[name[0]] for name in found if name}

        if not condition:
            return self
        outputs, errors, prefix = own(self.outputs), own(self.uncertainties), f"{condition}."
        values = {
            n.removeprefix(prefix): v for n, v in self.parameters.items() if n.startswith(prefix)
        }
        return Confirmed(self.runs[condition], outputs, values, self.feasible, errors)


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
    earlier_runs: int  # that it learnt from besides its own
    conditions: dict[str, dict[str, float]] = field(default_factory=dict)  # as the settings were
    solves_until: list[int] = field(default_factory=list)  # each candidate's round had ended
    solves: int = 0  # after the control
    adjoint_solves: int = 0  # among those
    remarks: list[str] = field(default_factory=list)  # on gradients, and why the search ended


@dataclass(frozen=True, kw_only=True)
class Optimized(Optimization, Result):
    folder: Path
    confirmations: list[Confirmation] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return bool(self.best) and Confirmations(self.confirmations).ok

    @property
    def to_confirm(self) -> list[Confirmed]:
        """The best design, or the two ends of the front."""
        ends = {run.design: run for run in self.best[:1] + self.best[-1:]}
        return [run for design, run in ends.items() if design != self.control.design]

    def change(self, design: Confirmed, output: str) -> float:
        """Relative to the control, unless that is next to zero."""
        change = Change(self.control.outputs[output], design.outputs[output], 0.0)
        return math.nan if change.is_from_zero else change.relative

    def unfairness(self) -> Iterator[str]:
        if self.control.broken:
            yield (
                f"The unmorphed design breaks {' and '.join(self.control.broken)}, so a change "
                "from it is no fair measure of the gain."
            )

    def blocks(self) -> Blocks:
        parts = [_counted(self.earlier_runs, "earlier run")] if self.earlier_runs else []
        parts += ["a control", _counted(len(self.history), "candidate")]
        parts += [_counted(self.adjoint_solves, "adjoint solve")] if self.adjoint_solves else []
        yield Text(f"The solver's values, after {', '.join(parts[:-1])} and {parts[-1]}:")
        yield from self._values()
        yield from map(Text, [*self.unfairness(), *self.remarks])
        for line in self.failed:
            yield Text(f"Failed: {line}")
        yield from Confirmations(self.confirmations).blocks()
        if self.to_confirm and not self.confirmations:
            yield Text(f"No second mesh has confirmed this. Run `foamcgm confirm {self.name}`.")
        if not self.best:
            yield Text(f"No run meets {' and '.join(self.limits)}.")
        elif self.best == [self.control]:
            yield Text("No design is better than the unmorphed one.")
        elif len(self.objectives) > 1:
            yield Text(pointer=f"The front's cases and surfaces are in {shown(self.folder)}")
        else:
            files = (path for path in sorted(self.folder.glob("best*")) if path.suffix != ".csv")
            yield Text(pointer=f"The best design: {' and '.join(map(shown, files))}")
        yield from map(Text, self.notes)

    def _values(self) -> Blocks:
        control = self.control
        designs = [design for design in self.best if design.design != control.design]
        aims = [*(f"{aim} {name}" for name, aim in self.objectives.items()), *self.limits]
        title = f"{self.name}: {', '.join(aims)}"
        rows: list[list[object]] = []
        for condition, own in control.by_condition.items():
            label = [condition] if condition else []
            names = list(own.outputs)
            rows.append(
                ["unmorphed", *label, *own.parameters.values(), *map(own.outputs.get, names)]
            )
            for design in designs:
                run = design.at(condition)
                outputs = (self._figure(design, keyed(condition, name)) for name in names)
                rows.append([run.design, *label, *run.parameters.values(), *outputs])
        header = ["design", *(["condition"] if control.runs else []), *own.parameters, *names]
        yield Table(title, header, rows)
        if control.runs:
            rows = [["unmorphed", *map(control.outputs.get, self.objectives)]]
            rows += [[d.design, *(self._figure(d, n) for n in self.objectives)] for d in designs]
            yield Table(f"{self.name}: objectives", ["design", *self.objectives], rows)

    def _figure(self, design: Confirmed, name: str) -> Figure:
        value, change = design.outputs[name], self.change(design, name)
        return Figure(
            value, f"{value:.5g} ({change:+.1%})" if math.isfinite(change) else f"{value:.5g}"
        )


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
