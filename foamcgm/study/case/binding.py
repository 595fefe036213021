"""Makes the constraints and geometric quantities that the settings name, for a surface."""

import inspect
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from foamcgm import plugins
from foamcgm.errors import FoamcgmError, blaming, shown, suggest
from foamcgm.geometry.constraints import Constraint, sliding
from foamcgm.geometry.lattice import Box
from foamcgm.geometry.limits.inequality import Inequality, Range, Shifted, check_range
from foamcgm.geometry.space import ShapeBasis
from foamcgm.geometry.surface import Surface
from foamcgm.study.settings.shape import ConstraintSettings
lazy from foamcgm.foam.surfaces import read_surface

BOUNDS = ("min", "max")
POSITIONS = ("centroid", "barycentre", "linear")  # whose residuals are moves over the size


def bind_constraints(
    settings: dict[str, ConstraintSettings], surface: Surface, basis: ShapeBasis
) -> dict[str, Constraint]:
    constraints: dict[str, Constraint] = {}
    if any(len(plane.members) for plane in surface.restraints.mirrors):
        constraints["symmetry"] = sliding(surface, basis)
    for name, wanted in settings.items():
        with blaming(f"{wanted.place}: {name}"):
            make = plugins.load("constraint", wanted.kind)
            own = inspect.signature(make).parameters
            bounds = {
                key.lower(): value
                for key, value in wanted.options.items()
                if key.lower() in BOUNDS and key.lower() not in own
            }
            constraints[name] = made(make, wanted, surface, basis, without=tuple(bounds))
            if bounds:
                constraints[name] = _between(constraints[name], wanted.kind, bounds, surface, basis)
    return constraints


def made[T](
    make: Callable[..., T],
    wanted: ConstraintSettings,
    surface: Surface,
    basis: ShapeBasis,
    without: tuple[str, ...] = (),
) -> T:
    """Calls it with the options, once they are known to be those that it takes."""
    accepted = list(inspect.signature(make).parameters.values())[2:]
    names, options = {option.name.lower(): option.name for option in accepted}, {}
    for key, value in wanted.options.items():
        if key.lower() in names:
            options[names[key.lower()]] = _checked(key, value)
        elif key.lower() not in without:
            known = suggest(key, names.values(), "Its keys are")
            raise FoamcgmError(f"unknown key '{key}'. {known}")
    for option in accepted:
        if option.default is option.empty and option.name not in options:
            form = f"NAME {{ type {wanted.kind}; {option.name} ...; }}"
            if wanted.on_command_line:
                form = f'{wanted.place} "{wanted.kind} {option.name}=..."'
            raise FoamcgmError(f"it needs the key '{option.name}'. Write it as {form}.")
    try:
        return make(surface, basis, **options)
    except (TypeError, ValueError) as error:
        raise FoamcgmError(f"an option has the wrong form ({error}).") from None


def _checked(key: str, value: Any) -> Any:
    if key.lower() == "box" and not isinstance(value, Box):
        raise FoamcgmError("write the box as its origin and its size: box=0,0,0,1,1,1.")
    if key.lower() != "surface":
        return value
    if not (isinstance(value, Path) and value.is_file()):
        raise FoamcgmError(f"there is no file {shown(Path(str(value)))}.")
    return _surface_in(value, value.stat().st_mtime_ns)


@lru_cache(maxsize=8)
def _surface_in(path: Path, _written: int) -> Surface:
    return read_surface(path).surface.welded()


def _between(
    constraint: Constraint, kind: str, bounds: dict[str, Any], surface: Surface, basis: ShapeBasis
) -> Constraint:
    """Bounds are fractions of the original, or for a position its moves. Products of inertia,
    which may be zero, are left free.
    """
    if isinstance(constraint, Inequality):
        raise FoamcgmError(f"{kind} takes no `min` or `max`.")
    count = min(
        constraint(np.zeros((1, basis.count, 3)))[0].shape[1], 3 if kind == "inertia" else 99
    )
    try:
        low, high = (
            np.broadcast_to(np.asarray(bounds.get(key, end), dtype=float), count)
            for key, end in zip(BOUNDS, (-np.inf, np.inf), strict=True)
        )
    except TypeError, ValueError:
        several = f", or {count} in parentheses" if count > 1 else ""
        raise FoamcgmError(f"`min` and `max` take one number{several}.") from None
    check_range(low, high)
    start, unit = (0, surface.size) if kind in POSITIONS else (1, 1)
    low, high = (low - start) / unit, (high - start) / unit
    if np.array_equal(low, high):
        return Shifted(constraint, low)
    return Range(constraint, low, high, unit if kind in POSITIONS else None)
