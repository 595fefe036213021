"""What the commands return. Each result renders itself once, as blocks. Needs no NumPy."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field

from foamcgm.report.blocks import Blocks, Text


class Result(ABC):
    @property
    def ok(self) -> bool:
        """Whether all that was asked is done; the command's exit status follows it."""
        return True

    @abstractmethod
    def blocks(self) -> Blocks:
        """What the terminal shows of it, and the report too."""


@dataclass(frozen=True)
class Run:
    id: str
    # done, prepared, pending or stale; or, for a failure, rejected, crashed, diverged,
    # unconverged, timeout or incomplete
    state: str
    reason: str = ""
    log: str | None = None  # relative to the case
    outputs: dict[str, float] = field(default_factory=dict)
    drifts: dict[str, float] = field(default_factory=dict)
    seconds: float = 0.0
    residual: float | None = None  # the largest, in the last step
    uncertainties: dict[str, float] = field(default_factory=dict)
    extensions: int = 0  # how often it was continued past its endTime
    cancelled: list[str] = field(default_factory=list)  # outputs as good as zero; see Estimate

    @property
    def remark(self) -> str:
        text = f"{self.state}: {self.reason}" if self.reason else self.state
        return f"{text} See {self.log}" if self.log else text


def constraints_held(residuals: Mapping[str, float]) -> Blocks:
    held = (f"{name} to {value:.0e}" if value else name for name, value in residuals.items())
    if each := ", ".join(held):
        yield Text(f"Constraints hold: {each}.")


def with_deviation(value: float, deviation: float) -> str:
    return f"{value:.5g} +- {deviation:.2g}"
