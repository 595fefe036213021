"""The runs that an optimisation learns from: its own, and whichever others the study has."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from foamcgm.numerics.arrays import Array
from foamcgm.study import store
from foamcgm.study.case.parameters import to_unit
from foamcgm.study.designs.sets import Designs, DesignSet
from foamcgm.study.ledger import records
from foamcgm.study.manifests.runs import RunRecord
from foamcgm.study.manifests.sets import IMPORTED
from foamcgm.study.results.settling import Doubts
from foamcgm.study.search.rounds import Rounds
from foamcgm.study.search.space import Space


@dataclass(frozen=True)
class KnownRun:
    design: str  # SET/ID
    set: DesignSet
    shape: Designs  # of this one design
    record: RunRecord
    place: Array | None  # None if the space does not hold its shape
    fractions: dict[str, float]  # of each parameter's range
    competes: bool

    @property
    def parameters(self) -> dict[str, float]:
        return self.shape.values(0)


class Known:
    def __init__(
        self, rounds: Rounds, space: Space | None, free: Collection[str], outputs: Collection[str]
    ) -> None:
        """With the parameters that are searched or trimmed, and the outputs that count."""
        self._outputs = outputs
        self._rounds, self._space, self._free = rounds, space, free
        self._workspace, self._freshness = rounds.workspace, rounds.reference.freshness
        self.ended: dict[str, KnownRun] = {}

    @property
    def done(self) -> list[KnownRun]:
        return [run for run in self.ended.values() if run.record.done]

    @property
    def placed(self) -> list[KnownRun]:
        return [run for run in self.done if run.place is not None]

    @property
    def doubts(self) -> dict[str, str]:
        """The runs that are less sure of an output of the goal than the designs differ."""
        doubts = Doubts.of({run.design: run.record for run in self.done}, self._outputs)
        return doubts.runs

    def read(self, name: str) -> None:
        """A set's runs as they are now. Those of another case, mesh or patch are passed over."""
        design_set = DesignSet.load(self._workspace, name)
        is_other = design_set.request.mesh or self._freshness.binding_changes(design_set.inputs)
        if not is_other and (
            not design_set.designs.basis or design_set.patches == self._rounds.patches
        ):
            self.ended |= {run.design: run for run in self._runs(design_set)}

    def _runs(self, design_set: DesignSet) -> Iterator[KnownRun]:
        designs, space, declared = (
            design_set.designs,
            self._space,
            self._workspace.settings.parameters,
        )
        places = space.places(designs) if space else np.empty((designs.count, 0))
        held = space.holds(designs) if space else [True] * designs.count
        for number, record in records.read_records(self._workspace, design_set.name).items():
            if record.set != design_set.identity or self._freshness.run_changes(record):
                continue
            values = designs.values(number)
            yield KnownRun(
                f"{design_set.name}/{store.design_id(number)}",
                design_set,
                designs.take([number]),
                records.as_asked(record, self._workspace),
                places[number] if held[number] else None,
                {key: float(to_unit(one, np.array(values[key]))) for key, one in declared.items()},
                self._competes(design_set, values),
            )

    def _competes(self, design_set: DesignSet, values: dict[str, float]) -> bool:
        """Whether it is a design that the settings allow now."""
        if design_set.request.origin == IMPORTED:  # nothing says that it meets the constraints
            return False
        changes = self._freshness.settings_changes(design_set.inputs)
        if design_set.designs.basis and any(key.lower().startswith("shape/") for key in changes):
            return False
        declared = self._workspace.settings.parameters
        return not changes or all(
            declared[k].low <= values[k] <= declared[k].high for k in self._free
        )
