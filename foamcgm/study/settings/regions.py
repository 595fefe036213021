"""The settings' `regions`: where the user wants a field's error judged."""

import math
from dataclasses import dataclass
from typing import Self

from foamcgm.foam.dictionary import Entry
from foamcgm.geometry.lattice import Box
from foamcgm.study.settings.section import Section
from foamcgm.study.settings.shape import read_box


@dataclass(frozen=True)
class Region:
    """The cells that meet all that is given, or else the faces of some patches."""

    box: Box | None
    zone: str | None
    field: str | None  # a scalar, whose mean over the runs lies between `low` and `high`
    low: float
    high: float
    patches: tuple[str, ...]
    place: str

    @classmethod
    def read(cls, entry: Entry) -> Self:
        section = Section(entry, ("box", "zone", "field", "min", "max", "patches"))
        if not section.entries or ("patches" in section and len(section.entries) > 1):
            raise entry.error(
                f"'{entry.key}' takes `patches`, or any of `box`, `zone` and `field`."
            )
        if ("field" in section) != ("min" in section or "max" in section):
            raise entry.error("`field` goes with `min` or `max`: field alpha.water; min 0.5;")
        return cls(
            read_box(section["box"]) if "box" in section else None,
            section.word("zone") if "zone" in section else None,
            section.word("field") if "field" in section else None,
            section.number("min") if "min" in section else -math.inf,
            section.number("max") if "max" in section else math.inf,
            section.words("patches"),
            entry.place,
        )
