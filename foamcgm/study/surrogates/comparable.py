"""Which runs' fields can be compared, where some were continued and the rest were not.

A part of the flow that no output shows, such as the air above a hull, may go on drifting in all
runs alike. One that was solved for longer then differs by its length and not by its design.
"""

import statistics
from collections.abc import Iterable, Sequence

import numpy as np

from foamcgm.numerics.arrays import Array, Mask
from foamcgm.numerics.pod import Snapshots, centred_gram

FAR = 3  # times the spread of the runs of the usual length
FEWEST_USUAL = 5


def comparable(
    snapshots: Snapshots,
    weights: Iterable[Array],
    outputs: Sequence[Array],
    extensions: Sequence[int],
) -> Mask:
    """All but those of another length whose field stands apart, though their outputs do not."""
    usual = np.equal(extensions, statistics.mode(extensions))
    if usual.all() or usual.sum() < FEWEST_USUAL or not outputs:
        return np.ones(len(usual), dtype=bool)
    in_field = [_distances(centred_gram(snapshots, own), usual) for own in weights]
    in_outputs = [_distances(centred_gram(values[:, None]), usual) for values in outputs]
    return usual | (np.max(in_field, axis=0) <= FAR) | (np.median(in_outputs, axis=0) > FAR)


def _distances(gram: Array, usual: Mask) -> Array:
    """Of each run from the mean of the usual ones, over their spread."""
    squares = gram.diagonal() - 2 * gram[:, usual].mean(axis=1) + gram[np.ix_(usual, usual)].mean()
    return np.sqrt(np.maximum(squares, 0) / (squares[usual].mean() or np.inf))
