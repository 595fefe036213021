"""What constraints are held on: the patches of a case, or a surface that has no case."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np

from foamcgm import plugins
from foamcgm.errors import FoamcgmError, suggest
from foamcgm.geometry.constraints import Constraint
from foamcgm.geometry.crossing import Crossings
from foamcgm.geometry.lattice import Box
from foamcgm.geometry.polygons import Polygons
from foamcgm.geometry.space import ShapeBasis
from foamcgm.geometry.surface import Surface
from foamcgm.numerics.arrays import Array, Index
from foamcgm.study.case.binding import bind_constraints
from foamcgm.study.settings.shape import ConstraintSettings
from foamcgm.study.store.array_files import load_arrays, save_arrays

MEASURED_ANEW = 4
BROKEN = 1e-6  # far more than rounding explains


class Body(Protocol):
    @property
    def surface(self) -> Surface: ...

    @property
    def names(self) -> list[str]:
        """Of its patches."""
        ...

    @property
    def solids(self) -> dict[str, Index]: ...

    def constraints(self, basis: ShapeBasis) -> dict[str, Constraint]: ...

    def crossings(self, basis: ShapeBasis) -> Crossings: ...


@dataclass(frozen=True)
class LooseSurface:
    surface: Surface
    solids: dict[str, Index]
    preserve: list[str]  # such as "volume" or "displacement waterline=0.2 up=0,1,0"
    names: list[str] = field(default_factory=list)

    def constraints(self, basis: ShapeBasis) -> dict[str, Constraint]:
        return bind_constraints(read_preserve(self.preserve), self.surface, basis)

    def crossings(self, basis: ShapeBasis) -> Crossings:
        return Crossings(self.surface, basis.moving)

    def save(self, path: Path) -> None:
        faces, solid = self.surface.faces, np.zeros(len(self.surface.faces), dtype=np.int64)
        for number, members in enumerate(self.solids.values()):
            solid[members] = number
        arrays = {"points": self.surface.points, "offsets": faces.offsets, "solid": solid}
        save_arrays(arrays | {"vertices": faces.vertices}, path)

    @classmethod
    def load(cls, path: Path, solids: list[str], preserve: list[str]) -> Self:
        arrays = load_arrays(path)
        surface = Surface(arrays["points"], Polygons(arrays["offsets"], arrays["vertices"]))
        members = {name: np.flatnonzero(arrays["solid"] == n) for n, name in enumerate(solids)}
        return cls(surface, dict(members), preserve)


def read_preserve(requests: Sequence[str]) -> dict[str, ConstraintSettings]:
    """Each request is names of constraints, each followed by its options as KEY=VALUE."""
    found: dict[str, ConstraintSettings] = {}
    options: dict[str, Any] | None = None
    known = plugins.installed("constraint")
    for word in " ".join(requests).split():
        key, equals, text = word.partition("=")
        if equals and options is not None:
            try:
                numbers = [float(part) for part in text.split(",")]
            except ValueError:
                raise FoamcgmError(
                    f"--preserve: write '{word}' as {key}=0.2 or {key}=0,0,1."
                ) from None
            options[key] = numbers[0] if len(numbers) == 1 else numbers
            if key == "box" and len(numbers) == 6 and min(numbers[3:]) > 0:
                options[key] = Box(np.array(numbers[:3]), np.array(numbers[3:]))
            continue
        for kind in filter(None, word.lower().split(",")):
            if kind not in known:
                raise FoamcgmError(f"--preserve: no constraint '{kind}'. {suggest(kind, known)}")
            name, options = f"{kind}{len(found) + 1}" if kind in found else kind, {}
            found[name] = ConstraintSettings(kind, options, "--preserve", on_command_line=True)
    return found


def written_residuals(
    body: Body, basis: ShapeBasis, shapes: Array, constraints: Mapping[str, Constraint]
) -> dict[str, float]:
    """The largest of each constraint. Rounding the points adds to it, so a few are remeasured."""
    largest = {
        name: np.abs(held(shapes)[0]).max(axis=1, initial=0) for name, held in constraints.items()
    }
    worst = np.argsort(-sum(largest.values(), np.zeros(len(shapes))))[:MEASURED_ANEW]
    points = body.surface.points[basis.moving]
    moves = (points + basis.functions @ shapes[worst]) - points
    if not moves.any():
        return {name: float(values.max()) for name, values in largest.items()}
    as_written = ShapeBasis(basis.moving, np.hstack(list(moves)))
    each = np.eye(as_written.count).reshape(len(worst), 3, -1).mT
    found = {
        name: float(max(largest[name].max(), np.abs(held(each)[0]).max(initial=0)))
        for name, held in body.constraints(as_written).items()
    }
    for name in (name for name, residual in found.items() if residual > BROKEN):
        raise FoamcgmError(
            f"measured again, the shapes miss the constraint '{name}' by {found[name]:.1g} of its "
            "size. Do not use them."
        )
    return found
