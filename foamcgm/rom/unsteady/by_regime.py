"""A quantity that jumps from one regime to the next, so that a design takes it from its own."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from foamcgm.numerics.arrays import Array
from foamcgm.rom.surrogate import Surrogate
from foamcgm.rom.unsteady.flow import Flow


@dataclass(frozen=True, kw_only=True)
class ByRegime(Surrogate):
    """All but its predictions is that of the largest regime.

    Between regimes it takes the nearer, and is as unsure as they differ. So is it among runs that
    are too few to learn from, by `unknown`.
    """

    flow: Flow
    parts: Mapping[str, Surrogate]  # of the regimes that were learnt, the largest first
    unknown: float

    def predict(self, values: Array) -> Array:
        return np.vstack([self._around(row)[0].predict(row[None]) for row in values])

    def standard_deviation(self, values: Array) -> Array:
        rows = []
        for row in values:
            own, *others = self._around(row)
            doubt = self.unknown * any(one.name not in self.parts for one in self.flow.around(row))
            gaps = (other.predict(row[None]) - own.predict(row[None]) for other in others)
            squares = own.standard_deviation(row[None]) ** 2 + sum((gap / 2) ** 2 for gap in gaps)
            rows.append(np.sqrt(squares + doubt**2))
        return np.vstack(rows)

    def _around(self, point: Array) -> list[Surrogate]:
        names = [regime.name for regime in self.flow.around(point) if regime.name in self.parts]
        return [self.parts[name] for name in names or list(self.parts)[:1]]
