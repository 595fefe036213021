"""Generated shapes against those they were learnt from."""

from collections.abc import Iterator

import numpy as np

from foamcgm.report.content import Block, Chart, Series, Table, Text
from foamcgm.study import store
from foamcgm.study.designs.train import QUALITY
from foamcgm.study.ledger import models
from foamcgm.study.store.array_files import load_arrays
from foamcgm.study.views.facts import Facts

BINS = 24


def generators(facts: Facts) -> Iterator[Block]:
    study = facts.workspace.folder
    folders = {name: models.model_folder(study, name) for name in models.names_of(study, False)}
    if not folders:
        return
    made = {name: store.read_manifest(folder / "model.json") for name, folder in folders.items()}
    scores = {name: manifest["quality"] for name, manifest in made.items()}
    measures = list(dict.fromkeys(key for one in scores.values() for key in one["measures"]))
    yield Text(
        "The Jensen-Shannon distance compares generated shapes with the training shapes: 0 is "
        "alike, 1 is disjoint. In parentheses is the floor: what two samples of one family give."
    )
    rows = [
        [
            key,
            *(
                "{distance:.3f} ({floor:.3f})".format(**one["measures"][key])
                if key in one["measures"]
                else ""
                for one in scores.values()
            ),
        ]
        for key in measures
    ]
    for label, text in (
        ("variance kept", lambda one: f"{one['variance']:.0%}"),
        (
            "largest constraint error",
            lambda one: f"{max(one['residuals'].values(), default=0):.0e}",
        ),
        ("valid meshes", lambda one: f"{one['valid_meshes']} of {one['meshes']}"),
        ("distance to the nearest training shape (m)", lambda one: f"{one['nearest']:.3g}"),
        ("collapsed", lambda one: one["collapse"] or "no"),
    ):
        rows.append([label, *map(text, scores.values())])
    yield Table("Generators", ["measure", *scores], rows)
    arrays = {name: load_arrays(folder / QUALITY) for name, folder in folders.items()}
    for key in measures:
        samples = {}
        for name, stored in arrays.items():
            if key in scores[name]["measures"]:
                samples[f"training ({', '.join(made[name]['sets']) or 'surfaces'})"] = stored[
                    f"training/{key}"
                ]
                samples[name] = stored[f"generated/{key}"]
        edges = np.histogram_bin_edges(np.concatenate(list(samples.values())), BINS)
        series = [
            Series(
                name,
                (edges[1:] + edges[:-1]) / 2,
                np.histogram(values, edges)[0] / len(values),
                "steps",
            )
            for name, values in samples.items()
        ]
        unit = "m^2" if key == "area" else "m^5"
        yield Chart(f"Distribution of {key}", f"{key} ({unit})", "share of the shapes", series)
