"""In what a case that was solved elsewhere differs from the study's own."""

import filecmp
import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from foamcgm.errors import FoamcgmError
from foamcgm.foam.files import open_data
from foamcgm.foam.inputs.case_files import CaseFiles
from foamcgm.foam.inputs.meaning import meaning, statements
from foamcgm.foam.inputs.resolving import resolved
from foamcgm.foam.layout import CONTROL, MESH, existing, in_mesh
from foamcgm.foam.mesh import points_in
from foamcgm.foam.results import Results
from foamcgm.study.case import parameters
from foamcgm.study.case.frozen import Frozen
from foamcgm.study.case.meshing import has_entries
from foamcgm.study.case.reference import Reference
from foamcgm.study.case.scratch import scratch_folder
from foamcgm.study.case.survey import placed_fields
from foamcgm.study.case.trial import Trial, trial
from foamcgm.study.designs.sets import Designs, DesignSet
from foamcgm.study.ledger.inputs import Reads
from foamcgm.study.ledger.layout import plain_layout
from foamcgm.study.manifests.runs import RunMarker
from foamcgm.study.runs import conditions
from foamcgm.study.runs.cases import CaseWriter, write_carried
from foamcgm.study.runs.snapshots import is_as_given
from foamcgm.study.settings.outputs import Output

# How often results are written, and where a run is taken up, does not change them.
STEERING = re.compile(
    r"(write\w+|start(From|Time)|stopAt|time(Format|Precision)|DebugSwitches.*|OptimisationSwitches.*)"
    r"|functions(/[^/]+/(write\w+|execute\w+|log))?"
)


