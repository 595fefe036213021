"""The surrogate of one field or output on disk."""

from pathlib import Path

import numpy as np

from foamcgm import plugins
from foamcgm.rom.regressor import arrays_of
from foamcgm.rom.surrogate import Surrogate
from foamcgm.study.manifests.models import OutputRecord, QuantityRecord
from foamcgm.study.store.array_files import load_arrays, map_array, save_arrays

ARRAYS = ("mean", "modes", "deviation", "singular_values", "validated")


def save_surrogate(folder: Path, surrogate: Surrogate) -> QuantityRecord:
    folder.mkdir(parents=True, exist_ok=True)
    for name in ARRAYS:
        if not (folder / f"{name}.npy").exists():  # a field's modes are made there
            np.save(folder / f"{name}.npy", getattr(surrogate, name))
    if surrogate.regressor:
        save_arrays(arrays_of(surrogate.regressor), folder / "regressor.safetensors")
    low, high = (bound if np.isfinite(bound) else None for bound in surrogate.bounds)
    return QuantityRecord(score=surrogate.score, bounds=(low, high))


def load_surrogate(folder: Path, record: QuantityRecord) -> Surrogate:
    arrays = {name: map_array(folder / f"{name}.npy") for name in ARRAYS}
    score, (low, high) = record.score, record.bounds
    regressor = None
    if score.rank:
        kind = plugins.load("regressor", score.method)
        regressor = kind(**load_arrays(folder / "regressor.safetensors"))
    bounds = -np.inf if low is None else low, np.inf if high is None else high
    noise = record.uncertainty if isinstance(record, OutputRecord) else 0.0
    return Surrogate(**arrays, regressor=regressor, score=score, bounds=bounds, noise=noise)
