"""The case as it is now, and as a run would get it. It runs nothing, and needs no NumPy."""

import json
from collections.abc import Iterable, Mapping
from functools import cached_property, lru_cache
from pathlib import Path

from foamcgm.errors import FoamcgmError
from foamcgm.foam.inputs.case_files import CaseFiles
from foamcgm.foam.inputs.editing import Slot, with_numbers
from foamcgm.foam.inputs.meaning import canonical
from foamcgm.foam.inputs.resolving import OUTSIDE, resolved
from foamcgm.foam.inputs.trees import files_under
from foamcgm.foam.layout import CONTROL, MESH, MESH_CORE, in_mesh
from foamcgm.foam.reading import VARIED
from foamcgm.study import store
from foamcgm.study.ledger import inputs, own_mesh
from foamcgm.study.ledger.inputs import SETTING, Reads
from foamcgm.study.ledger.layout import named_by, per_cell_fields, plain_layout, start_of
from foamcgm.study.manifests import read_manifest
from foamcgm.study.manifests.case import (
    FROZEN,
    PREPARATION_FILE,
    REFERENCE_FILE,
    Preparation,
    ReferenceManifest,
)
from foamcgm.study.store.blobs import FILES
from foamcgm.study.store.fingerprints import Fingerprint
from foamcgm.study.workspace import SETTINGS, Workspace

STEPS, VARIED_SLOTS = f"{SETTING}steps", f"{SETTING}parameters"
PER_CELL = "the initial fields"  # as a name among reads: those that have a value for each cell
DURATION = f"{SETTING}{CONTROL} endTime or writeInterval"
MESH_STEPS = f"{SETTING}steps/mesh"
RUN_SETTINGS = ("steps/warm", "morph/radius", "morph/release", "run/start")
SCRIPT_SETTINGS = ("steps/script", "steps/mesh", "steps/solve")


class CurrentCase:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.case = workspace, workspace.case
        self.reference_folder = workspace.folder / "reference"
        self.frozen_folder = workspace.folder / FROZEN

    @cached_property
    def reference(self) -> ReferenceManifest | None:
        path = self.reference_folder / REFERENCE_FILE
        return read_manifest(path, ReferenceManifest) if path.is_file() else None

    @cached_property
    def preparation(self) -> Preparation | None:
        return self.stored(PREPARATION_FILE, Preparation) if self.reference else None

    def stored[T](self, file: str, kind: type[T]) -> T | None:
        path = self.frozen_folder / file
        advice = "Delete that file; the next `foamcgm check` makes it again."
        return read_manifest(path, kind, advice) if path.is_file() else None

    @cached_property
    def start(self) -> str:
        """The time folder that a run starts from."""
        return self.preparation.start if self.preparation else start_of(self.case)[0]

    @cached_property
    def steps(self) -> list[str]:
        given = self.workspace.given_steps("solve")
        if given is not None:
            return given
        return self.preparation.steps if self.preparation else plain_steps(self.workspace)

    @cached_property
    def solver(self) -> str:
        return (self.preparation and self.preparation.solver) or self.workspace.control.application

    @cached_property
    def commands(self) -> list[str]:
        """All that a run may call."""
        return self.steps + (self.workspace.given_steps("warm") or [])

    @cached_property
    def layout(self) -> dict[str, Path]:
        """Each file of a run, and where it comes from. The mesh's points and faces are apart."""
        preparation, names = self.preparation, plain_layout(self.case)
        if preparation:
            names = {name: own for name, own in names.items() if name not in preparation.removed}
            names |= preparation.copies
        paths = {name: self.case / own for name, own in names.items()}
        paths |= {name: self.case / name for name in extra_files(self.workspace, self.commands)}
        paths = {name: path for name, path in paths.items() if path.is_file()}
        for name, blob in preparation.made.items() if preparation else ():
            paths[name] = self.frozen_folder / FILES / blob
        for name in self.reference.carried if self.reference else ():
            if in_mesh(name) or not preparation:
                paths[name] = self.reference_folder / name
        if self.own_mesh_is_touched and own_mesh.case_has_reference_mesh(self.workspace):
            paths = {name: path for name, path in paths.items() if not name.startswith(f"{MESH}/")}
            paths |= {name: self.case / name for name in files_under(self.case, MESH)}
        return {name: path for name, path in paths.items() if not MESH_CORE.fullmatch(name)}

    @cached_property
    def own_mesh_is_touched(self) -> bool:
        """Whether the case has a mesh that was not there, or not so, when it was last looked at."""
        stamps = own_mesh.stamps(self.case)
        return bool(self.preparation and stamps and stamps != self.preparation.stamps)

    @cached_property
    def unresolved(self) -> CaseFiles:
        return CaseFiles(self.case, self.layout)

    @cached_property
    def files(self) -> CaseFiles:
        return resolved(self.unresolved)

    @cached_property
    def twins(self) -> dict[str, list[str]]:
        """For a file that a run has under several names, all of them; also by its own name."""
        by_path: dict[Path, list[str]] = {}
        for name, path in self.files.paths.items():
            by_path.setdefault(path, []).append(name)
        twins = {}
        for path, names in by_path.items():
            for name in {*names, self.files.name_of(path) or names[0]}:
                if names != [name]:
                    twins[name] = names
        return twins

    def solve_inputs(
        self, reads: Reads, varied: Iterable[Slot], files: CaseFiles | None = None
    ) -> Fingerprint:
        """Of runs that read this, whatever their values in the varied slots."""
        varied = sorted(varied, key=str)
        masks = dict.fromkeys(varied, VARIED)
        view = with_values(files or self.files, masks, self.start, self.twins)
        view, duration = _without_duration(view)
        found = inputs.fingerprint(
            inputs.with_files(view, Reads(frozenset(reads.outside()))), reads
        )
        for name, path in self.files.paths.items():
            if name.startswith(OUTSIDE) and name in found:
                found[f"{name}{inputs.FROM}{self.files.relative(path)}"] = found[name]
        own = with_values(self.unresolved, masks, self.start, self.twins)
        found |= inputs.origins(own, reads.names)
        settings = self.workspace.settings_inputs(*RUN_SETTINGS)
        found |= {SETTING + key: text for key, text in settings.items()}
        return found | {
            DURATION: duration,
            STEPS: json.dumps(self.steps),
            VARIED_SLOTS: json.dumps(varied),
        }

    def solve_changes(self, then: Fingerprint) -> list[str]:
        varied = [Slot(*slot) for slot in json.loads(then[VARIED_SLOTS])]
        try:
            return inputs.differences(then, self.solve_inputs(Reads.of(then), varied))
        except FoamcgmError:  # the number is no longer there
            return sorted({slot.file for slot in varied})

    def script_inputs(self, reads: Reads) -> Fingerprint:
        """Of the case's own files, under their own names."""
        folders = [name for name in reads.names if name.endswith("/")]
        listed = {file: self.case / file for top in folders for file in files_under(self.case, top)}
        files = inputs.with_files(CaseFiles(self.case, listed), reads)
        settings = self.workspace.settings_inputs(*SCRIPT_SETTINGS)
        return (
            inputs.fingerprint(files, Reads(reads.names - {PER_CELL}))
            | ({PER_CELL: " ".join(per_cell_fields(self.case))} if PER_CELL in reads.names else {})
            | inputs.origins(files, reads.names)
            | {SETTING + key: text for key, text in settings.items()}
            | {f"{SETTING}the script": self.workspace.script or ""}
            | {f"{SETTING}the solver": self.workspace.control.application}
            | {f"{SETTING}the first time": start_of(self.case)[0]}
        )

    def state_of(self, preparation: Preparation) -> str:
        """A digest of all that preparing the case again would start from."""
        now = self.script_inputs(Reads.of(preparation.inputs))
        return store.digest(repr((now, own_mesh.stamps(self.case))))

    def script_changes(self, then: Fingerprint, only: Iterable[str] | None = None) -> list[str]:
        now = self.script_inputs(Reads.of(then))
        if only is not None:
            keys = set(only)
            then, now = (
                {key: text for key, text in both.items() if key.partition(inputs.FROM)[0] in keys}
                for both in (then, now)
            )
        return inputs.differences(then, now)


