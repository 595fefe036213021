"""Generated shapes against those they were learnt from."""

from collections.abc import Iterator

import numpy as np

from foamcgm.numerics.arrays import Array
from foamcgm.report.blocks import Text
from foamcgm.report.content import Block, Chart, Series
from foamcgm.study.designs.train import QUALITY, trained
from foamcgm.study.ledger import models
from foamcgm.study.store.array_files import load_arrays
from foamcgm.study.views.facts import Facts

BINS = 24


def generators(facts: Facts) -> Iterator[Block]:
    study = facts.workspace.folder
    folders = [models.model_folder(study, name) for name in models.generator_names(study)]
    if not folders:
        return
    yield Text(
        "The Jensen-Shannon distance compares generated shapes with the training shapes: 0 is "
        "alike, 1 is disjoint. The noise floor is what two samples of one family give."
    )
    samples: dict[str, dict[str, Array]] = {}  # of each measure
    for folder in folders:
        yield from trained(folder).blocks()
        manifest, stored = models.generator_manifest(folder), load_arrays(folder / QUALITY)
        training = f"training ({', '.join(manifest.sets) or 'surfaces'})"
        for measure in manifest.quality.measures:
            own = samples.setdefault(measure, {})
            own[training], own[folder.name] = (
                stored[f"training/{measure}"],
                stored[f"generated/{measure}"],
            )
    for measure, by_name in samples.items():
        yield _histogram(measure, by_name)


def _histogram(measure: str, samples: dict[str, Array]) -> Chart:
    edges = np.histogram_bin_edges(np.concatenate(list(samples.values())), BINS)
    middles = (edges[1:] + edges[:-1]) / 2
    series = [
        Series(name, middles, np.histogram(values, edges)[0] / len(values), "steps")
        for name, values in samples.items()
    ]
    unit = "m^2" if measure == "area" else "m^5"
    return Chart(f"Distribution of {measure}", f"{measure} ({unit})", "share of the shapes", series)
