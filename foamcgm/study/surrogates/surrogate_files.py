"""The surrogate of one quantity on disk, of one time or of many: a folder of arrays."""

from pathlib import Path
from typing import Any

import numpy as np

from foamcgm.rom.methods import regressor_named
from foamcgm.rom.regressor import arrays_of
from foamcgm.rom.response import Response
from foamcgm.rom.score import Score
from foamcgm.rom.surrogate import Surrogate
from foamcgm.rom.transport.fitting import CARRIED_BY, TRANSPORT
from foamcgm.rom.transport.transported import Frame, Transported
from foamcgm.study.manifests.models import QuantityRecord
from foamcgm.study.store.array_files import load_arrays, map_array, save_arrays

ARRAYS = ("mean", "modes", "deviation", "singular_values", "validated")
RESPONSE, FRAME, MOTION, REGRESSOR = (
    "response.safetensors",
    "frame.safetensors",
    "motion",
    "regressor.",
)


def save_surrogate(folder: Path, surrogate: Surrogate) -> QuantityRecord:
    folder.mkdir(parents=True, exist_ok=True)
    if isinstance(surrogate, Transported):
        (folder / "modes.npy").unlink(missing_ok=True)  # those of the plain one, which lost
        save_arrays(vars(surrogate.frame), folder / FRAME)
        save_surrogate(folder / MOTION, surrogate.motion)
    for name in ARRAYS:
        if not (folder / f"{name}.npy").exists():  # a field's modes are made there
            np.save(folder / f"{name}.npy", getattr(surrogate, name))
    arrays = {
        name: array for name, array in vars(surrogate.response).items() if name != "regressor"
    }
    if surrogate.regressor:
        arrays |= {REGRESSOR + name: a for name, a in arrays_of(surrogate.regressor).items()}
    save_arrays(arrays, folder / RESPONSE)
    low, high = (bound if np.isfinite(bound) else None for bound in surrogate.bounds)
    return QuantityRecord(score=surrogate.score, bounds=(low, high))


def load_surrogate(folder: Path, score: Score) -> Surrogate:
    method = CARRIED_BY if score.method == TRANSPORT else score.method
    plain = _load(folder, score, method)
    if score.method != TRANSPORT:
        return plain
    frame, motion = Frame(**load_arrays(folder / FRAME)), _load(folder / MOTION, score, method)
    return Transported(**vars(plain), frame=frame, motion=motion)


def load_response(path: Path, method: str) -> Response:
    arrays = load_arrays(path)
    own = {name: array for name, array in arrays.items() if not name.startswith(REGRESSOR)}
    fields = {name.removeprefix(REGRESSOR): arrays[name] for name in arrays.keys() - own.keys()}
    return Response(**own, regressor=regressor_named(method)(**fields) if fields else None)


def _load(folder: Path, score: Score, method: str) -> Surrogate:
    arrays: dict[str, Any] = {name: map_array(folder / f"{name}.npy") for name in ARRAYS}
    return Surrogate(**arrays, response=load_response(folder / RESPONSE, method), score=score)
