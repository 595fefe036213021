"""The function objects that work out built-in outputs."""

import re
from collections.abc import Collection, Iterable

from foamcgm.errors import FoamcgmError, suggest
from foamcgm.foam.boundary import named_patches
from foamcgm.foam.builtin.request import EXTREMES, FORCES, LOSS, Request
from foamcgm.foam.files import open_data
from foamcgm.foam.inputs.case_files import CaseFiles
from foamcgm.foam.mesh import Mesh

OF_FIELDS = "libs (fieldFunctionObjects); log no;"
IN_MEMORY = f"{OF_FIELDS} writeControl none;"
VALUES = f"{OF_FIELDS} writeFields no;"


class Functions:
    """For one case, whose initial fields say what kind of solver it has."""

    def __init__(self, files: CaseFiles, start: str, mesh: Mesh, zones: Collection[str]) -> None:
        self._files, self._start, self._mesh, self._zones = files, start, mesh, zones

    def of(self, request: Request) -> dict[str, str]:
        """By name, in the order that they must run in."""
        name, kind = request.name, request.kind
        if kind in FORCES:
            point = " ".join(map(repr, request.point))
            return {
                name: f"type forces; libs (forces); log no; CofR ({point}); "
                f"patches {self._named(request.patches)}; pRef {request.ambient!r}; "
                + self._density(request)
            }
        if kind == LOSS:
            return self._loss(request)
        if kind == "flowRate":
            return {name: self._on_patches(request.patches, "sum", "phi")}
        if kind == "heatFlow":
            return self._heat_flow(request)
        if kind == "uniformity":
            return {name: self._on_patches(request.patches, "uniformity", request.field)}
        return self._of_field(request)

    def _loss(self, request: Request) -> dict[str, str]:
        """Where gravity acts, p_rgh leaves out what is only a difference of height."""
        name, mode = request.name, "isentropic" if request.isentropic else "total"
        if request.isentropic and self._is_kinematic():
            raise FoamcgmError("`mode isentropic` needs a compressible solver.")
        for patch in named_patches(self._mesh, request.patches + request.outlets):
            if patch.kind == "wall":
                raise FoamcgmError(f"'{patch.name}' is a wall, and no inlet or outlet.")
        has_gravity = self._stored("p_rgh") and self._files.stored_as("constant/g")
        pressure = "p_rgh" if has_gravity and not request.isentropic else "p"
        total = f"mode {mode}; field {pressure}; p {pressure}; result {name};"
        functions = {name: f"type pressure; {IN_MEMORY} {total} {self._density(request)}"}
        for table, patches in zip(request.tables, (request.patches, request.outlets), strict=True):
            functions[table] = (
                self._on_patches(patches, "weightedAverage", name) + " weightField phi;"
            )
        return functions

    def _heat_flow(self, request: Request) -> dict[str, str]:
        for patch in named_patches(self._mesh, request.patches):
            if "wall" not in patch.kind.lower():
                raise FoamcgmError(
                    f"'{patch.name}' is no wall, and the heat flow is that of walls."
                )
        flux = "foamcgm_heatFlux"
        return {
            flux: f"type wallHeatFlux; {IN_MEMORY} useNamePrefix yes; writeToFile no;",
            request.name: self._on_patches(
                request.patches, "areaIntegrate", f"{flux}:wallHeatFlux"
            ),
        }

    def _of_field(self, request: Request) -> dict[str, str]:
        name, field, functions = request.name, request.field, {}
        kind = self._kind(field)
        if request.component and kind not in ("", "volVectorField"):
            raise FoamcgmError(f"{field} is no vector, so it takes no `component`.")
        if request.component in (None, "mag") and kind != "volScalarField":
            functions[f"{name}_mag"] = f"type mag; {IN_MEMORY} field {field}; result {name};"
            # Of a field that is made later, only the table tells whether it has a sign.
            field = name if kind or request.component else f"{name} {field}"
        extreme = request.kind if request.kind in EXTREMES else None
        if request.patches:
            return functions | {
                name: self._on_patches(request.patches, extreme or "areaAverage", field)
            }
        if request.zone and request.zone not in self._zones:
            raise FoamcgmError(
                f"no cell zone '{request.zone}'. {suggest(request.zone, self._zones)}"
            )
        region = f"cellZone; name {request.zone}" if request.zone else "all"
        operation = f"operation {extreme or 'volAverage'}; fields ({field});"
        return functions | {name: f"type volFieldValue; {VALUES} regionType {region}; {operation}"}

    def _on_patches(self, patches: Iterable[str], operation: str, field: str) -> str:
        return (
            f"type surfaceFieldValue; {VALUES} regionType patch; name patches; "
            f"names {self._named(patches)}; operation {operation}; fields ({field});"
        )

    def _named(self, names: Iterable[str]) -> str:
        patches = [
            p for p in named_patches(self._mesh, list(names)) if p.size and p.kind != "empty"
        ]
        if not patches:
            raise FoamcgmError("its patches have no faces that the solver uses.")
        return f"({' '.join(patch.name for patch in patches)})"

    def _density(self, request: Request) -> str:
        if self._is_kinematic():
            return f"rho rhoInf; rhoInf {request.density or 1.0!r};"
        if request.density:
            raise FoamcgmError("this solver has a density of its own. Leave out `rho`.")
        return "rho rho; rhoInf 1;"

    def _is_kinematic(self) -> bool:
        name = self._stored("p") or self._stored("p_rgh")
        if name is None:
            return True
        entries = self._files.survey(name)[0]
        head = f"dimensions {entries.text('dimensions')}" if entries else self._head(name)
        return not re.search(r"dimensions\s*\[\s*(1\b|Pa|kg)", head)

    def _head(self, name: str) -> str:
        return bytes(open_data(self._files.paths[name]).body[:4096]).decode("latin-1")

    def _kind(self, field: str) -> str:
        """Empty for one that is no initial field."""
        name = self._stored(field)
        return open_data(self._files.paths[name]).kind if name else ""

    def _stored(self, field: str) -> str | None:
        return self._files.stored_as(f"{self._start}/{field}")
