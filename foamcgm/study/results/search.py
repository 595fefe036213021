"""What `refine` and `optimize` return."""

from dataclasses import dataclass
from pathlib import Path

from foamcgm.study.results import Result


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


@dataclass(frozen=True)
class Confirmed:
    """A design with the solver's own values."""

    design: str  # SET/ID
    outputs: dict[str, float]
    parameters: dict[str, float]
    feasible: bool


@dataclass(frozen=True)
class Optimized(Result):
    name: str
    objectives: dict[str, str]  # minimize or maximize
    limits: list[str]
    control: Confirmed  # the unmorphed shape, solved as the candidates are
    best: list[Confirmed]  # one, or the Pareto front; none if no run meets the limits
    history: list[Confirmed]  # the candidates, in the order they were solved
    failed: list[str]
    earlier_runs: int  # that the surrogate had before
    folder: Path

    @property
    def ok(self) -> bool:
        return bool(self.best)

    def change(self, design: Confirmed, output: str) -> float:
        """Relative to the control."""
        control = self.control.outputs[output]
        return (design.outputs[output] - control) / abs(control) if control else float("nan")
