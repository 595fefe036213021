"""A set of designs, and how it is stored."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from foamcgm.errors import FoamcgmError, listed, suggest
from foamcgm.geometry.space import ShapeBasis
from foamcgm.numerics.arrays import Array
from foamcgm.study import store
from foamcgm.study.case.other_mesh import OWN_MESH
from foamcgm.study.case.parameters import own_values
from foamcgm.study.ledger import latest, records
from foamcgm.study.ledger.freshness import Freshness
from foamcgm.study.ledger.jobs import in_the_queue
from foamcgm.study.ledger.records import RESULTS
from foamcgm.study.manifests import as_stored, read_set_manifest, write_manifest
from foamcgm.study.manifests.sets import SET_FILE, Request, SetManifest
from foamcgm.study.options import NO_SHAPE
from foamcgm.study.store.array_files import load_arrays, save_arrays
from foamcgm.study.store.fingerprints import Fingerprint, changed
from foamcgm.study.store.spreadsheet import write_table
from foamcgm.study.workspace import Workspace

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

    @classmethod
    def joined(cls, parts: Sequence[Designs]) -> Self:
        """Of one source."""

        def columns(tables: Sequence[dict[str, Array]]) -> dict[str, Array]:
            return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}

        return cls(
            sum(part.count for part in parts),
            columns([part.parameters for part in parts]),
            parts[0].basis,
            np.concatenate([part.coefficients for part in parts]),
            columns([part.variables for part in parts]),
        )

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
    request: Request  # what was asked for; the same request gives the same set
    inputs: Fingerprint
    assumed: tuple[str, ...] = ()  # parameters that it does not set: they are as the case has them

    @property
    def varied(self) -> list[str]:
        return [name for name in self.designs.parameters if name not in self.assumed]

    def varied_values(self, number: int) -> dict[str, float]:
        values = self.designs.values(number)
        return {name: values[name] for name in self.varied}

    @property
    def identity(self) -> str:
        return identity_of(self.request, self.inputs)

    @property
    def family(self) -> str | None:
        """Shared by sets whose shapes were drawn at random from the same distribution."""
        request = Request(origin=self.request.origin, smooth=self.request.smooth)
        return identity_of(request, self.shape_inputs) if self.request.drawn else None

    @property
    def shape_inputs(self) -> Fingerprint:
        return {key: text for key, text in self.inputs.items() if key.lower().startswith("shape/")}

    @classmethod
    def unsaved(cls, designs: Designs, patches: list[str]) -> Self:
        """For trying designs out."""
        return cls("trial", designs, patches, Request(origin=NO_SHAPE), {})

    def save(self, folder: Path) -> None:
        designs = self.designs
        columns = designs.parameters | designs.variables
        table = np.column_stack([np.empty((designs.count, 0)), *columns.values()])
        arrays: dict[str, Any] = {"table": table}
        if designs.basis:
            arrays |= vars(designs.basis) | {"coefficients": designs.coefficients}
        save_arrays(arrays, folder / "designs.safetensors")
        write_table(folder / "designs.csv", map(store.design_id, range(designs.count)), columns)
        manifest = SetManifest(
            count=designs.count,
            identity=self.identity,
            patches=self.patches,
            parameters=list(designs.parameters),
            variables=list(designs.variables),
            request=self.request,
            inputs=self.inputs,
        )
        write_manifest(folder / SET_FILE, manifest)

    @classmethod
    def load(cls, workspace: Workspace, name: str, use_stale: bool | None = True) -> Self:
        """`use_stale` is None for a command that has no such option."""
        way_out = "" if use_stale is None else " Or pass --use-stale to use it as it is."
        folder = set_folder(workspace, name)
        if not folder.is_dir():
            known = suggest(name, store.folders_in(folder.parent), "The study has")
            raise FoamcgmError(f"no set '{name}'. {known} Make one with `foamcgm sample`.")
        manifest = read_set_manifest(folder / SET_FILE)
        if not use_stale and (changes := Freshness(workspace).set_changes(manifest.inputs)):
            raise FoamcgmError(
                f"the set '{name}' is stale: {listed(changes)} changed since it was sampled. Undo "
                f"the change, or sample again.{way_out}"
            )
        arrays = load_arrays(folder / "designs.safetensors")
        columns = iter(arrays["table"].T)
        parameters = {key: next(columns) for key in manifest.parameters}
        variables = {key: next(columns) for key in manifest.variables}
        declared = workspace.settings.parameters
        later = [key for key in declared if key not in parameters]
        if later:
            own = own_values(workspace)
            parameters |= {key: np.full(manifest.count, own[key]) for key in later}
            parameters = {key: parameters[key] for key in declared} | parameters
        assumed = tuple(parameters if name == BASELINE else later)
        designs = Designs(manifest.count, parameters, variables=variables)
        if "moving" in arrays:
            basis = ShapeBasis(arrays["moving"], arrays["functions"])
            designs = Designs(designs.count, parameters, basis, arrays["coefficients"], variables)
        return cls(name, designs, manifest.patches, manifest.request, manifest.inputs, assumed)

    def numbers(self, only: Sequence[str | int] = ()) -> list[int]:
        """From words such as 7, 0007, 3-5 or 1,4; all designs if there are none."""
        numbers: list[int] = []
        for word in ",".join(list(map(str, only)) or [f"0-{self.designs.count - 1}"]).split(","):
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


def load_design(workspace: Workspace, design: str) -> tuple[DesignSet, int]:
    """From SET/ID, of the study's own mesh, if its numbers still mean what they did."""
    name, _, id_ = design.partition("/")
    if not id_.isdecimal():
        raise FoamcgmError(f"'{design}' names no design. Write SET/ID, such as train/0007.")
    design_set = DesignSet.load(workspace, name)
    if changes := Freshness(workspace).binding_changes(design_set.inputs):
        raise FoamcgmError(f"the set '{name}' is stale: {listed(changes)} changed since.")
    if design_set.request.mesh:
        raise FoamcgmError(f"'{name}' is on a second mesh already. Name the design it came from.")
    return design_set, design_set.numbers([id_])[0]


