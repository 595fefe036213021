"""The control: the unmorphed shape, solved as the designs are, a warm start included."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from multiprocessing.pool import ThreadPool

import numpy as np

from foamcgm.study import store
from foamcgm.study.case.reference import Reference
from foamcgm.study.designs.sets import Designs, DesignSet, save_set, set_folder
from foamcgm.study.manifests.sets import Request, Tolerances
from foamcgm.study.options import NO_SHAPE, RunOptions, SolverOptions
from foamcgm.study.results import Run
from foamcgm.study.runners.run import run
from foamcgm.study.runs.continuing import read_tolerances, write_tolerances
from foamcgm.study.workspace import Workspace


def control_set(reference: Reference, values: Mapping[str, float]) -> str:
    """The name of its set, which is made if need be."""
    workspace = reference.workspace
    designs = Designs(1, {key: np.array([value]) for key, value in values.items()})
    key = store.digest(repr((dict(values), reference.freshness.set_inputs())))
    name = _earlier(reference, values) or f"control-{key[:4]}"
    if not set_folder(workspace, name).is_dir() or name == f"control-{key[:4]}":
        save_set(workspace, name, Request(origin=NO_SHAPE, given=key), lambda: designs, [])
    return name


def _earlier(reference: Reference, values: Mapping[str, float]) -> str | None:
    """One that was solved under other ranges or another lattice is as good."""
    workspace = reference.workspace
    for name in store.folders_in(workspace.folder / "designs"):
        if re.fullmatch(r"control-[0-9a-f]{4}", name):
            found = DesignSet.load(workspace, name)
            is_alike = found.designs.basis is None and found.designs.values(0) == values
            if is_alike and not reference.freshness.set_changes(found.inputs):
                return name
    return None


def tighten(
    workspace: Workspace, name: str, tolerances: Mapping[str, float], extensions: int = 0
) -> None:
    """The set's runs will go on until their outputs are as sure as this."""
    known = read_tolerances(workspace, name).outputs
    tighter = {key: min(value, known.get(key, value)) for key, value in tolerances.items()}
    write_tolerances(workspace, name, Tolerances(outputs=known | tighter, extensions=extensions))


def solve_together(
    workspace: Workspace,
    designs: Sequence[str],
    options: SolverOptions,
    tolerances: Mapping[str, float],
) -> list[Run]:
    """The runs of designs SET/ID that lie in different sets.

    They end equally long, or a slow swing that they share would pass for a difference.
    """

    def solve(design: str, extensions: int) -> Run:
        name, id_ = design.split("/")
        known = read_tolerances(workspace, name)
        tighten(workspace, name, tolerances, extensions)
        asked = RunOptions(name, only=[id_], runner=options.runner, redo_stale=True, use_stale=True)
        try:
            return run(workspace, asked).runs[0]
        finally:  # the set's other runs need not be as sure
            write_tolerances(workspace, name, replace(known, extensions=0))

    def solve_all(extensions: int) -> list[Run]:
        each = partial(solve, extensions=extensions)
        if options.jobs == 1 and options.runner == "local":
            return list(map(each, designs))
        # Unlike an executor's, this pool's threads do not keep an interrupted command alive.
        with ThreadPool(len(designs)) as pool:
            return pool.map(each, designs)

    runs, extensions = solve_all(0), 0
    while (longest := max(one.extensions for one in runs)) > extensions:
        runs, extensions = solve_all(longest), longest
    return runs
