"""A solved flow, as far as its adjoint depends on it."""

import re
from enum import Enum, auto
from pathlib import Path

import numpy as np

from foamcgm.errors import FoamcgmError
from foamcgm.foam.control import Control, as_openfoam_reads
from foamcgm.foam.dictionary import Dictionary
from foamcgm.foam.fields import CONSTRAINED
from foamcgm.foam.layout import existing
from foamcgm.foam.mesh import Mesh, Patch
from foamcgm.foam.results import Results
from foamcgm.foam.snapshot import flatten, patch_slices
from foamcgm.numerics.arrays import Array

KINEMATIC = re.compile(r"\[\s*0\s+2\s+-2[\s0]*\]")
# By the field that tells each apart. Any other model is taken as frozen, under the same name.
MODELS = {"nuTilda": "SpalartAllmaras", "omega": "kOmegaSST", "epsilon": "kEpsilon"}
SOURCES = ("constant/MRFProperties", "constant/fvOptions", "system/fvOptions")
BACKFLOW = 0.05  # of a patch's flow, up to which it is an inlet or an outlet
NO_FLOW = 1e-9  # of that through all patches


class NoAdjoint(FoamcgmError):
    """Says why, as a clause."""


class Role(Enum):
    CONSTRAINED = auto()
    WALL = auto()
    SLIP = auto()
    INLET = auto()
    OUTLET = auto()
    FAR_FIELD = auto()


class Flow:
    def __init__(self, case: Path, mesh: Mesh, points: Array) -> None:
        self.case, self.mesh, self.points = case, mesh, points
        results, control = Results(case, mesh), Control.of(case)
        self.time = results.times[-1]
        names = set(results.names(self.time))
        if "steadyState" not in control.scheme:
            raise NoAdjoint("the flow is not steady")
        if not {"U", "p", "phi"} <= names or names & {"p_rgh", "Urel"}:
            raise NoAdjoint(f"{control.application} solves other equations than simpleFoam")
        wanted = names & {"U", "p", "phi", "nut", "k", *MODELS}
        self.fields = {name: results.field(self.time, name) for name in sorted(wanted)}
        if not KINEMATIC.fullmatch(self.fields["p"].preamble["dimensions"]):
            raise NoAdjoint("the flow is compressible")
        for name in SOURCES:
            if any(key != "FoamFile" for key in self._dictionary(name)):
                raise NoAdjoint(f"OpenFOAM's adjoint leaves out what {name} adds")
        self._values = {n: flatten(self.fields[n], mesh, points) for n in ("U", "p", "phi")}
        self.model, self.is_own_model = self._turbulence()
        self._total = sum(np.abs(self.on("phi", [patch])).sum() for patch in mesh.valued_patches)
        self.roles = {patch: self._role(patch) for patch in mesh.patches}

    def on(self, name: str, patches: list[Patch]) -> Array:
        """U, p or phi: (faces, components)"""
        slices = patch_slices(self.mesh, self.fields[name].location)
        return np.vstack([self._values[name][slices[patch]] for patch in patches])

    def _dictionary(self, name: str) -> Dictionary:
        path = existing(self.case / name)
        return as_openfoam_reads(path) if path else Dictionary()

    def _turbulence(self) -> tuple[str | None, bool]:
        """The model that the adjoint solver is told, and whether that is the case's own."""
        entries = self._dictionary("constant/turbulenceProperties")
        if entries.text("simulationType") == "laminar":
            return None, True
        ras = entries.section("RAS") or Dictionary()
        own = ras.text("RASModel") or ras.text("model")
        known = [model for field, model in MODELS.items() if field in self.fields]
        if not (own and known):
            raise NoAdjoint("OpenFOAM has no adjoint of this turbulence model")
        return (own, True) if own in known else (known[0], False)

    def _role(self, patch: Patch) -> Role:
        if CONSTRAINED.fullmatch(patch.kind):
            return Role.CONSTRAINED
        flux = self.on("phi", [patch])
        inflow, outflow = -flux[flux < 0].sum(), flux[flux > 0].sum()
        velocity, pressure = (str(self.fields[n].conditions[patch.name]["type"]) for n in "Up")
        if inflow + outflow <= NO_FLOW * self._total:
            return Role.SLIP if velocity == "slip" else Role.WALL
        if velocity.startswith("freestream"):
            return Role.FAR_FIELD
        if inflow < BACKFLOW * outflow:
            return Role.OUTLET
        if velocity == "zeroGradient" or velocity.startswith("pressure") or "otal" in pressure:
            raise NoAdjoint(f"a pressure drives the flow at '{patch.name}'")
        return Role.INLET if outflow < BACKFLOW * inflow else Role.FAR_FIELD
