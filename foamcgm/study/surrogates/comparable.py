"""Which runs' fields can be compared, where some were continued and the rest were not.

A part of the flow that no output shows, such as the air above a hull, may go on drifting in all
runs alike. One that was solved for longer then differs by its length and not by its design.
"""

import statistics
from collections.abc import Iterable, Sequence

import numpy as np

from foamcgm.numerics.arrays import Array, Mask
from foamcgm.numerics.pod import Snapshots, centred_gram
from foamcgm.rom.probing import squared_misses
from foamcgm.rom.regressor import Inputs

FAR = 3  # times the usual error, and times that of its outputs
LEAST = 0.3  # of the spread: a smaller drift does less harm than the loss of a run
FEWEST_USUAL = 5


def comparable(
    inputs: Inputs,
    snapshots: Snapshots,
    weights: Iterable[Array],
    outputs: Sequence[Array],
    extensions: Sequence[int],
) -> Mask:
    """All but those of another length whose field the rest miss by far, and not their outputs."""
    usual = np.equal(extensions, statistics.mode(extensions))
    if usual.all() or usual.sum() < FEWEST_USUAL or not outputs:
        return np.ones(len(usual), dtype=bool)
    in_field = [_misses(inputs, centred_gram(snapshots, own), usual) for own in weights]
    in_outputs = [_misses(inputs, centred_gram(values[:, None]), usual) for values in outputs]
    missed = np.max(in_field, axis=0)
    beyond_outputs = missed / np.maximum(np.median(in_outputs, axis=0), 1)
    drifts = (beyond_outputs > FAR) | (np.median(beyond_outputs[~usual]) > FAR)
    return usual | (missed <= FAR) | ~drifts


def _misses(inputs: Inputs, gram: Array, usual: Mask) -> Array:
    """Of each run, over the usual runs' own."""
    among, squares = gram[np.ix_(usual, usual)], squared_misses(inputs, gram, usual)
    variance = among.diagonal().mean() - among.mean()
    return np.sqrt(squares / (max(squares[usual].mean(), (LEAST / FAR) ** 2 * variance) or np.inf))