def identity_of(request: Request, inputs: Fingerprint) -> str:
    return store.digest(json.dumps([as_stored(request), inputs], sort_keys=True))


def is_stored(workspace: Workspace, name: str, request: Request) -> bool:
    """Whether the set of this name, or else its runs, came of this request."""
    identity, path = (
        identity_of(request, Freshness(workspace).set_inputs()),
        set_folder(workspace, name),
    )
    if path.is_dir():
        return DesignSet.load(workspace, name).identity == identity
    return records.sets_with_results(workspace, name) == {identity}


def has_own_mesh(workspace: Workspace, name: str) -> bool:
    return (set_folder(workspace, name) / OWN_MESH).is_dir()


def refuse_baseline(name: str) -> None:
    if name == BASELINE:
        raise FoamcgmError(f"'{BASELINE}' is the case as it is. Give the set another name.")


def set_folder(workspace: Workspace, name: str) -> Path:
    return workspace.folder / "designs" / store.checked_name(name, "set")


def default_set(workspace: Workspace) -> str:
    """The set that was made last."""
    names = [name for name in latest.in_order(workspace.folder, "designs") if name != BASELINE]
    if not names:
        raise FoamcgmError("the study has no designs. Make some with `foamcgm sample -n 20`.")
    return names[-1]


def save_set(
    workspace: Workspace,
    name: str,
    request: Request,
    make: Callable[[], Designs],
    patches: list[str],
    overwrite: bool = False,
    add_files: Callable[[Path], object] = lambda folder: None,
) -> DesignSet:
    """Asking for the same set again changes nothing. Replacing one takes its results with it."""
    folder, inputs = set_folder(workspace, name), Freshness(workspace).set_inputs()
    with store.lock(workspace.folder, "designs", name):
        if folder.is_dir():
            earlier = DesignSet.load(workspace, name)
            if earlier.identity == identity_of(request, inputs):
                return earlier
            if not overwrite:
                changes = changed(earlier.inputs, inputs)
                cause = f"before {listed(changes)} changed" if changes else "with other options"
                raise FoamcgmError(
                    f"the set '{name}' exists, made {cause}. Choose another --name, or pass "
                    "--overwrite to replace it and delete its runs."
                )
            if in_the_queue(workspace, name):
                raise FoamcgmError(f"'{name}' has jobs in the queue. Cancel them first.")
        owners = set() if folder.is_dir() else records.sets_with_results(workspace, name)
        is_mended = owners == {identity_of(request, inputs)}  # its folder was damaged
        if owners and not (is_mended or overwrite):
            raise FoamcgmError(
                f"'{name}' has runs of a set made with other options or settings. Repeat the "
                "command that made it, choose another --name, or pass --overwrite to delete them."
            )
        design_set = DesignSet(name, make(), patches, request, inputs)
        with store.new_folder(folder) as partial:
            design_set.save(partial)
            add_files(partial)
            for results in () if is_mended else RESULTS:
                store.remove(workspace.folder / results / name)
            latest.record(workspace.folder, "designs", name, first=bool(request.mesh))
    return design_set


def baseline_set(workspace: Workspace) -> DesignSet:
    own = own_values(workspace)
    designs = Designs(1, {name: np.array([value]) for name, value in own.items()})
    folder = set_folder(workspace, BASELINE)
    # It follows the case, and its run says for itself when it is stale.
    design_set = DesignSet(BASELINE, designs, [], Request(origin=NO_SHAPE), {}, tuple(own))
    with store.lock(workspace.folder, "designs", BASELINE), store.new_folder(folder) as partial:
        design_set.save(partial)
    return design_set


def write_outputs(workspace: Workspace, design_set: DesignSet) -> None:
    """outputs.csv: the parameters and outputs of every finished run, for a spreadsheet."""
    found = records.read_records(workspace, design_set.name)
    done = {number: record.outputs for number, record in found.items() if record.done}
    designs = design_set.designs.take(list(done))
    columns = designs.parameters | {
        name: np.array([outputs.get(name, np.nan) for outputs in done.values()])
        for name in workspace.settings.outputs
    }
    path = set_folder(workspace, design_set.name) / "outputs.csv"
    with store.new_file(path) as partial:
        write_table(partial, map(store.design_id, done), columns)
