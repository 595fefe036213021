"""The commented settings file that `init` writes."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from foamcgm.errors import listed
from foamcgm.geometry.lattice import Box
from foamcgm.geometry.restraints import Plane
from foamcgm.study.manifests.case import Preparation
from foamcgm.study.settings.outputs import Output

TEXT = """\
// Settings of foamcgm. Run `foamcgm check` after an edit.

FoamFile
{{
    version     2.0;
    format      ascii;
    class       dictionary;
    object      foamcgmDict;
}}

// The patches that can be shaped: {walls}
{shape}

// Any number in a dictionary of the case can vary, with or without a shape.
parameters
{{
    // nu    {{ file "constant/transportProperties"; entry nu; range (1e-6 2e-6); }}
{speed}
}}

{window}// The fields to collect and predict. These are the ones that the solver reads and writes.
fields      {fields};

// Built in, or from function objects: the settled value, or the mean of what goes on oscillating.
// `drift 0.01;` refuses a run in which the number still moves by more than 1%.
outputs
{{
{outputs}
}}

{script}// {source}
// Steps that are written here take their place; see `steps` in the manual.
// steps
// {{
//     solve   {solve};
// }}

run
{{
    // timeLimit 3600;    // seconds for each run
    // residual  0.05;    // a steady run that ends above this is unconverged
    // start     warm;    // start each run from the solution of the case as it is
}}
"""

SHAPE = """\
shape
{{
    patches     {patches};

    // Only what is inside moves. Where the box cuts the patches, the join stays smooth.
    box
    {{
        origin  {origin};
        size    {size};
    }}

    // Control points along x, y and z.
    lattice     {lattice};

    // The largest move of a control point that `sample` draws, as a fraction of the box.{largest}
    sampleAmplitude {amplitude};

    // `optimize` goes as far as the constraints and a sound mesh allow. To bound both commands:
    // amplitude {amplitude};

    // pinned   (xMin (2 all 0));    // layers or single control points that stay put

    // Held exactly, on the mesh's own points. The volume is chosen for a body in the flow, and
    // not for a duct or a part of a wall.
    preserve    {preserve};{mirror}
}}"""

WINDOW = """\
// The solver is transient, so every time that it writes is collected. Without a start, outputs are
// taken from where their start-up ends, and must settle. Remove the window to keep the last time.
window
{
    // start 2;
    // end   4;
    // every 2;    // take every second time
}

"""

UNUSED_SHAPE = """\
// shape
// {{
//     patches     ({wall});
//     preserve    (volume);
// }}"""


ANY_SPEED = 'file "0/U"; entry boundaryField/inlet/value; component x; range (5 15);'
MIRROR = """

    // The patches are symmetric. This keeps every design so:
    // mirror   {{ point {point}; normal {normal}; }}"""


@dataclass(frozen=True)
class Offer:
    """A built-in output. One that is not taken stands in a comment."""

    entries: str
    is_taken: bool = False


