"""An unsteady surrogate on disk: the folder `unsteady` of a model, and its part of model.json."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from foamcgm import plugins
from foamcgm.rom.unsteady.alignment import Alignment
from foamcgm.rom.unsteady.flow import Basis, Flow, QuantityModel, Regime
from foamcgm.rom.regressor import arrays_of
from foamcgm.rom.score import Score
from foamcgm.rom.trajectories import Trajectories
from foamcgm.study.manifests.models import AlignmentRecord, FlowRecord, HistoryRecord, RegimeRecord
from foamcgm.study.store.array_files import load_arrays, map_array, save_arrays

FOLDER = "unsteady"
OUTPUTS = "(outputs)"  # the quantity that holds all histories of outputs; no field has such a name
ARRAYS = ("mean", "patterns", "judged", "levels", "floor")
REGRESSOR = "regressor."


def save_flow(
    folder: Path, flow: Flow, scores: Sequence[Mapping[str, Score]]
) -> list[RegimeRecord]:
    folder.mkdir()
    np.save(folder / "values.npy", flow.values)
    for index, basis in enumerate(flow.bases.values()):
        np.save(folder / f"{index}.mean.npy", basis.mean)
        np.save(folder / f"{index}.modes.npy", basis.modes)
    regimes = zip(flow.regimes, scores, strict=True)
    return [_save_regime(folder / regime.name, regime, scored) for regime, scored in regimes]


def load_flow(folder: Path, record: FlowRecord) -> Flow:
    bases = {
        name: Basis(
            map_array(folder / f"{index}.mean.npy"),
            map_array(folder / f"{index}.modes.npy"),
        )
        for index, name in enumerate(record.bases)
    }
    regimes = [_load_regime(folder / regime.name, regime) for regime in record.regimes]
    return Flow(map_array(folder / "values.npy"), bases, regimes)


def _save_regime(folder: Path, regime: Regime, scores: Mapping[str, Score]) -> RegimeRecord:
    folder.mkdir()
    quantities = {}
    for index, (name, model) in enumerate(regime.quantities.items()):
        _save(folder / f"{index}.safetensors", model.trajectories)
        np.save(folder / f"{index}.pattern.npy", model.pattern)
        quantities[name] = HistoryRecord(
            score=scores[name], fluctuation=model.fluctuation, cycle_to_cycle=model.cycle_to_cycle
        )
    for index, part in enumerate(regime.clock):
        _save(folder / f"clock{index}.safetensors", part)
    return RegimeRecord(
        name=regime.name,
        runs=regime.runs.tolist(),
        alignment=AlignmentRecord(**vars(regime.alignment)) if regime.alignment else None,
        clock=list(regime.clock_methods),
        quantities=quantities,
    )


def _load_regime(folder: Path, record: RegimeRecord) -> Regime:
    quantities = {
        name: QuantityModel(
            _load(folder / f"{index}.safetensors", history.score.method),
            map_array(folder / f"{index}.pattern.npy"),
            history.fluctuation,
            history.cycle_to_cycle,
        )
        for index, (name, history) in enumerate(record.quantities.items())
    }
    methods = tuple(record.clock)
    clock = tuple(_load(folder / f"clock{i}.safetensors", m) for i, m in enumerate(methods))
    alignment = Alignment(**vars(record.alignment)) if record.alignment else None
    return Regime(record.name, np.array(record.runs), alignment, clock, quantities, methods)


def _save(path: Path, trajectories: Trajectories) -> None:
    arrays = {name: np.ascontiguousarray(getattr(trajectories, name)) for name in ARRAYS}
    if trajectories.regressor:
        arrays |= {REGRESSOR + key: a for key, a in arrays_of(trajectories.regressor).items()}
    save_arrays(arrays, path)


def _load(path: Path, method: str) -> Trajectories:
    arrays = load_arrays(path)
    own = {name: arrays.pop(name) for name in ARRAYS}
    fields = {key.removeprefix(REGRESSOR): array for key, array in arrays.items()}
    return Trajectories(
        **own, regressor=plugins.load("regressor", method)(**fields) if fields else None
    )
