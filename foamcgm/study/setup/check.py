"""`check`: tries the largest morphs on the mesh, and proves that runs solve the case."""

from contextlib import suppress

import numpy as np

from foamcgm.errors import FoamcgmError, listed, shown
from foamcgm.foam import installation
from foamcgm.foam.results import Results
from foamcgm.numerics.arrays import Array
from foamcgm.numerics.search import largest_passing
from foamcgm.study.case import parameters
from foamcgm.study.case.bodies import written_residuals
from foamcgm.study.case.measures import Measures
from foamcgm.study.case.reference import ensure_reference
from foamcgm.study.case.shapes import Shapes
from foamcgm.study.case.survey import ensure_survey
from foamcgm.study.case.trial import Trial
from foamcgm.study.designs.sources import FfdSource
from foamcgm.study.results.setup import Checked, ShapeCheck
from foamcgm.study.runs.freezing import ready_to_solve
from foamcgm.study.runs.output_tables import Tables
from foamcgm.study.runs.outputs import read_outputs
from foamcgm.study.runs.proving.proofs import Prover
from foamcgm.study.views.shape_pictures import write_check
from foamcgm.study.workspace import Workspace

EXTREMES = 12
WORST = 4  # more, which come nearest to crossing a wall
RELEASE = "If what is kept in place means nothing to the flow, name it in morph { release (...); }."


def check(workspace: Workspace) -> Checked:
    reference, settings = ensure_reference(workspace), workspace.settings
    values = parameters.own_values(workspace)
    values |= Measures(reference).at(reference.mesh.points, values)
    shape, problems, notes, proved = None, [], [], []
    if settings.shape:
        with suppress(FoamcgmError):  # the proofs below report it
            ensure_survey(reference)
        shapes = Shapes(reference)
        source = FfdSource(shapes)
        picture = write_check(shapes, extreme_shapes(source))
        notes.append(
            f"See the box and the extreme shapes in {shown(picture)}, and as VTK beside it."
        )
        shape = check_shape(shapes, source)
    if shape and shape.faults:
        problems.append(
            f"{len(shape.faults)} of {shape.tried} extreme shapes spoil the mesh: "
            f"{shape.faults[0]}. Set the amplitude to {shape.largest_amplitude:.2g} or less."
            + (f" {RELEASE}" if shape.kept_in_place else "")
        )
    if installation.find() is None:
        notes.append("There is no OpenFOAM here, so the solver was not tried.")
    else:
        try:
            proved = _prove(workspace, notes)
        except FoamcgmError as error:
            problems.append(str(error))
    return Checked(reference.mesh.cells.count, shape, values, problems, notes, proved)


def _prove(workspace: Workspace, notes: list[str]) -> list[str]:
    """Returns what was shown, and adds to the notes. A failed proof raises."""
    reference = ready_to_solve(workspace, again=True)
    current, settings = reference.current, workspace.settings
    preparation = current.preparation
    assert preparation is not None
    notes += preparation.notes

    def look_at(cold: Trial) -> None:
        """Function objects may start late, so what a trial lacks is a note and not a problem."""
        results = Results(cold.case, reference.mesh)
        written = results.names(results.times[-1])
        if missing := [name for name in settings.fields if name not in written]:
            notes.append(f"After the first steps there is no field {listed(missing)}.")
        try:
            own = {n: o for n, o in settings.outputs.items() if n not in settings.built_in}
            read_outputs(Tables(cold.case), own)
        except FoamcgmError as error:
            notes.append(f"After the first steps, {error}")

    proof = Prover(reference, current.files).prove(look_at)
    found = [f"Each run does: {'; '.join(current.steps)}"]
    if not settings.proves:
        notes.append("The settings say `prove no`, so the solver was not tried.")
        return []
    if preparation.compared and workspace.script:
        found.append(f"Its first steps equal those of {workspace.script}.")
    found += [f"{name} changes {listed(entries)}." for name, entries in proof.effects.items()]
    if settings.warm:
        found.append("A warm start has a cold start's boundary conditions and tables.")
    return found


def extreme_shapes(source: FfdSource) -> Array:
    """Coefficients of shapes whose control points all move as far as they may, in opposed pairs."""
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (EXTREMES // 2, len(source.names)))
    return source.designs(np.vstack([signs, -signs]), {}, bounded=True).coefficients


def check_shape(shapes: Shapes, source: FfdSource | None = None) -> ShapeCheck:
    source, progress = source or FfdSource(shapes), shapes.reference.workspace.progress
    extremes = extreme_shapes(source)
    basis = shapes.ffd.space.basis
    morph = shapes.morph(basis)
    gate, amplitude = shapes.gate(basis, morph.moved), shapes.settings.amplitude
    qualities, scale = [], 1 / amplitude
    for done, shape in enumerate(extremes, 1):

        def is_sound(factor: float, shape: Array = shape) -> bool:
            return gate.judge(morph.apply(shapes.mesh.points, factor * shape)).fault is None

        qualities.append(gate.judge(morph.apply(shapes.mesh.points, shape)))
        scale = largest_passing(is_sound, min(scale, 1) if qualities[-1].fault else scale)
        progress("Trying extreme shapes", done, len(extremes), "")
    faults = [quality.fault for quality in qualities if quality.fault]
    crossings = shapes.crossings(basis)
    worst = crossings.worst_variables(basis.functions, shapes.ffd.space.directions, WORST)
    for move in basis.functions @ source.designs(worst, {}, bounded=True).coefficients:

        def is_real(factor: float, move: Array = move) -> bool:
            return crossings.fault(factor * move) is None

        faults += filter(None, [crossings.fault(move)])
        scale = largest_passing(is_real, min(scale, 1) if faults else scale)
    return ShapeCheck(
        patches=shapes.names,
        surface_points=len(basis.moving),
        mesh_points=len(morph.moved),
        variables=len(source.names),
        freedom=source.projector.freedom,
        residuals=written_residuals(shapes, basis, extremes, source.projector.constraints),
        amplitude=amplitude,
        largest_amplitude=amplitude * scale,
        non_orthogonality=(
            gate.reference.non_orthogonality,
            max(q.non_orthogonality for q in qualities),
        ),
        skewness=(gate.reference.skewness, max(q.skewness for q in qualities)),
        tried=len(extremes) + len(worst),
        faults=faults,
        kept_in_place=shapes.kept_in_place(basis),
    )
