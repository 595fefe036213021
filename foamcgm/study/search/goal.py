"""What `optimize` is asked for."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from foamcgm.errors import FoamcgmError, suggest
from foamcgm.study.options import OptimizeOptions

LIMIT = re.compile(r"\s*(.+?)\s*([<>])=?\s*(\S+)\s*")
UNMORPHED = ("reference", "control")


@dataclass(frozen=True)
class Limit:
    output: str
    sign: int  # 1 for at least, -1 for at most
    value: float | None  # None for the control's

    @classmethod
    def parse(cls, text: str) -> Self:
        parts = LIMIT.fullmatch(text)
        try:
            value = (
                None
                if parts and parts[3].lower() in UNMORPHED
                else float(parts[3] if parts else "")
            )
        except ValueError:
            value = math.nan
        if parts is None or not math.isfinite(value or 0):
            raise FoamcgmError(
                f'\'{text}\' is no limit. Write "lift>=0.4" or "drag<=reference", in quotes.'
            )
        return cls(parts[1], 1 if parts[2] == ">" else -1, value)

    def level(self, control: Mapping[str, float]) -> float:
        return control[self.output] if self.value is None else self.value

    def __str__(self) -> str:
        value = UNMORPHED[0] if self.value is None else repr(self.value)
        return f"{self.output} {'>=' if self.sign > 0 else '<='} {value}"


@dataclass(frozen=True)
class Goal:
    signs: dict[str, int]  # of each objective: 1 to minimise, -1 to maximise
    limits: list[Limit]
    values: dict[str, float]  # parameters held at other values than the case's
    vary: list[str]  # parameters searched along with the shape

    @classmethod
    def parse(cls, options: OptimizeOptions) -> Self:
        minimize, maximize, values = options.minimize, options.maximize, dict(options.values or {})
        signs = dict.fromkeys(minimize, 1) | dict.fromkeys(maximize, -1)
        if len(signs) not in (1, 2) or len(signs) != len(minimize) + len(maximize):
            raise FoamcgmError(
                "name one output with --minimize or --maximize, or two for a Pareto front."
            )
        if not all(map(math.isfinite, values.values())) or values.keys() & set(options.vary):
            raise FoamcgmError("a parameter is either set to a finite number, or varied.")
        return cls(signs, list(map(Limit.parse, options.limits)), values, list(options.vary))

    @property
    def outputs(self) -> list[str]:
        return list(dict.fromkeys([*self.signs, *(limit.output for limit in self.limits)]))

    def check(self, outputs: Sequence[str], parameters: Sequence[str]) -> None:
        for kind, asked, known in (
            ("output", self.outputs, outputs),
            ("parameter", [*self.values, *self.vary], parameters),
        ):
            for name in asked:
                if name not in known:
                    raise FoamcgmError(f"no {kind} '{name}'. {suggest(name, known)}")

    def is_met(self, outputs: Mapping[str, float], control: Mapping[str, float]) -> bool:
        return all(
            limit.sign * (outputs[limit.output] - limit.level(control)) >= 0
            for limit in self.limits
        )
