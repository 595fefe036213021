"""Sets the uncertainty of runs against the differences between their designs. Needs no NumPy."""

import statistics
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Protocol, Self

from foamcgm.errors import listed
from foamcgm.report.blocks import Blocks, Text

FEWEST_RUNS = 3
WORTH_CONTINUING = 0.25  # of the spread
LARGE = 0.5  # of the spread
UNUSUAL = 3  # times the median uncertainty
NEGLIGIBLE = 1e-4  # of the value


class HasOutputs(Protocol):
    @property
    def outputs(self) -> Mapping[str, float]: ...

    @property
    def uncertainties(self) -> Mapping[str, float]: ...

    @property
    def cancelled(self) -> Collection[str]: ...


def spreads(runs: Collection[HasOutputs]) -> dict[str, float]:
    """The standard deviation of each output that enough runs have."""
    names = dict.fromkeys(name for run in runs for name in run.outputs)
    columns = {name: [run.outputs[name] for run in runs if name in run.outputs] for name in names}
    return {
        n: statistics.stdev(values) for n, values in columns.items() if len(values) >= FEWEST_RUNS
    }


@dataclass(frozen=True)
class Doubts:
    runs: dict[str, str] = field(default_factory=dict)  # that are left out, each for an output
    outputs: list[str] = field(default_factory=list)  # that most runs are unsure of

    @classmethod
    def of(cls, runs: Mapping[str, HasOutputs], only: Collection[str] | None = None) -> Self:
        found = cls()
        for name, spread in spreads(runs.values()).items():
            if only is not None and name not in only:
                continue
            errors = {key: run.uncertainties.get(name, 0.0) for key, run in runs.items()}
            usual = statistics.median(errors.values())
            size = statistics.median(abs(run.outputs.get(name, 0)) for run in runs.values())
            large = max(LARGE * spread, NEGLIGIBLE * size)
            is_noise = all(name in run.cancelled for run in runs.values())
            if usual > large or (is_noise and max(errors.values()) > large):
                found.outputs.append(name)
            else:
                limit = max(large, UNUSUAL * usual)
                found.runs.update({key: name for key, error in errors.items() if error > limit})
        return found

    def blocks(self) -> Blocks:
        if self.runs:
            each = listed(f"{run} ({output})" for run, output in self.runs.items())
            yield Text(
                f"Left out of fits and optimisations, as less sure than the designs differ: {each}."
            )
        if self.outputs:
            yield Text(
                f"The runs are hardly surer of {listed(self.outputs)} than the designs differ, so "
                "no ranking by that holds. Raise endTime, or the amplitude."
            )
