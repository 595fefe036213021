"""How well a quantity can be learnt, from one fit and no folds. It steers, and is never printed."""

import numpy as np

from foamcgm.numerics.arrays import Array, Mask
from foamcgm.numerics.pod import gram_spectrum
from foamcgm.rom.kernels import ONE_BAND, Gpr
from foamcgm.rom.regressor import Inputs


def squared_misses(inputs: Inputs, gram: Array, known: Mask | None = None) -> Array:
    """Of each run (runs,), as the other known ones predict it. `gram` is of the snapshots."""
    known = np.ones(len(gram), dtype=bool) if known is None else known
    sizes, vectors = gram_spectrum(gram)
    if not len(sizes):
        return np.zeros(len(gram))
    targets = vectors * sizes - (vectors * sizes)[known].mean(axis=0)
    fitted = Gpr.in_bands(inputs.take(np.flatnonzero(known)), targets[known], ONE_BAND)
    predicted = fitted.predict(inputs.values)
    predicted[known] = fitted.left_out()
    return np.sum((predicted - targets) ** 2, axis=1)
