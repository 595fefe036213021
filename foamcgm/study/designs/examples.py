"""Given shapes, from sets or surface files, as shapes of a body that meet its constraints."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path

import numpy as np

from foamcgm.errors import FoamcgmError, blaming, listed, shown
from foamcgm.foam.surfaces import as_exported
from foamcgm.geometry import transfer
from foamcgm.geometry.admissible import admit
from foamcgm.geometry.constraints import Constraint
from foamcgm.geometry.matching import own_displacements, without_rounding
from foamcgm.geometry.space import ShapeBasis, ShapeSpace
from foamcgm.geometry.surface import Surface
from foamcgm.numerics.arrays import Array
from foamcgm.study import store
from foamcgm.study.case.bodies import Body, LooseSurface, read_preserve, written_residuals
from foamcgm.study.case.reference import ensure_reference
from foamcgm.study.case.shapes import Shapes
from foamcgm.study.designs.sets import Designs, DesignSet
from foamcgm.study.designs.surface_folder import SurfaceFolder
from foamcgm.study.options import SurfaceOptions
from foamcgm.study.workspace import SETTINGS, Caseless, Workspace

TRIAL_SAMPLES, SAMPLES = 5_000, 200_000
MUCH, NEARLY_ALL = 0.5, 0.9  # of a shape's deformation


@dataclass(frozen=True)
class Examples:
    body: Body
    allowed: ShapeSpace  # shapes that respect the pins, seams and mirrors
    shapes: Array  # (shapes, functions, 3)
    constraints: Mapping[str, Constraint]
    identity: str
    sets: dict[str, str] = field(default_factory=dict)
    files: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def count(self) -> int:
        return len(self.shapes)


@dataclass(frozen=True)
class SurfaceSource:
    """The examples as designs, in order; over again for more values of the parameters."""

    examples: Examples
    identity: str
    count: int | None
    names: list[str] = field(default_factory=list)

    def from_unit(self, unit: Array) -> Array:
        return unit

    def designs(self, variables: Array, parameters: Mapping[str, Array], bounded: bool) -> Designs:
        count, examples = len(variables), self.examples
        if count > examples.count and not parameters:
            raise FoamcgmError(f"there are only {examples.count} surfaces. Leave out -n.")
        shapes = examples.shapes[np.arange(count) % examples.count]
        return Designs(count, dict(parameters), examples.allowed.basis, shapes)

    def residuals(self, designs: Designs) -> dict[str, float]:
        body, basis = self.examples.body, self.examples.allowed.basis
        return written_residuals(body, basis, designs.coefficients, self.examples.constraints)


def from_sets(workspace: Workspace, names: Sequence[str]) -> Examples:
    body = Shapes(ensure_reference(workspace))
    sets = [DesignSet.load(workspace, name, use_stale=None) for name in dict.fromkeys(names)]
    bases = []
    for design_set in sets:
        if design_set.designs.basis is None:
            raise FoamcgmError(
                f"the set '{design_set.name}' has no shapes. Name another with --on."
            )
        bases.append(design_set.designs.basis)
    identities = {design_set.name: design_set.identity for design_set in sets}
    identity = store.digest(repr(identities))
    if space := _lattice_space(body, bases):
        shapes = np.concatenate([design_set.designs.coefficients for design_set in sets])
        return Examples(body, space, shapes, body.constraints(space.basis), identity, identities)
    still = 0 * body.surface.points
    moves = [b.deform(still, s.designs.coefficients) for b, s in zip(bases, sets, strict=True)]
    return replace(_constrained(body, np.concatenate(moves), identity), sets=identities)


def from_surfaces(workspace: Workspace, options: SurfaceOptions) -> Examples:
    assert options.surfaces
    folder, preserve = Path(options.surfaces), options.preserve
    reference = Path(options.reference) if options.reference else None
    if preserve and not isinstance(workspace, Caseless):
        raise FoamcgmError(f"in a case, the constraints are those of {SETTINGS}. Drop --preserve.")
    read_preserve(preserve)  # before the files, which may take long
    patches = None if isinstance(workspace, Caseless) else Shapes(ensure_reference(workspace))
    given = SurfaceFolder.read(folder, reference, workspace.progress)
    first = given.first
    with blaming(shown(folder)):
        if patches:
            moves, note = _onto_patches(given, reference, patches)
        else:
            moves = without_rounding(given.points, first.surface.points)
            note = f"The undeformed shape is {(reference or given.files[0]).name}."
            if not preserve:
                note += " Nothing is held fixed; see --preserve."
        solids = first.solids or {"surface": np.arange(len(first.surface.faces))}
        body: Body = patches or LooseSurface(first.surface, solids, list(preserve))
        identity = store.digest(repr([given.digest, list(preserve), bool(reference)]))
        names = [file.name for file in given.files]
        examples = _constrained(body, moves, identity, names)
    return replace(examples, files=names, notes=[note, *examples.notes])


def _lattice_space(body: Shapes, bases: Sequence[ShapeBasis]) -> ShapeSpace | None:
    """If the shapes are the lattice's, or a generator's that learnt from it, its pins apply."""
    with suppress(FoamcgmError):  # given shapes need no usable lattice
        if all(basis.same_as(body.ffd.space.basis) for basis in bases):
            return body.ffd.space
    return None


def _constrained(body: Body, moves: Array, identity: str, names: Sequence[str] = ()) -> Examples:
    admitted = admit(body.surface, moves, body.constraints)
    changes, sizes = admitted.changes, admitted.sizes
    if np.linalg.norm(changes) > NEARLY_ALL * np.linalg.norm(sizes):
        raise FoamcgmError(
            "next to nothing is left of the shapes once they keep the constraints and the "
            "neighbouring patches. Give some that nearly keep them, or drop a constraint."
        )
    notes = [
        f"To fit its constraints, no shape moved by more than {changes.max():.2g}; the "
        f"deformations are about {admitted.scale:.2g} (both root mean squares)."
    ]
    is_changed = changes > np.maximum(MUCH * sizes, admitted.scale / 4)
    if changed := list(compress(names, is_changed)):
        notes.append(f"That is over half the deformation of {listed(changed)}: look at them.")
    return Examples(
        body, admitted.space, admitted.shapes, admitted.constraints, identity, notes=notes
    )


def _onto_patches(
    given: SurfaceFolder, reference: Path | None, patches: Shapes
) -> tuple[Array, str]:
    """Displacements (files, patch points, 3), and how they were found."""
    source, target = given.first.surface, patches.surface
    if reference is None:
        forms = target, as_exported(target, patches.solids)
        if (moves := own_displacements(forms, given.points, source.faces)) is not None:
            return moves, f"The surfaces have the points of {listed(patches.names)}."
    varies = np.asarray(without_rounding(given.points, source.points).any(axis=(0, 2)))
    if not varies.any():
        raise FoamcgmError(
            "the surfaces are all the same. Name the undeformed one with --reference."
        )
    name = reference.name if reference else ""
    if reference is None:
        gaps = [
            transfer.Overlay.of(source, p, varies, target, TRIAL_SAMPLES).gap for p in given.points
        ]
        best = int(np.argmin(gaps))
        source, name = Surface(given.points[best], source.faces), given.files[best].name
    overlay = transfer.Overlay.of(source, source.points, varies, target, SAMPLES)
    if not overlay.gap <= transfer.LARGEST_GAP * overlay.size * 0.75:
        low, high = (np.round(f(target.points, axis=0), 4).tolist() for f in (np.min, np.max))
        raise FoamcgmError(
            f"{name}{'' if reference else ', the nearest of the surfaces,'} does not lie on "
            f"{listed(patches.names)}, which reaches from {low} to {high}. Check the units, or "
            "name the surface that the mesh was made from with --reference."
        )
    functions, coefficients = transfer.compressed(without_rounding(given.points, source.points))
    note = (
        f"Deformations are measured from {name}, which lies {overlay.gap:.2g} from "
        f"{listed(patches.names)}, and carried over by RBF."
    )
    if not reference:
        note += " If the mesh was made from another surface, pass --reference."
    return transfer.carried(source, functions, target, overlay) @ coefficients, note
