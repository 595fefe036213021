"""`init` in a case that exists: chooses settings that work, and writes them down."""

import math
import re
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from foamcgm.errors import FoamcgmError, shown
from foamcgm.foam import installation
from foamcgm.foam.boundary import can_be_shaped, patch_geometry, select_patches
from foamcgm.foam.control import Control
from foamcgm.foam.expansion import parse_dictionary
from foamcgm.foam.mesh import Mesh
from foamcgm.foam.results import Results
from foamcgm.foam.tables import NO_VALUE, read_table, table_files
from foamcgm.geometry.lattice import Box
from foamcgm.geometry.solid import is_a_body
from foamcgm.study import store
from foamcgm.study.case.reference import ensure_reference
from foamcgm.study.case.shapes import Shapes
from foamcgm.study.case.survey import ensure_survey
from foamcgm.study.case.trial import Trial
from foamcgm.study.options import InitOptions
from foamcgm.study.results.setup import Initialised
from foamcgm.study.runs.freezing import ready_to_solve
from foamcgm.study.runs.proving.proofs import Prover
from foamcgm.study.runs.proving.stream import Stream
from foamcgm.study.runs.snapshots import solved_fields
from foamcgm.study.settings.outputs import Output
from foamcgm.study.setup.check import check_shape
from foamcgm.study.setup.draft import Draft
from foamcgm.study.setup.offers import mirror_for, outputs_for, speed_for
from foamcgm.study.workspace import SETTINGS, Workspace

MARGIN = 0.7  # of the largest sound amplitude
THINNEST_BOX = 0.2  # of its longest side
MOST_OUTPUTS = 12
MAIN_COLUMNS = re.compile(r"total_[xyz]|C[dl]|CmPitch")
DIAGNOSTICS = re.compile(
    r"solverInfo|residuals|continuityError|timeInfo|sixDoF.*State|minMax", re.I
)


def init(workspace: Workspace, options: InitOptions) -> Initialised:
    path, patches = workspace.case / SETTINGS, options.patches
    if path.exists():
        given = workspace.settings.shape.patches if workspace.settings.shape else ()
        if patches and set(patches) != set(given):
            raise FoamcgmError(
                f"{shown(path)} exists, with other patches. Edit it, or delete it to start again."
            )
        return Initialised(
            workspace.case, path, False, notes=["The settings are left as they are."]
        )
    was_there = workspace.folder.exists()
    try:
        draft, patch_table = _compose(workspace, patches, options.script)
    except FoamcgmError:
        # Only the logs that the message names stay behind.
        if not was_there and workspace.folder.exists() and not any(workspace.folder.glob("log.*")):
            shutil.rmtree(workspace.folder)
        raise
    store.write_file(path, draft.render().encode())
    return Initialised(workspace.case, path, True, patch_table, draft.summary(), draft.notes())


def _compose(
    workspace: Workspace, patches: Sequence[str], script: str | None
) -> tuple[Draft, dict[str, str]]:
    def workspace_for(draft: Draft) -> Workspace:
        settings = parse_dictionary(draft.render(), workspace.case / SETTINGS)
        return Workspace(workspace.case, workspace.progress, settings)

    draft = Draft(given_script=script, transient=not workspace.control.steady)
    reference = ready_to_solve(workspace_for(draft))
    mesh, current = reference.mesh, reference.current
    assert current.preparation is not None
    draft = replace(
        draft,
        preparation=current.preparation,
        script=reference.workspace.script,
        walls=[p.name for p in mesh.patches if can_be_shaped(p) and p.size],
    )
    if patches:
        select_patches(mesh, patches)

    stream: Stream | None = None

    def look_at(cold: Trial) -> None:
        nonlocal draft, stream
        if patches:
            ensure_survey(reference, cold)
        results, own = Results(cold.case, mesh), Control.of(cold.case)
        outputs, stream = _find_outputs(results, own), Stream.of(results)
        draft = replace(
            draft,
            fields=solved_fields(results, reference),
            outputs=outputs,
            transient=not own.steady,
        )

    installation.require()
    prover = Prover(reference, current.files)
    prover.prove(look_at)
    shapes = Shapes(reference, patches) if patches else None
    offers = outputs_for(stream, shapes, current.files)
    unused = {name: replace(offer, is_taken=False) for name, offer in offers.items()}
    draft = replace(draft, offers=offers, speed=speed_for(stream, prover))
    # A transient case that was solved without them could no longer be imported.
    if draft.transient or not _can_work_out(workspace_for(draft)):
        draft = replace(draft, offers=unused)
    if shapes:
        draft = replace(draft, patches=list(patches), mirror=mirror_for(shapes, stream))
        draft = _place_box(draft, shapes)
        draft = _with_amplitude(draft, Shapes(ensure_reference(workspace_for(draft))))
    return draft, {patch.name: f"{patch.kind}, {patch.size} faces" for patch in mesh.patches}