class OtherCases:
    def __init__(self, reference: Reference, frozen: Frozen) -> None:
        self.reference, self.frozen, self.workspace = reference, frozen, reference.workspace
        self.start, self.settings = frozen.manifest.start, reference.workspace.settings
        self.writer = CaseWriter(reference, DesignSet.unsaved(Designs(1), []), frozen)
        read = Reads.of(frozen.manifest.proof.inputs).names
        self.names = {name for name in read if not re.search(r"^[/$]|/$|decomposeParDict", name)}

    def files_of(self, case: Path) -> CaseFiles:
        preparation, names = self.reference.current.preparation, plain_layout(case)
        names |= {name: name for name in self.names if not name.startswith(f"{self.start}/")}
        for name, own in preparation.copies.items() if preparation else ():
            if (case / own).is_file():
                names[name] = own
        paths = {}
        for name, own in names.items():
            if path := existing(case / own):
                paths[name.removesuffix(".gz") + (".gz" if path.suffix == ".gz" else "")] = path
        return resolved(CaseFiles(case, paths))

    def edits(self, case: Path, values: Mapping[str, float]) -> list[str]:
        """Of a case that was prepared here and solved by someone else."""
        manifest = self.frozen.manifest
        if manifest.proof.settings:
            return self.differences(case, values, thorough=False)
        # With no trial, nothing tells an edit from what the steps or a warm start did.
        if manifest.steps != [manifest.solver]:
            return []
        found = self.differences(case, values)
        return [line for line in found if not line.startswith(f"{self.start}/")]

    def values_in(self, case: Path) -> dict[str, float]:
        return parameters.values_in(self.files_of(case), self.settings.parameters, self.start, {})

    def differences(
        self, case: Path, values: Mapping[str, float], thorough: bool = True
    ) -> list[str]:
        """Unless `thorough`, a case whose files are the study's own passes without a trial."""
        ours, theirs = self.writer.files_at(values), self.files_of(case)
        differing = {
            name: found
            for name in sorted(self.names)
            if (found := self._in_file(ours, theirs, name))
        }
        for name in self._as_carried(case, ours, differing):
            del differing[name]
        if not ((differing or thorough) and self.frozen.manifest.proof.settings):
            return [line for lines in differing.values() for line in lines]
        # Steps and warm starts rewrite files, so those are set beside what a trial leaves.
        files = self.reference.with_mesh(ours)
        with trial(self.workspace, files, self.frozen.manifest.steps) as tried:
            left = self.files_of(tried.case)
            found = [
                line
                for name, lines in differing.items()
                if self._in_file(left, theirs, name)
                for line in lines
                if not self._is_solvers(line, tried, is_set=bool(self._in_file(ours, left, name)))
            ]
            results = Results(case, self.reference.mesh)
            if results.times and float(results.times[-1]) > float(self.start):
                with suppress(FoamcgmError):  # collecting says what is wrong with its fields
                    found += conditions.differing_boundaries(
                        self.reference, tried.case, tried.result, results
                    )
        return found

    def _as_carried(self, case: Path, ours: CaseFiles, names: Collection[str]) -> list[str]:
        """Those of the files that are just as a run on that case's points would have them."""
        if not set(names) & set(placed_fields(self.reference)):
            return []
        points = points_in(open_data(case / MESH / "points"))
        with scratch_folder(self.workspace) as folder:
            carried = self.writer.carried(ours, points)
            for name in carried:
                (folder / name).parent.mkdir(exist_ok=True)
            write_carried(carried, folder)
            same = filecmp.cmpfiles(folder, case, list(carried), shallow=False)[0]
        flux = f"{self.start}/phi"
        gone = [flux] if same and not existing(case / flux) else []
        return [name for name in same + gone if name in names]

    def _is_solvers(self, line: str, tried: Trial, is_set: bool) -> bool:
        """Whether the solver's own results tell better than this difference in an initial field.

        A field that a step `is_set` by has other values on another shape.
        """
        name, _, key = line.partition(" ")
        if not (
            name.startswith(f"{self.start}/")
            and tried.result
            and existing(tried.result / Path(name).name)
        ):
            return False
        starts_anywhere = self.workspace.control.steady or self.settings.warm
        if is_set or key not in ("", "internalField"):
            return True
        return starts_anywhere and not self._is_input(tried, name)

    def _is_input(self, tried: Trial, name: str) -> bool:
        results = Results(tried.case, self.reference.mesh)
        field = Path(name).name
        return results.kind(results.times[-1], field).startswith("vol") and is_as_given(
            results.field(results.times[-1], field), results, self.start, field
        )

    def _in_file(self, ours: CaseFiles, theirs: CaseFiles, name: str) -> list[str]:
        own, other = ours.stored_as(name), theirs.stored_as(name)
        if own is None and other is None:
            return []
        if own is None or other is None:
            path = ours.paths.get(own or "") or theirs.paths.get(other or "")
            is_empty = (
                name.endswith("Zones") and path and not has_entries(path)
            )  # meshers leave those
            is_input = name.startswith(("system/", "constant/", f"{self.start}/"))
            return [name] if is_input and not is_empty else []
        if meaning(ours, own) == meaning(theirs, other) or name == f"{MESH}/boundary":
            return []
        (first, reading), (second, other_reading) = ours.survey(own), theirs.survey(other)
        if first is None or second is None:
            is_comparable = not in_mesh(name) or ours.is_text(own) == theirs.is_text(other)
            return [name] if is_comparable else []
        old, new = statements(first, name), statements(second, name)
        keys = [key for key in old | new if not conditions.is_close(old.get(key), new.get(key))]
        if name == CONTROL:
            return [f"{name} {key}" for key in keys if self._matters(key)]
        is_directed = reading.directives != other_reading.directives or reading.undecided
        return [f"{name} {key}" for key in keys] or ([name] if is_directed else [])

    def _matters(self, key: str) -> bool:
        """Of controlDict."""
        used = {
            output.function for output in self.settings.outputs.values() if type(output) is Output
        }
        if STEERING.fullmatch(key) or (key == "endTime" and self.workspace.control.steady):
            return False
        return not key.startswith("functions/") or key.split("/")[1] in used


def as_another(marker: RunMarker, differences: Iterable[str]) -> RunMarker:
    """Of a run that is stale in the files that these name."""
    files = {line.partition(" ")[0]: "another" for line in differences}
    return replace(marker, solve_inputs=marker.solve_inputs | files)