@lru_cache(maxsize=8)
def current_case(workspace: Workspace) -> CurrentCase:
    """One command sees one case, whatever is edited meanwhile."""
    return CurrentCase(workspace)


def _without_duration(files: CaseFiles) -> tuple[CaseFiles, str]:
    """These entries stand apart, as they mean nothing to a run that has converged."""
    keys, entries = ("endTime", "writeControl", "writeInterval"), files.survey(CONTROL)[0]
    duration = " ".join(canonical(entries.text(key)) if entries else "" for key in keys)
    blanked = files.text(CONTROL) + "\n" + "".join(f"{key} 0;" for key in keys)
    return files.with_texts({CONTROL: blanked}), duration


def plain_steps(workspace: Workspace) -> list[str]:
    """Of a case that has no script."""
    if not workspace.control.application:
        raise FoamcgmError(
            "system/controlDict names no application. Add one, or say what solves the case "
            f'in {SETTINGS}: steps {{ solve ("simpleFoam"); }}'
        )
    sets_fields = (workspace.case / "system/setFieldsDict").is_file() and not workspace.script
    return [*(["setFields"] if sets_fields else []), workspace.control.application]


def extra_files(workspace: Workspace, commands: list[str]) -> list[str]:
    """What a run needs besides system, constant and the initial fields."""
    tops = workspace.given_steps("copy") or []
    copied = [file for top in tops for file in files_under(workspace.case, top)]
    return copied + named_by(workspace.case, commands)


def with_values(
    files: CaseFiles, numbers: Mapping[Slot, str], start: str, twins: Mapping[str, list[str]]
) -> CaseFiles:
    """Slots name the initial fields as in 0, wherever they are."""
    return with_numbers(
        files,
        {
            slot._replace(file=name): digits
            for slot, digits in numbers.items()
            for name in names_of(slot, start, twins)
        },
    )


def names_of(slot: Slot, start: str, twins: Mapping[str, list[str]]) -> list[str]:
    file = start + slot.file[1:] if slot.file.startswith("0/") else slot.file
    return sorted(twins.get(file, [file]), key=lambda name: name != file)
