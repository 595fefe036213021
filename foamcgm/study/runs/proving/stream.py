"""Where the flow comes in and goes out, as the first steps of the solver show it."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np

from foamcgm.foam.boundary import face_geometry_of
from foamcgm.foam.fields import Values
from foamcgm.foam.results import Results
from foamcgm.foam.snapshot import flatten, patch_slices
from foamcgm.numerics.arrays import Array

LEAST_SHARE = 0.02  # of all that comes in, through a patch that counts as an inlet or an outlet


@dataclass(frozen=True)
class Stream:
    velocity: Array  # the mean, on the patch where most comes in
    source: str  # that patch
    inlets: list[str]
    outlets: list[str]  # a far field, which is both, is neither

    @property
    def speed(self) -> float:
        return float(np.linalg.norm(self.velocity))

    @classmethod
    def of(cls, results: Results) -> Self | None:
        mesh, time = results.mesh, results.times[-1]
        if results.kind(time, "U") != "volVectorField":
            return None
        field = results.field(time, "U")
        values = flatten(field, mesh, mesh.points)
        flux, faces = _volume_flux(results), patch_slices(mesh, "surface")
        gross, net, means = {}, {}, {}
        for patch, part in patch_slices(mesh, "vol").items():
            if patch.kind in ("patch", "mappedPatch") and patch.size:
                areas = face_geometry_of(mesh.polygons(patch), mesh.points)[1]
                if "value" not in field.conditions[patch.name] and flux is not None:
                    missed = flux[faces[patch]] - np.sum(values[part] * areas, axis=1)
                    values[part] += areas * (missed / np.sum(areas**2, axis=1))[:, None]
                inflow = -np.sum(values[part] * areas, axis=1)
                gross[patch.name], net[patch.name] = inflow[inflow > 0].sum(), inflow.sum()
                weights = np.linalg.norm(areas, axis=1) * (inflow > 0)
                means[patch.name] = weights @ values[part] / (weights.sum() or 1)
                # The faces of a far field have a blend of this and the flow inside.
                if isinstance(far := field.conditions[patch.name].get("freestreamValue"), Values):
                    means[patch.name] = far.array.mean(axis=0)
        if not (least := LEAST_SHARE * sum(gross.values())) > 0:
            return None
        source = max(gross, key=gross.__getitem__)
        inlets = [name for name in net if net[name] > max(least, gross[name] / 2)]
        outlets = [name for name in net if -net[name] > max(least, gross[name])]
        return cls(means[source], source, inlets, outlets)


def _volume_flux(results: Results) -> Array | None:
    """It shows the speed across a patch whose condition writes no velocity."""
    mesh, time = results.mesh, results.times[-1]
    if results.kind(time, "phi") != "surfaceScalarField":
        return None
    phi = results.field(time, "phi")
    flux = flatten(phi, mesh, mesh.points)[:, 0]
    if not re.match(r"\[\s*(1\b|kg)", phi.preamble.get("dimensions", "")):
        return flux
    if results.kind(time, "rho") != "volScalarField":
        return None
    density = flatten(results.field(time, "rho"), mesh, mesh.points)[mesh.cells.count :, 0]
    flux[len(phi.internal) :] /= density
    return flux
