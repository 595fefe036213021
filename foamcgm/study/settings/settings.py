"""system/foamcgmDict, read and checked."""

import math
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

from foamcgm.foam.dictionary import Entry
from foamcgm.study.settings.cluster import ClusterSettings
from foamcgm.study.settings.outputs import AnyOutput, BuiltIn, exact_among, outputs_in
from foamcgm.study.settings.parameters import Parameter, read_conditions, read_parameters
from foamcgm.study.settings.regions import Region
from foamcgm.study.settings.section import STEP_KEYS, Section
from foamcgm.study.settings.shape import ShapeSettings
from foamcgm.study.settings.window import Window

KEYS = (
    *("FoamFile", "shape", "morph", "parameters", "window", "fields", "outputs", "probes"),
    *("regions", "conditions", "steps", "run", "cluster"),
)


@dataclass(frozen=True)
class Settings:
    shape: ShapeSettings | None
    radius: float | None
    released: tuple[str, ...]  # names of landmarks and fields that move with the mesh
    most_non_orthogonality: float | None
    most_skewness: float | None
    parameters: dict[str, Parameter]
    fields: tuple[str, ...]
    outputs: dict[str, AnyOutput]
    steps: dict[str, tuple[str, ...]]  # those that are given
    time_limit: float | None
    most_residual: float | None
    extensions: int  # the most times that a run is continued
    warm: bool
    ranks: int
    proves: bool
    cluster: ClusterSettings
    window: Window | None = None  # without one, only the last time is collected
    probes: tuple[tuple[float, ...], ...] = ()
    regions: dict[str, Region] = field(default_factory=dict)
    conditions: dict[str, dict[str, float]] = field(default_factory=dict)

    @classmethod
    def read(cls, file: Entry) -> Self:
        top, case = Section(file, KEYS), file.source.parent.parent
        morph = top.section("morph", ("radius", "release", "maxNonOrtho", "maxSkewness"))
        steps = top.section("steps", STEP_KEYS)
        run = top.section("run", ("timeLimit", "residual", "extend", "start", "ranks", "prove"))
        for name in steps.words("copy"):
            steps.path("copy", name)
        if "script" in steps:
            steps.word("script")
        for name in top.words("fields"):
            if "/" in name or name.startswith("."):
                raise top.wrong("fields", "names of fields")
        parameters = read_parameters(_named(top, "parameters"))
        return cls(
            shape=ShapeSettings.read(top["shape"], case) if "shape" in top else None,
            radius=morph.optional("radius", math.ulp(0)),
            released=_patterns(morph, "release"),
            most_non_orthogonality=morph.optional("maxNonOrtho", 1, 90),
            most_skewness=morph.optional("maxSkewness", 0.01),
            parameters=parameters,
            fields=tuple(dict.fromkeys(top.words("fields"))),
            outputs=outputs_in(
                _named(top, "outputs"), parameters, case, "window" in top, "shape" in top
            ),
            steps={key: steps.words(key) for key in steps.entries},
            time_limit=run.optional("timeLimit", 0.001),
            most_residual=run.optional("residual", math.ulp(0)),
            extensions=round(run.number("extend", 0, 1000)) if "extend" in run else 2,
            warm=run.word("start", ("cold", "warm")) == "warm",
            ranks=round(run.optional("ranks", 1, 1e6) or 1),
            proves=run.word("prove", ("yes", "no")) == "yes",
            cluster=ClusterSettings.read(top),
            window=Window.read(top["window"]) if "window" in top else None,
            probes=_probes(top),
            regions={name: Region.read(e) for name, e in _named(top, "regions").items()},
            conditions=read_conditions(_named(top, "conditions"), parameters),
        )

    @cached_property
    def exact(self) -> list[str]:
        """The outputs that need no solver."""
        return exact_among(self.outputs)

    @cached_property
    def of_shape_alone(self) -> list[str]:
        """The outputs that are the same at every condition."""
        return exact_among(self.outputs, with_parameters=False)

    @property
    def built_in(self) -> dict[str, BuiltIn]:
        return {name: one for name, one in self.outputs.items() if isinstance(one, BuiltIn)}

    def releases(self, name: str) -> bool:
        return any(name == given or re.fullmatch(given, name) for given in self.released)


def _patterns(section: Section, key: str) -> tuple[str, ...]:
    try:
        return tuple(re.compile(word).pattern for word in section.words(key))
    except re.error:
        raise section.wrong(key, 'names, or regular expressions such as "zone.*"') from None


def _named(top: Section, key: str) -> dict[str, Entry]:
    return {name.strip('"'): entry for name, entry in top.section(key, None).entries.items()}


def _probes(top: Section) -> tuple[tuple[float, ...], ...]:
    if "probes" not in top:
        return ()
    try:
        points = tuple((float(x), float(y), float(z)) for x, y, z in top.value("probes"))
    except TypeError, ValueError:
        raise top.wrong("probes", "a list of points, such as ((1 0 0) (2 0 0))") from None
    return points
