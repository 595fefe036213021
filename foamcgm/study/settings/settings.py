"""system/foamcgmDict, read and checked."""

import math
import re
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Self

from foamcgm.errors import suggest
from foamcgm.foam.dictionary import Entry
from foamcgm.foam.inputs.editing import Slot
from foamcgm.foam.layout import INITIAL_NAMES
from foamcgm.study.settings.cluster import ClusterSettings
from foamcgm.study.settings.regions import Region
from foamcgm.study.settings.section import STEP_KEYS, Section
from foamcgm.study.settings.shape import ShapeSettings
from foamcgm.study.settings.window import Window

KEYS = (
    *("FoamFile", "shape", "morph", "parameters", "window", "fields", "outputs", "probes"),
    *("regions", "steps", "run", "cluster"),
)
STATISTICS = ("mean", "amplitude", "frequency", "rms", "min", "max", "last")
COMPONENTS = ("x", "y", "z", *map(str, range(9)))
MESH_DICTIONARIES = ("blockMeshDict", "snappyHexMeshDict", "extrudeMeshDict", "polyMesh")


@dataclass(frozen=True)
class Parameter:
    file: str  # as in a run, where the initial fields are in 0
    entry: str
    component: int | None
    low: float
    high: float
    logarithmic: bool
    place: str

    @property
    def slot(self) -> Slot:
        return Slot(self.file, self.entry, self.component)

    @classmethod
    def read(cls, entry: Entry) -> Self:
        section = Section(entry, ("file", "entry", "component", "range", "scale"))
        file = _inside_the_case(section, "file", section.word("file"))
        if any(name in file.as_posix() for name in MESH_DICTIONARIES):
            raise section["file"].error(
                f"{file} makes the mesh, which all designs share. Vary the geometry with `shape`."
            )
        if file.parts[0] in INITIAL_NAMES:
            file = PurePosixPath("0", *file.parts[1:])
        component = None
        if "component" in section:
            word = section.word("component", COMPONENTS)
            component = int(word) if word.isdigit() else COMPONENTS.index(word)
        low, high = section.numbers("range", 2)
        logarithmic = section.word("scale", ("linear", "log")) == "log"
        if not low < high or (logarithmic and low <= 0):
            order = "0 < low < high" if logarithmic else "low < high"
            raise section.wrong("range", f"(low high) with {order}")
        return cls(str(file), section.word("entry"), component, low, high, logarithmic, entry.place)


@dataclass(frozen=True)
class Output:
    """A column that a function object writes."""

    function: str
    column: str
    file: str | None = None
    average: int = 1  # the number of last rows to take the mean of
    scale: float = 1.0
    drift: float | None = None  # the largest that counts as converged
    unit: str = ""
    statistic: str = "last"  # of the history in the window


@dataclass(frozen=True)
class Ratio:
    """One output over another."""

    over: str
    under: str
    unit: str = ""


@dataclass(frozen=True)
class Settings:
    shape: ShapeSettings | None
    radius: float | None
    released: tuple[str, ...]  # names of landmarks and fields that move with the mesh
    most_non_orthogonality: float | None
    most_skewness: float | None
    parameters: dict[str, Parameter]
    fields: tuple[str, ...]
    outputs: dict[str, Output | Ratio]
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

    @classmethod
    def read(cls, file: Entry) -> Self:
        top = Section(file, KEYS)
        morph = top.section("morph", ("radius", "release", "maxNonOrtho", "maxSkewness"))
        steps = top.section("steps", STEP_KEYS)
        run = top.section("run", ("timeLimit", "residual", "extend", "start", "ranks", "prove"))
        for name in steps.words("copy"):
            _inside_the_case(steps, "copy", name)
        if "script" in steps:
            steps.word("script")
        for name in top.words("fields"):
            if "/" in name or name.startswith("."):
                raise top.wrong("fields", "names of fields")
        return cls(
            shape=ShapeSettings.read(top["shape"]) if "shape" in top else None,
            radius=morph.optional("radius", math.ulp(0)),
            released=_patterns(morph, "release"),
            most_non_orthogonality=morph.optional("maxNonOrtho", 1, 90),
            most_skewness=morph.optional("maxSkewness", 0.01),
            parameters={name: Parameter.read(e) for name, e in _named(top, "parameters").items()},
            fields=tuple(dict.fromkeys(top.words("fields"))),
            outputs=_outputs(_named(top, "outputs"), "window" in top),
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
        )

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
    except (TypeError, ValueError):
        raise top.wrong("probes", "a list of points, such as ((1 0 0) (2 0 0))") from None
    return points


def _statistic(section: Section, has_window: bool) -> str:
    if "statistic" not in section:
        return "mean" if has_window and "average" not in section else "last"
    statistic = section.word("statistic", STATISTICS)
    if statistic != "last" and (not has_window or "average" in section):
        raise section["statistic"].error(
            "a statistic is taken over the time window. Add window { start TIME; } to the "
            "settings, and leave out `average`."
        )
    return statistic


def _outputs(entries: dict[str, Entry], has_window: bool) -> dict[str, Output | Ratio]:
    outputs: dict[str, Output | Ratio] = {}
    keys = ("function", "column", "file", "average", "scale", "drift", "ratio", "unit", "statistic")
    for name, entry in entries.items():
        section = Section(entry, keys)
        unit = section.word("unit") if "unit" in section else ""
        if "ratio" not in section:
            scale = section.optional("scale")
            outputs[name] = Output(
                str(_inside_the_case(section, "function", section.word("function"))),
                section.word("column"),
                section.word("file") if "file" in section else None,
                round(section.optional("average", 1) or 1),
                1.0 if scale is None else scale,
                section.optional("drift", 0),
                unit,
                _statistic(section, has_window),
            )
            continue
        parts = Section(entry, ("ratio", "unit")).words("ratio")
        if len(parts) != 2:
            raise section.wrong("ratio", "two outputs, such as (lift drag)")
        for part in parts:
            if part not in outputs:
                raise section["ratio"].error(f"no output '{part}' above. {suggest(part, outputs)}")
        outputs[name] = Ratio(parts[0], parts[1], unit)
    return outputs


def _inside_the_case(section: Section, key: str, name: str) -> PurePosixPath:
    path = PurePosixPath(name.replace("\\", "/").removeprefix("<case>/"))
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise section.wrong(key, "a path inside the case")
    return path
