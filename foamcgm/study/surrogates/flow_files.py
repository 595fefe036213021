"""An unsteady surrogate on disk: the folder `unsteady` of a model, and its part of model.json."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from foamcgm.rom.score import Score
from foamcgm.rom.surrogate import Surrogate
from foamcgm.rom.unsteady.alignment import Alignment
from foamcgm.rom.unsteady.flow import Flow, History, Regime
from foamcgm.study.manifests.models import AlignmentRecord, FlowRecord, HistoryRecord, RegimeRecord
from foamcgm.study.store.array_files import map_array
from foamcgm.study.surrogates.surrogate_files import save_surrogate

FOLDER = "unsteady"
OUTPUTS = "(outputs)"  # the quantity that holds all histories of outputs; no field has such a name

Load = Callable[[Path, Score], Surrogate]


def save_flow(folder: Path, flow: Flow) -> list[RegimeRecord]:
    folder.mkdir()
    np.save(folder / "values.npy", flow.values)
    return [_save_regime(folder / regime.name, regime) for regime in flow.regimes]


def load_flow(folder: Path, record: FlowRecord, load: Load) -> Flow:
    regimes = [_load_regime(folder / regime.name, regime, load) for regime in record.regimes]
    return Flow(map_array(folder / "values.npy"), regimes)


def _save_regime(folder: Path, regime: Regime) -> RegimeRecord:
    quantities = {
        name: HistoryRecord(
            score=save_surrogate(folder / str(index), history.surrogate).score,
            fluctuation=history.fluctuation,
            cycle_to_cycle=history.cycle_to_cycle,
        )
        for index, (name, history) in enumerate(regime.quantities.items())
    }
    return RegimeRecord(
        name=regime.name,
        runs=regime.runs.tolist(),
        alignment=AlignmentRecord(**vars(regime.alignment)) if regime.alignment else None,
        clock=[
            save_surrogate(folder / f"clock{i}", one).score for i, one in enumerate(regime.clock)
        ],
        origin=regime.origin,
        quantities=quantities,
    )


def _load_regime(folder: Path, record: RegimeRecord, load: Load) -> Regime:
    quantities = {
        name: History(load(folder / str(index), one.score), one.fluctuation, one.cycle_to_cycle)
        for index, (name, one) in enumerate(record.quantities.items())
    }
    clock = tuple(load(folder / f"clock{index}", one) for index, one in enumerate(record.clock))
    alignment = Alignment(**vars(record.alignment)) if record.alignment else None
    return Regime(record.name, np.array(record.runs), alignment, quantities, clock, record.origin)
