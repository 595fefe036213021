"""A set of designs, and how it is stored."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from foamcgm.errors import FoamcgmError, suggest
from foamcgm.geometry.space import ShapeBasis
from foamcgm.numerics.arrays import Array
from foamcgm.study import store
from foamcgm.study.ledger.freshness import Freshness
from foamcgm.study.store.array_files import load_arrays, save_arrays
from foamcgm.study.store.spreadsheet import write_table
from foamcgm.study.workspace import Inputs, Workspace, listed

BASELINE = "reference"  # the set of one design: the case as it is


@dataclass(frozen=True)
class Designs:
    """A design is a shape, or none, and a value for each parameter."""

    count: int
    parameters: dict[str, Array] = field(default_factory=dict)  # each (designs,)
    basis: ShapeBasis | None = None
    coefficients: Array = field(default_factory=lambda: np.empty((0, 0, 3)))
    variables: dict[str, Array] = field(default_factory=dict)  # control moves or latent codes

    def values(self, number: int) -> dict[str, float]:
        return {name: float(column[number]) for name, column in self.parameters.items()}

    def take(self, numbers: list[int]) -> Self:
        def rows(columns: dict[str, Array]) -> dict[str, Array]:
            return {name: column[numbers] for name, column in columns.items()}

        shapes = self.coefficients[numbers] if self.basis else self.coefficients
        return type(self)(
            len(numbers), rows(self.parameters), self.basis, shapes, rows(self.variables)
        )


@dataclass(frozen=True)
class DesignSet:
    name: str
    designs: Designs
    patches: list[str]
    request: dict[str, Any]  # what was asked for; the same request gives the same set
    inputs: Inputs

    @property
    def identity(self) -> str:
        return identity_of(self.request, self.inputs)

    @property
    def family(self) -> str | None:
        """Shared by sets whose shapes were drawn at random from the same distribution."""
        shape = {key: text for key, text in self.inputs.items() if key.lower().startswith("shape/")}
        return (
            identity_of({"from": self.request["from"]}, shape)
            if self.request.get("drawn")
            else None
        )

    def save(self, folder: Path) -> None:
        designs = self.designs
        columns = designs.parameters | designs.variables
        table = np.column_stack([np.empty((designs.count, 0)), *columns.values()])
        arrays: dict[str, Any] = {"table": table}
        if designs.basis:
            arrays |= vars(designs.basis) | {"coefficients": designs.coefficients}
        save_arrays(arrays, folder / "designs.safetensors")
        write_table(folder / "designs.csv", map(store.design_id, range(designs.count)), columns)
        manifest = {
            "count": designs.count,
            "identity": self.identity,
            "patches": self.patches,
            "parameters": list(designs.parameters),
            "variables": list(designs.variables),
            "request": self.request,
            "inputs": self.inputs,
        }
        store.write_manifest(folder / "set.json", manifest)

    @classmethod
    def load(cls, workspace: Workspace, name: str, use_stale: bool = True) -> Self:
        folder = set_folder(workspace, name)
        if not folder.is_dir():
            known = suggest(name, store.names_in(folder.parent), "The study has")
            raise FoamcgmError(f"no set '{name}'. {known} Make one with `foamcgm sample`.")
        manifest = store.read_manifest(folder / "set.json")
        if not use_stale and (changes := Freshness(workspace).set_changes(manifest)):
            raise FoamcgmError(
                f"the set '{name}' is stale: {listed(changes)} changed since it was sampled. Undo "
                "the change, sample again, or pass --use-stale to use it as it is."
            )
        arrays = load_arrays(folder / "designs.safetensors")
        columns = iter(arrays["table"].T)
        parameters = {key: next(columns) for key in manifest["parameters"]}
        variables = {key: next(columns) for key in manifest["variables"]}
        designs = Designs(manifest["count"], parameters, variables=variables)
        if "moving" in arrays:
            basis = ShapeBasis(arrays["moving"], arrays["functions"])
            designs = Designs(designs.count, parameters, basis, arrays["coefficients"], variables)
        return cls(name, designs, manifest["patches"], manifest["request"], manifest["inputs"])

    def numbers(self, only: list[str] | None) -> list[int]:
        """From words such as 7, 0007, 3-5 or 1,4; all designs if there are none."""
        numbers: list[int] = []
        for word in ",".join(only or [f"0-{self.designs.count - 1}"]).split(","):
            first, _, last = word.strip().partition("-")
            last = last or first
            if not (first.isdecimal() and last.isdecimal() and int(first) <= int(last)):
                raise FoamcgmError(f"'{word}' is no design. Write 7, 0007, 3-5 or 1,4.")
            if int(last) >= self.designs.count:
                raise FoamcgmError(
                    f"no design {last} in '{self.name}', whose ids run from 0000 to "
                    f"{store.design_id(self.designs.count - 1)}."
                )
            numbers += range(int(first), int(last) + 1)
        return sorted(set(numbers))


def identity_of(request: dict[str, Any], inputs: Inputs) -> str:
    return store.digest(json.dumps([request, inputs], sort_keys=True))


def set_folder(workspace: Workspace, name: str) -> Path:
    return workspace.folder / "designs" / store.checked_name(name, "set")


def default_set(workspace: Workspace) -> str:
    """The set that was made last."""
    root = workspace.folder / "designs"
    names = [name for name in store.names_in(root) if name != BASELINE]
    if not names:
        raise FoamcgmError("the study has no designs. Make some with `foamcgm sample -n 20`.")
    return max(names, key=lambda name: (root / name / "set.json").stat().st_mtime_ns)
