"""Works out built-in outputs that a run was not solved with, from its last fields."""

import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from foamcgm.errors import FoamcgmError, listed
from foamcgm.foam import control
from foamcgm.foam.builtin.request import NEED_THE_FLUX
from foamcgm.foam.fields import read_field, write_field
from foamcgm.foam.layout import MESH
from foamcgm.foam.results import Results
from foamcgm.foam.snapshot import unflatten
from foamcgm.study.case.built_in import function_objects
from foamcgm.study.case.reference import Reference
from foamcgm.study.case.scratch import scratch_folder
from foamcgm.study.runs.output_tables import Tables
from foamcgm.study.settings.outputs import BuiltIn
from foamcgm.study.store.array_files import map_array

FLUX = "phi.boundary"  # in a snapshot
FUNCTIONS = "system/foamcgmFunctions"
SOLVE_AGAIN = "Solve it again with `foamcgm run --retry-failed`, or drop the output."


@dataclass(frozen=True)
class Stored:
    """What is left of a run."""

    case: Path  # with its mesh and dictionaries, and perhaps its results
    snapshot: Path
    time: float
    fields: Collection[str]  # in the snapshot


def save_flux(results: Results, time: str, snapshot: Path) -> None:
    """On the patches alone, which is all that an output needs of it."""
    if results.kind(time, "phi") == "surfaceScalarField":
        write_field(snapshot / FLUX, replace(results.field(time, "phi"), internal=np.zeros((1, 1))))


@contextmanager
def tables_of(
    reference: Reference, run: Stored, outputs: Mapping[str, BuiltIn]
) -> Iterator[Tables]:
    """The run's own, and those that it lacks for these outputs."""
    own = Tables(run.case)
    lacking = {name: output for name, output in outputs.items() if not own.has(output)}
    if not lacking:
        yield own
        return
    without = f"it was solved without the output {listed(lacking)}"
    if reference.workspace.settings.window:
        raise FoamcgmError(f"{without}, whose history the written times cannot give. {SOLVE_AGAIN}")
    with scratch_folder(reference.workspace) as scratch:
        fields = _lay_out(reference, run, scratch)
        if "phi" not in fields and any(o.request.kind in NEED_THE_FLUX for o in lacking.values()):
            raise FoamcgmError(f"{without}, and its flux is not stored. {SOLVE_AGAIN}")
        wanted = fields & {"U", "p", "p_rgh", "phi", *(o.request.field for o in lacking.values())}
        reading = f"type readFields; libs (fieldFunctionObjects); fields ({' '.join(wanted)});"
        functions = function_objects(reference, reference.current.files, lacking)
        control.write_dictionary(
            scratch / FUNCTIONS, f"functions {{ reading {{ {reading} }} {functions} }}"
        )
        tables = Tables(run.case, scratch)
        # Only the solver knows its models, and not every solver can post-process.
        for program in (f"{reference.current.solver} -postProcess", "postProcess"):
            command = f"{program} -dict {FUNCTIONS} -latestTime"
            reference.workspace.processes().run(command, scratch, scratch / "log")
            if all(map(tables.has, lacking.values())):
                yield tables
                return
    raise FoamcgmError(f"{without}, which its stored fields do not give. {SOLVE_AGAIN}")


def _lay_out(reference: Reference, run: Stored, scratch: Path) -> set[str]:
    """A case of the last time alone, and its fields. The snapshot's may be means, and so win."""
    mesh, results = reference.mesh, Results(run.case, reference.mesh)
    shutil.copytree(run.case / "system", scratch / "system")
    (scratch / "constant").symlink_to(run.case / "constant")
    control.override(scratch, {"writePrecision": 15, "timePrecision": 12})
    folder = scratch / f"{run.time:.12g}"
    folder.mkdir()
    for name in run.fields:
        layout = read_field(run.snapshot / f"{name}.layout", mesh)
        values = map_array(run.snapshot / f"{name}.npy")[-1]
        write_field(folder / name, unflatten(values, layout, mesh))
    if (run.snapshot / FLUX).is_file():
        shutil.copy(run.snapshot / FLUX, folder / "phi")
    if (run.snapshot / "meshDisplacement.npy").is_file():
        raise FoamcgmError(f"its {MESH} moves, and it lacks an output. {SOLVE_AGAIN}")
    for time in (time for time in results.times if float(time) == run.time):
        for name in results.names(time):
            is_field = results.kind(time, name).startswith("vol") or name == "phi"
            if is_field and not (folder / name).exists():
                write_field(folder / name, results.field(time, name))
    return {path.name for path in folder.iterdir()}
