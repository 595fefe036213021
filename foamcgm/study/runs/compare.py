"""`compare`: how far apart the solved outputs of two sets are distributed."""

from foamcgm.errors import FoamcgmError
from foamcgm.numerics.divergence import compare_samples
from foamcgm.study.options import CompareOptions
from foamcgm.study.results.designs import Compared
from foamcgm.study.runs.training_data import TrainingData
from foamcgm.study.workspace import SETTINGS, Workspace

FEWEST_RUNS = 3


def compare(workspace: Workspace, options: CompareOptions) -> Compared:
    first, second = options.first, options.second
    these, those = (
        TrainingData.load(workspace, [name], options.use_stale) for name in (first, second)
    )
    for name, data in ((first, these), (second, those)):
        if len(data.runs) < FEWEST_RUNS:
            raise FoamcgmError(
                f"a distribution takes at least {FEWEST_RUNS} finished runs, and '{name}' has "
                f"{len(data.runs)}. Solve more with `foamcgm run`."
            )
    names = [name for name in these.outputs if name in those.outputs]
    if not names:
        raise FoamcgmError(f"the runs have no output in common. Add `outputs` to {SETTINGS}.")
    outputs = {name: compare_samples(these.output(name), those.output(name)) for name in names}
    return Compared([first, second], [len(these.runs), len(those.runs)], outputs)
