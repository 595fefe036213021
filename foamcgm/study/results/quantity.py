"""How well a surrogate knows one field or output."""

from collections.abc import Sequence
from dataclasses import dataclass

from foamcgm.errors import listed
from foamcgm.report.blocks import Blocks, Figure, Text


@dataclass(frozen=True)
class Quantity:
    """Errors by cross-validation. All but `relative` are fractions of the spread of the data."""

    name: str
    kind: str  # field or output
    method: str
    rank: int
    error: float
    truncation: float
    regression: float
    relative: float
    tried: dict[str, float]
    regions: dict[str, float]  # the error in each that varies
    useless: bool  # no better than the mean
    test_error: float | None = None
    test_coverage: float | None = None  # the share of test values inside their 90% interval

    def region_cells(self, names: Sequence[str]) -> list[object]:
        return [Figure.of(self.regions[n], ".3g") if n in self.regions else "" for n in names]

    @property
    def test_cells(self) -> list[object]:
        if self.test_error is None or self.test_coverage is None:
            return ["", ""]
        return [Figure.of(self.test_error, ".3g"), Figure.of(self.test_coverage, ".0%")]


def regions_among(quantities: Sequence[Quantity]) -> list[str]:
    return list(dict.fromkeys(name for quantity in quantities for name in quantity.regions))


def warn_of_useless(names: Sequence[str]) -> Blocks:
    if names:
        yield Text(
            f"No better than the mean: {listed(names, 12)}. Add runs with `foamcgm refine`, use "
            "fewer variables, or converge the runs further: their noise may exceed the effect of "
            "the design."
        )
