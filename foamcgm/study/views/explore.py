"""`explore`: a design that follows its sliders."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from foamcgm.report.content import Layer
from foamcgm.report.live import Answer, Server, Slider
from foamcgm.study import store
from foamcgm.study.case import parameters
from foamcgm.study.designs.sets import Designs
from foamcgm.study.ledger import models
from foamcgm.study.options import FFD, ExploreOptions, SearchOptions
from foamcgm.study.results.unsteady import DISPLACEMENT
from foamcgm.study.search.rounds import FittedRounds, open_rounds
from foamcgm.study.views.mesh_views import Views, unit_of
from foamcgm.study.views.surrogate_sections import drawable_fields
from foamcgm.study.workspace import Workspace

PREFIX = "explored"
MOVES = "displacement"
UNCERTAINTY = ", standard deviation"


def explore(workspace: Workspace, options: ExploreOptions) -> Server:
    origin = options.origin or [FFD, *models.generator_names(workspace.folder)][-1]
    one_design = SearchOptions(n=1, origin=origin, model=options.model)
    return Server(Explorer(open_rounds(workspace, one_design, PREFIX)), options.port)


class Explorer:
    def __init__(self, rounds: FittedRounds) -> None:
        self.rounds, workspace, origin = rounds, rounds.workspace, rounds.options.origin
        self.model, self.source = self.rounds.model, self.rounds.source
        self.title, self.views = workspace.case.name, Views(self.rounds.reference)
        self.layouts = drawable_fields(self.views, self.model)
        self.places = list(self.views.places)
        self.colourings = [*self.layouts, *(name + UNCERTAINTY for name in self.layouts), MOVES]
        own = parameters.own_values(workspace)
        self.sliders = [
            Slider(
                name,
                "Parameters",
                value=float(np.clip(own[name], known.low, known.high)),
                **vars(known),
            )
            for name, known in self.model.domain.parameters.items()
            if known.low < known.high
        ]
        if self.model.unsteady:
            times = self.model.flow.regimes[0].alignment
            assert times is not None
            self.sliders.insert(0, Slider("time (s)", "Time", times.start, times.end, times.start))
        self._held = own | {name: known.low for name, known in self.model.domain.parameters.items()}
        if self.source:
            ends = self.source.ends
            group = "Control points" if origin == FFD else f"Latent coordinates of {origin}"
            self.sliders += [
                Slider(name, group, min(a, b), max(a, b), round((a + b) / 2, 12))
                for name, (a, b) in zip(self.source.names, ends.T.tolist(), strict=True)
            ]
        start = [slider.value for slider in self.sliders]
        basis = self._design(start).basis
        self._morph = self.source.shapes.morph(basis) if self.source and basis else None
        self._ranges: dict[tuple[str, str], tuple[float, float]] = {}

    def answer(self, values: Sequence[float], colouring: str, place: str) -> Answer:
        design, view = self._design(values), self.views.places[place]
        name = colouring.removesuffix(UNCERTAINTY)
        fields = [name] if name in self.layouts else []
        steady = [] if self.model.unsteady else fields
        predicted = self.model.predict(design, fields=steady, extrapolate=True)
        means, deviations = predicted.fields, predicted.field_deviations
        points = unmorphed = self.views.mesh.points
        if self._morph:
            points = self._morph.apply(points, design.coefficients[0])
        if self.model.unsteady:
            moving = [DISPLACEMENT] if DISPLACEMENT in self.model.fields else []
            now = self.model.play(
                design, times=values[:1], fields=fields + moving, extrapolate=True
            )
            points = points if now.displacement is None else points + now.displacement[0]
            means, deviations = now.fields, {k: v[None] for k, v in now.field_deviations.items()}
        if fields:
            source = means if name == colouring else deviations
            shades, unit = view.colours(source[name][0]), unit_of(self.layouts[name]) or "-"
        else:
            shades, unit = view.at_points(np.linalg.norm(points - unmorphed, axis=1)), "m"
        layer = Layer(colouring, view.positions(points), shades, f"{colouring} ({unit})")
        if colouring in self.layouts:  # the scale only ever widens, so that changes show
            low, high = self._ranges.get((name, place), layer.range)
            limits = min(low, layer.range[0]), max(high, layer.range[1])
            self._ranges[name, place], layer = limits, replace(layer, limits=limits)
        units = {key: output.unit for key, output in self.rounds.workspace.settings.outputs.items()}
        outputs = {
            key: (float(value[0]), float(predicted.output_deviations[key][0]), units.get(key, ""))
            for key, value in predicted.outputs.items()
        }
        (outside,) = self.model.domain.outside(design)
        warning = f"Outside the training runs: {outside}." if outside else ""
        return Answer(self.views.scene("", view, [layer]), outputs, warning)

    def save(self, values: Sequence[float]) -> str:
        with store.lock(self.rounds.workspace.folder, "rounds", PREFIX):
            return self.rounds.add(self._design(values)).name

    def _design(self, values: Sequence[float]) -> Designs:
        split = len(values) - len(self.rounds.names)
        given = {s.name: value for s, value in zip(self.sliders[:split], values, strict=False)}
        return self.rounds.designs(np.array([values[split:]], float), {}, self._held | given, False)
