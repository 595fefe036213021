"""An unsteady prediction beside the solver's run."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from foamcgm.numerics.arrays import Array
from foamcgm.report.content import Block, Chart, Layer, Series, with_one_range
from foamcgm.study.ledger import records
from foamcgm.study.results.unsteady import DISPLACEMENT
from foamcgm.study.runs import snapshots
from foamcgm.study.runs.cases import CaseWriter
from foamcgm.study.views.facts import Facts
from foamcgm.study.views.mesh_views import unit_of
from foamcgm.study.views.surrogate_sections import drawable_fields, example_run, unseen_runs

FRAMES = 24
HISTORY_POINTS = 600
HISTORIES_SHOWN = 4


def in_time(facts: Facts) -> Iterator[Block]:
    model = facts.model
    if model is None or not model.unsteady:
        return
    run = example_run(facts, model, unseen_runs(facts, model))
    if run is None:
        return
    name, number, label = run
    design_set, folder = facts.sets[name], records.snapshot_folder(facts.workspace, name, number)
    forecast = model.flow.forecast(model.inputs(design_set.designs.take([number]))[0], True)
    start, end = forecast.alignment.start, forecast.alignment.end
    played = model.played(forecast, np.linspace(start, end, HISTORY_POINTS), [])
    solved, drawn = snapshots.stored_histories(folder), list[Array]()
    for key, values in list(played.histories.items())[:HISTORIES_SHOWN]:
        if key not in solved or any(
            np.allclose(np.abs(values), np.abs(v), rtol=1e-4) for v in drawn
        ):
            continue  # another statistic of a history that is drawn already
        drawn.append(values)
        times, truth = solved[key][:: -(-len(solved[key]) // HISTORY_POINTS)].T
        pairs = {"solved": (times, truth), "predicted": (played.times, values)}
        series = [Series(kind, *pair) for kind, pair in pairs.items()]
        yield Chart(f"{key} of {label}", "time (s)", facts.with_unit(key), series)
        series = [Series(kind, y, np.gradient(y, t)) for kind, (t, y) in pairs.items()]
        yield Chart(f"Phase portrait of {key}", facts.with_unit(key), f"d {key} / dt", series)
    views = facts.views
    layouts = drawable_fields(views, model) if views else {}
    if views and layouts:
        (field, layout), view = next(iter(layouts.items())), views.slice
        span = min(forecast.period or np.inf, end - start)
        moving = [DISPLACEMENT] if DISPLACEMENT in model.fields else []
        at_rest, layers = CaseWriter(views.reference, design_set).points(number), list[Layer]()
        for time in np.linspace(start, start + span, FRAMES, endpoint=False):
            frame = model.played(forecast, np.array([time]), [field, *moving])
            points = at_rest if frame.displacement is None else at_rest + frame.displacement[0]
            shades = view.colours(frame.fields[field][0])
            unit = f"{field} ({unit_of(layout) or '-'})"
            layers.append(Layer(f"t = {time:.4g} s", view.positions(points), shades, unit))
        layers = layers if moving else [replace(layer, points=layers[0].points) for layer in layers]
        yield views.scene(
            f"Predicted {field} of {label}", view, with_one_range(layers), animated=True
        )
