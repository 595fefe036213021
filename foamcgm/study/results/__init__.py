"""What the commands return. Each result renders itself once, as blocks. Needs no NumPy."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

from foamcgm.report.blocks import Blocks, Text


class Result(ABC):
    @property
    def ok(self) -> bool:
        """Whether all that was asked is done; the command's exit status follows it."""
        return True

    @abstractmethod
    def blocks(self) -> Blocks:
        """What the terminal shows of it, and the report too."""


def constraints_held(residuals: Mapping[str, float]) -> Blocks:
    if each := ", ".join(f"{name} to {value:.0e}" for name, value in residuals.items()):
        yield Text(f"Constraints hold: {each}.")


def with_deviation(value: float, deviation: float) -> str:
    return f"{value:.5g} +- {deviation:.2g}"
