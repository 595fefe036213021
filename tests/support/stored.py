"""What a study's models answer, as plain numbers."""

import tarfile
from pathlib import Path

import numpy as np

from foamcgm.study import Study


def answers(study):
    found = {}
    for one in study.status().models:
        if one.kind != "surrogate":
            values = study.generator(one.name).decode([[0.3, -0.5]])
        elif (model := study.model(one.name)).unsteady:
            values = model.play(parameters={"speed": 1.0}, times=[1.5]).fields["U"]
        else:
            predicted = model.predict(study.designs("generated"))
            values = np.append(predicted.fields["p"], predicted.output_deviations["drag"])
        found[one.name] = np.ravel(values).tolist()
    return found


FIXTURES = Path(__file__).parents[1] / "fixtures"


def unpacked(folder, version, name):
    with tarfile.open(FIXTURES / f"format{version}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return Study(folder / name)
