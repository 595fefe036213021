"""What a study's models answer, as plain numbers."""

import numpy as np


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
