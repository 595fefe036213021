"""Units, in a header or in a row below it. None is ever converted."""

import re
from collections.abc import Sequence

IN_HEADER = re.compile(
    r"(?P<name>\S+?)(?:\s*(?:/\s*)?(?:\[([^][]*)\]|\(((?:[^()]|\([^()]*\))*)\))"
    r"|\s+(?:/|in)\s+([^][,;|\t]+))"
)
BRACKETED = re.compile(r"\[.*\]|\(.*\)")
SYMBOL = r"(?:kg|m|s|K|mol|A|N|Pa|J|W|Hz|rad)"
POWER = r"(?:\^?[-\N{SUPERSCRIPT MINUS}]?[1-4¹²³⁴])?"
UNSCALED = re.compile(rf"{SYMBOL}{POWER}|[-1]?")
ANY_SCALE = re.compile(rf"[µμucmdhkMG]?(?:{SYMBOL}|g){POWER}|°\w?|deg\w*|%")


def split_unit(cell: str) -> tuple[str, str]:
    """`rho [kg/m3]`, `rho (kg/m3)`, `rho / kg m-3` or `rho in kg/m3`."""
    parts = IN_HEADER.fullmatch(cell) if len(cell) < 200 else None
    if parts is None:
        return cell, ""
    return parts["name"], (parts[2] or parts[3] or parts[4] or "").strip()


def is_unscaled(unit: str) -> bool:
    """Made of SI units without prefix or factor, as OpenFOAM's values are."""
    return all(map(UNSCALED.fullmatch, _factors(unit)))


def are_units(cells: Sequence[str]) -> bool:
    """One is plainly a unit, and none could be a value, such as `2 m/s` or a mistyped number."""
    bare = [cell for cell in cells if not BRACKETED.fullmatch(cell)]
    if any(re.search(r"^[-+]?(?!1/)\d|[.,\d]\d|^#", cell) for cell in bare):
        return False
    factors = (factor for cell in bare for factor in _factors(cell))
    dimensionless = set(bare) - {""} == {"-"}
    return len(bare) < len(cells) or dimensionless or any(map(ANY_SCALE.fullmatch, factors))


def _factors(unit: str) -> list[str]:
    return re.split(r"[\s/*·.()]+", unit.replace("**", "^"))
