"""Opens the surrogates of formats 1 to 4, whose arrays lie otherwise, as today's."""

from pathlib import Path
from typing import Any

import numpy as np

from foamcgm import plugins
from foamcgm.numerics.arrays import Array
from foamcgm.rom.response import Response
from foamcgm.rom.score import Score
from foamcgm.rom.surrogate import Surrogate
from foamcgm.study.store.array_files import load_arrays, map_array
from foamcgm.study.surrogates.surrogate_files import ARRAYS, load_response


def load_earlier(folder: Path, score: Score) -> Surrogate:
    """Of one time. Its regressor gave the coefficients themselves."""
    arrays: dict[str, Any] = {name: map_array(folder / f"{name}.npy") for name in ARRAYS}
    regressor = None
    if score.rank:
        kind = plugins.load("regressor", score.method)
        regressor = kind(**load_arrays(folder / "regressor.safetensors"))
    response = Response(mean=np.zeros((1, score.rank)), regressor=regressor)
    return Surrogate(**arrays, response=response, score=score)


def load_earlier_history(folder: Path, score: Score) -> Surrogate:
    """`folder` is where today's would lie: REGIME/NUMBER, or REGIME/clockNUMBER."""
    mean: Array = np.zeros(1)
    modes: Array = np.ones((1, 1))
    deviation: Array = np.ones(1)
    if folder.name.isdecimal():
        shared = folder.parent.parent / folder.name
        mean, modes = (map_array(shared.with_suffix(f".{name}.npy")) for name in ("mean", "modes"))
        deviation = map_array(folder.with_suffix(".pattern.npy"))
    return Surrogate(
        mean=mean,
        modes=modes,
        response=load_response(folder.with_suffix(".safetensors"), score.method),
        deviation=deviation,
        singular_values=np.empty(0),
        score=score,
    )