@dataclass(frozen=True)
class Draft:
    preparation: Preparation | None = None
    script: str | None = None
    given_script: str | None = None
    walls: list[str] = field(default_factory=list)
    patches: list[str] = field(default_factory=list)
    box: Box | None = None
    lattice: tuple[int, ...] = ()
    preserve: list[str] = field(default_factory=list)
    kept_in_place: list[str] = field(default_factory=list)
    amplitude: float = 0.1
    largest_amplitude: float | None = None
    fields: list[str] = field(default_factory=list)
    outputs: dict[str, Output] = field(default_factory=dict)
    offers: dict[str, Offer] = field(default_factory=dict)
    speed: list[str] = field(default_factory=list)  # the lines of that parameter
    mirror: Plane | None = None
    transient: bool = False

    def render(self) -> str:
        outputs = [
            f"    {'' if offer.is_taken else '// '}{name} {{ {offer.entries} }}"
            for name, offer in self.offers.items()
        ]
        outputs += [
            f"    {name} {{ function {_word(output.function)}; "
            + (f"file {_word(output.file)}; " if output.file else "")
            + f"column {_word(output.column)}; }}"
            for name, output in self.outputs.items()
        ]
        return TEXT.format(
            script=f"steps {{ script {_quoted(self.given_script)}; }}\n\n"
            if self.given_script
            else "",
            walls=", ".join(self.walls),
            shape=self._shape(),
            speed=self._speed(),
            window=WINDOW if self.transient else "",
            fields=as_words(self.fields),
            outputs="\n".join(outputs) or "    // drag { function forces; column total_x; }",
            source=f"Runs do what {self.script} was seen to do, and follow it when it changes."
            if self.script
            else "With no script, a run's steps follow from the case's dictionaries.",
            solve=" ".join(_list(map(_quoted, self._steps())).split()),
        )

    def summary(self) -> dict[str, str]:
        choices = {}
        if self.box:
            choices["box"] = f"origin {_numbers(self.box.origin)}, size {_numbers(self.box.size)}"
            choices["lattice"] = _numbers(self.lattice)
            choices["amplitude"] = f"{self.amplitude:g}"
            choices["constraints"] = (
                "the volume, as the patches enclose a body"
                if self.preserve
                else "none, as the patches enclose no body"
            )
        if self.kept_in_place:
            choices["kept in place"] = listed(self.kept_in_place, 12)
        lists = {"fields": self.fields, "outputs": self._taken() + list(self.outputs)}
        calls = self.preparation.mesh_calls if self.preparation else []
        lists |= {"script": [self.script] if self.script else []}
        lists |= {
            "mesh steps": [" ".join(call.words) for call in calls],
            "solve steps": self._steps(),
        }
        return choices | {key: ", ".join(words) or "none" for key, words in lists.items()}

    def notes(self) -> list[str]:
        assert self.preparation is not None
        notes = [f"Left out of the runs: {step}" for step in self.preparation.left_out]
        notes += self.preparation.notes
        if self.transient and self.outputs:
            notes.append(
                "The solver is transient, so outputs are means from where the start-up ends. For "
                "an event, such as a dam break, give the window a start."
            )
        if offered := [name for name in self.offers if name not in self._taken()]:
            notes.append(f"More outputs stand in comments: {', '.join(offered)}.")
        if self.mirror:
            notes.append(
                "The patches are symmetric. To keep every design so, uncomment `mirror` in `shape`."
            )
        if not self.patches:
            notes.append("Nothing varies yet: fill in `shape` or `parameters` in the settings.")
        return notes

    def _taken(self) -> list[str]:
        return [name for name, offer in self.offers.items() if offer.is_taken]

    def _speed(self) -> str:
        lines = [f"speed {{ {(self.speed or [ANY_SPEED])[0]} }}"]
        if len(self.speed) > 1:
            lines = ["speed", "{", *(f"    {line}" for line in self.speed), "}"]
        return "\n".join(f"    // {line}" for line in lines)

    def _steps(self) -> list[str]:
        return self.preparation.steps if self.preparation else []

    def _shape(self) -> str:
        if self.box is None:
            return UNUSED_SHAPE.format(wall=next(iter(self.walls), "wall"))
        largest = self.largest_amplitude
        return SHAPE.format(
            patches=as_words(self.patches),
            origin=_numbers(self.box.origin),
            size=_numbers(self.box.size),
            lattice=_numbers(self.lattice),
            preserve=_list(self.preserve),
            mirror=MIRROR.format(
                point=_numbers(self.mirror.origin), normal=_numbers(self.mirror.normal)
            )
            if self.mirror
            else "",
            amplitude=f"{self.amplitude:g}",
            largest=f"\n    // The mesh stays sound up to {largest:.2g}." if largest else "",
        )


def _list(words: Iterable[str]) -> str:
    return f"({' '.join(words)})"


def as_words(names: Iterable[str]) -> str:
    return _list(map(_word, names))


def _numbers(values: Iterable[float]) -> str:
    return _list(f"{value + 0:.10g}" for value in values)


def _word(text: str) -> str:
    return text if re.fullmatch(r"[A-Za-z_][\w.]*", text) else _quoted(text)


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '\\"') + '"'
