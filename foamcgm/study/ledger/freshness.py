"""What each kind of result consumed, and so whether it still matches the case.

Needs no NumPy, which keeps `status` quick.
"""

import re
from functools import cached_property
from pathlib import Path

from foamcgm.foam.layout import MESH, has_mesh, initial_folder
from foamcgm.study.ledger.own_mesh import case_has_reference_mesh
from foamcgm.study.manifests import read_manifest
from foamcgm.study.manifests.case import REFERENCE_FILE, ReferenceManifest
from foamcgm.study.manifests.models import ModelManifest, SurrogateManifest
from foamcgm.study.manifests.runs import RunInputs
from foamcgm.study.manifests.sets import SET_FILE, SetManifest
from foamcgm.study.store.fingerprints import Fingerprint, changed
from foamcgm.study.store.trees import files_under
from foamcgm.study.workspace import SETTINGS, Workspace

MESH_FILE = re.compile(r"/(points|faces|owner|neighbour|boundary|\w+Zones)(\.gz)?$")
# Meshing fills these and Allclean empties them, so runs take them from the reference.
GEOMETRY = re.compile(r"/(polyMesh|faMesh|triSurface|geometry|extendedFeatureEdgeMesh)[^/]*/")
MESHING_DICTIONARY = re.compile(r"Mesh\w*Dict|meshQuality|topoSet|createPatch|Baffles|Feature")


class Freshness:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.reference_folder = workspace.folder / "reference"

    @cached_property
    def reference(self) -> ReferenceManifest | None:
        path = self.reference_folder / REFERENCE_FILE
        return read_manifest(path, ReferenceManifest) if path.is_file() else None

    def mesh_stamps(self) -> dict[str, list[int]]:
        """Sizes and times of the case's own mesh files. While they hold, nothing is read."""
        files = filter(MESH_FILE.search, files_under(self.workspace.case, MESH))
        stats = {file: (self.workspace.case / file).stat() for file in files}
        return {file: [stat.st_size, stat.st_mtime_ns] for file, stat in stats.items()}

    def meshing_inputs(self, files: list[str]) -> Fingerprint:
        return self.workspace.settings_inputs("steps/mesh") | self.workspace.file_inputs(files)

    def reference_changes(self) -> list[str]:
        if self.reference is None:
            return []
        if not self.reference.copied:
            return changed(self.reference.inputs, self.meshing_inputs(self.reference.files))
        if not has_mesh(self.workspace.case) or self.mesh_stamps() == self.reference.stamps:
            return []

        return [] if case_has_reference_mesh(self.workspace) else [MESH]

    @cached_property
    def case_files(self) -> dict[str, Path]:
        """Each file of a run, and where it is copied from."""
        case, carried = self.workspace.case, self.reference.carried if self.reference else []
        files = {
            file: case / file
            for top in ("system", "constant")
            for file in files_under(case, top)
            if file != SETTINGS and not GEOMETRY.search(file)
        }
        if initial := initial_folder(case):
            for file in files_under(initial, "."):
                if not file.startswith(("polyMesh/", "uniform/time")):
                    files[f"{self.start_name}/{file}"] = initial / file
        steps = " ".join(self.workspace.settings_inputs("steps/solve", "steps/warm").values())
        copied = " ".join(self.workspace.settings_inputs("steps/copy").values())
        for name in re.findall(r"\./([\w.+-]+)", steps) + re.findall(r'[^\s"()]+', copied):
            files |= {file: case / file for file in files_under(case, name)}
        return files | {file: self.reference_folder / file for file in carried}

    @cached_property
    def start_name(self) -> str:
        """The time folder that a run starts from."""
        initial = initial_folder(self.workspace.case)
        return "0" if initial is None or initial.name.startswith("0.or") else initial.name

    @cached_property
    def solve_inputs(self) -> Fingerprint:
        own = (
            source.relative_to(self.workspace.case).as_posix()
            for file, source in self.case_files.items()
            if not source.is_relative_to(self.reference_folder)
            and not MESHING_DICTIONARY.search(file)
        )
        settings = ("steps/solve", "steps/warm", "morph/radius", "run/start")
        return self.workspace.settings_inputs(*settings) | self.workspace.file_inputs(own)

    @cached_property
    def collect_inputs(self) -> Fingerprint:
        keys = ("fields", "outputs", "run/residual", "morph/maxNonOrtho", "morph/maxSkewness")
        inputs = self.workspace.settings_inputs(*keys, "window/start", "window/end", "window/every")
        if any(key.lower() == "window" for key in self.workspace.dictionary):
            inputs["window"] = "present"  # an empty one has no keys to compare
        return {key: text for key, text in inputs.items() if not key.endswith("/unit")}

    def set_inputs(self) -> Fingerprint:
        return self.workspace.settings_inputs("shape", "parameters")

    def set_changes(self, inputs: Fingerprint) -> list[str]:
        """The case as it is has no inputs: it follows the settings."""
        return changed(inputs, self.set_inputs()) if inputs else []

    def run_changes(self, record: RunInputs) -> list[str]:
        solving = changed(record.solve_inputs, self.solve_inputs)
        return solving + changed(record.collect_inputs, self.collect_inputs)

    def model_changes(self, model: ModelManifest) -> list[str]:
        """A model repeats the inputs of what it learnt from."""
        changes = set(self.set_changes(model.inputs))
        if isinstance(model, SurrogateManifest):
            changes.update(key for record in model.records for key in self.run_changes(record))
        else:  # a generator knows of shapes only
            changes = {key for key in changes if not key.lower().startswith("parameters")}
        for name, identity in model.sets.items():
            path = self.workspace.folder / "designs" / name / SET_FILE
            if path.is_file() and read_manifest(path, SetManifest).identity != identity:
                changes.add(f"set {name}")
        return sorted(changes)
