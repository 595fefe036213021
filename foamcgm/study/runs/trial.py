"""Runs the solver for one step, which shows what it writes and whether it starts."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from foamcgm.errors import FoamcgmError, RunFailure, shown
from foamcgm.foam import control, scripts
from foamcgm.foam.results import Results
from foamcgm.study.case.reference import Reference
from foamcgm.study.designs.sets import Designs, DesignSet
from foamcgm.study.runs.cases import CaseWriter
from foamcgm.study.runs.steps import run_steps
from foamcgm.study.workspace import SETTINGS


@contextmanager
def trial_step(reference: Reference) -> Iterator[Results]:
    workspace = reference.workspace
    application, steps = workspace.control.application, list(workspace.steps("solve"))
    programs = list(map(scripts.program_of, steps))
    if application in programs:
        steps = steps[: programs.index(application) + 1]
    workspace.progress("Trying the solver", 0, 1, "")
    with tempfile.TemporaryDirectory(prefix=".trial", dir=workspace.folder) as temporary:
        case = Path(temporary)
        writer = CaseWriter(reference, DesignSet.unsaved(Designs(1), []))
        writer.write(case, 0, reference.mesh.points)
        control.override(
            case, {"stopAt": "nextWrite", "writeControl": "timeStep", "writeInterval": 1}
        )
        try:
            run_steps(workspace.processes(), steps, case, workspace.settings.time_limit)
        except RunFailure as failure:
            kept = shutil.copy(str(failure.log), workspace.folder)
            raise FoamcgmError(
                f"the case does not run: {failure.reason}\nSee {shown(Path(kept))}. The steps "
                f"were {', '.join(steps)}; steps {{ solve (...); }} in {SETTINGS} sets others."
            ) from None
        results = Results(case, reference.mesh)
        if len(results.times) < 2:
            raise FoamcgmError(f"{steps[-1]} wrote no time folder, so there is nothing to collect.")
        results.moved_points(results.times[-1])  # refuses a mesh that changes its topology
        workspace.progress("Trying the solver", 1, 1, "")
        yield results