def _can_work_out(workspace: Workspace) -> bool:
    """The built-in outputs."""
    reference = ensure_reference(workspace)
    try:
        Prover(reference, reference.current.files).outputs.prove()
    except FoamcgmError:
        return False
    return True


def _with_amplitude(draft: Draft, shapes: Shapes) -> Draft:
    check = check_shape(shapes)
    if check.largest_amplitude == 0:
        raise FoamcgmError(f"even the smallest morph spoils the mesh: {check.faults[0]}.")
    return replace(
        draft,
        amplitude=min(draft.amplitude, _rounded_down(MARGIN * check.largest_amplitude)),
        largest_amplitude=check.largest_amplitude,
        kept_in_place=check.kept_in_place,
    )


def _place_box(draft: Draft, shapes: Shapes) -> Draft:
    """A box around the patches, not much thinner than long, with more layers along its length."""
    tight, thin = Box.around(shapes.surface), shapes.restraints.slice
    across = tight.axis_along(thin.normal) if thin else None
    spanned = np.arange(3) != across
    longest = tight.size[spanned].max()
    size = np.where(spanned, np.maximum(tight.size, THINNEST_BOX * longest), tight.size)
    # Rounded outwards to three digits of each side, which keeps a mirror in the middle.
    step = 10.0 ** (np.floor(np.log10(size)) - 2)
    centre = np.round((tight.origin + tight.size / 2) / step) * step
    if draft.mirror:
        centre -= draft.mirror.height(centre) * draft.mirror.normal
    half = np.ceil(size / 2 / step + 0.5) * step
    counts = np.where(size > 0.5 * longest, 4, 3) + (2 if thin else 0) * (size == longest)
    lattice = tuple(int(count) for count in np.where(spanned, counts, 1))
    preserve = ["volume"] if is_a_body(shapes.surface) else []
    return replace(draft, box=Box(centre - half, 2 * half), lattice=lattice, preserve=preserve)


def _rounded_down(value: float) -> float:
    step = 10 ** (math.floor(math.log10(value)) - 1)
    return float(f"{math.floor(value / step) * step:.2g}")


def _find_outputs(results: Results, own: Control) -> dict[str, Output]:
    outputs = {}
    root = results.case / "postProcessing"
    functions = own.entries.section("functions")
    for function in store.names_in(root):
        entry = functions.section(function) if functions else None
        if DIAGNOSTICS.search(f"{function} {entry.text('type') if entry else ''}"):
            continue
        files = table_files(results.case, function)
        for file, paths in files.items():
            for column in _numeric_columns(paths, _across(results.mesh)):
                parts = [function, Path(file).stem] if len(files) > 1 else [function]
                name = re.sub(r"\W+", "_", "_".join([*parts, column.removeprefix("total_")]))
                outputs[name.strip("_")] = Output(
                    function, column, file if len(files) > 1 else None
                )
    main_first = sorted(outputs, key=lambda name: not MAIN_COLUMNS.fullmatch(outputs[name].column))
    return {name: outputs[name] for name in main_first[:MOST_OUTPUTS]}


def _across(mesh: Mesh) -> str:
    """The axes along which a 2-D or 1-D case is not solved."""
    flat = [patch for patch in mesh.patches if patch.kind == "empty" and patch.size]
    normals = np.abs(patch_geometry(mesh, flat, mesh.points)[1]) if flat else np.zeros((1, 3))
    return "".join(
        axis for axis, most in zip("xyz", normals.max(axis=0), strict=True) if most > 0.999
    )


def _numeric_columns(paths: list[Path], across: str) -> list[str]:
    try:
        table = read_table(paths)
    except FoamcgmError:  # function objects write other things too
        return []
    if len(set(table.times)) < len(table.times) or len(set(table.columns)) < len(table.columns):
        return []
    # A probe outside the mesh reads -1e300.
    numeric = [name for name in table.columns if np.all(np.abs(table.column(name)) < NO_VALUE)]
    # In a plane, a force has no part across it, and a moment has no other.
    nothing = (
        set("xyz") - set(across) if across and paths[0].stem.startswith("moment") else set(across)
    )
    numeric = [name for name in numeric if not (name[-2:-1] == "_" and name[-1] in nothing)]
    return list(filter(MAIN_COLUMNS.fullmatch, numeric)) or numeric
