"""How good a surrogate is. Needs no NumPy, so manifests and results can hold it."""

import math
from dataclasses import dataclass, field
from typing import Self

USELESS = 0.9  # of the spread


@dataclass(frozen=True)
class Score:
    """Cross-validated errors. All but `relative` are fractions of the spread of the data."""

    method: str
    rank: int
    error: float
    truncation: float
    regression: float
    relative: float  # error over the size of the quantity itself
    tried: dict[str, float] = field(default_factory=dict)  # the error of each method
    regions: dict[str, float] = field(default_factory=dict)  # the error in each
    chance: float = USELESS  # an error that so few runs of pure noise would hardly get below

    @property
    def is_useless(self) -> bool:
        return self.error > self.chance


@dataclass(frozen=True)
class HeldOutScore:
    """On runs that had no part in the fit."""

    error: float  # over the spread
    coverage: float  # the share of the values inside their 90% interval

    @classmethod
    def from_sums(cls, error: float, spread: float, covered: float, count: float) -> Self:
        """The error and the spread are sums of squares; `covered` of `count` values are inside."""
        return cls(
            math.sqrt(error / spread) if spread > 0 else 0.0,
            float(covered / count) if count else 1.0,
        )
