"""`compare`: how far apart the solved outputs of two sets are distributed."""

from foamcgm.errors import FoamcgmError
from foamcgm.numerics.arrays import Array
from foamcgm.numerics.divergence import js_distance, noise_floor
from foamcgm.study.results.generators import Compared, Comparison
from foamcgm.study.runs.training_data import TrainingData
from foamcgm.study.workspace import SETTINGS, Workspace

FEWEST_RUNS = 3


def compare(workspace: Workspace, first: str, second: str, use_stale: bool) -> Compared:
    one, other = (TrainingData.load(workspace, [name], use_stale) for name in (first, second))
    for name, data in ((first, one), (second, other)):
        if len(data.runs) < FEWEST_RUNS:
            raise FoamcgmError(
                f"a distribution takes at least {FEWEST_RUNS} finished runs, and '{name}' has "
                f"{len(data.runs)}. Solve more with `foamcgm run`."
            )
    names = [name for name in one.outputs if name in other.outputs]
    if not names:
        raise FoamcgmError(f"the runs have no output in common. Add `outputs` to {SETTINGS}.")
    outputs = {name: comparison(one.output(name), other.output(name)) for name in names}
    return Compared([first, second], [len(one.runs), len(other.runs)], outputs)


def comparison(reference: Array, other: Array) -> Comparison:
    return Comparison(
        js_distance(reference, other),
        noise_floor(reference, len(other)),
        [float(reference.mean()), float(other.mean())],
        [float(reference.std(ddof=1)), float(other.std(ddof=1))],
    )
