"""Finds what the case ties to places in the mesh: zones, sets, selections and initial fields."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
from safetensors.numpy import save

from foamcgm.errors import FoamcgmError
from foamcgm.foam import installation
from foamcgm.foam.carrying import varies
from foamcgm.foam.fields import Field, field_among
from foamcgm.foam.inputs.case_files import CaseFiles
from foamcgm.foam.inputs.trees import files_under
from foamcgm.foam.landmarks import (
    FIELD,
    SELECTION,
    SET,
    ZONE,
    Landmark,
    around,
    beside,
    plateaus,
    set_in,
    zones_in,
)
from foamcgm.foam.layout import MESH
from foamcgm.foam.mesh import Mesh
from foamcgm.foam.steps.commands import words_of
from foamcgm.numerics.arrays import Index
from foamcgm.study import store
from foamcgm.study.case.other_mesh import OtherMesh, field_names
from foamcgm.study.case.parameters import numbers_of
from foamcgm.study.case.reads import reads_of
from foamcgm.study.case.reference import Reference
from foamcgm.study.case.rotation import rotating_walls
from foamcgm.study.case.scratch import scratch_folder
from foamcgm.study.case.selections import selected_cells, selections_in
from foamcgm.study.case.trial import Trial, can_try, trial
from foamcgm.study.ledger.current import with_values
from foamcgm.study.ledger.inputs import Reads, differences
from foamcgm.study.manifests import write_manifest
from foamcgm.study.manifests.case import SURVEY_FILE, Survey
from foamcgm.study.store.array_files import load_arrays
from foamcgm.study.store.blobs import FILES
from foamcgm.study.store.fingerprints import Fingerprint

SETS = f"{MESH}/sets/"
Levels = dict[tuple[str, str], Index]  # for a landmark's kind and name, a number in each cell


def landmarks_of(reference: Reference) -> list[Landmark]:
    """As they were last surveyed."""
    found = [zone.landmark(ZONE, reference.mesh) for zone in zones_in(reference.folder / MESH)]
    survey = _stored(reference)
    if survey and survey.landmarks and isinstance(reference, OtherMesh):
        found += _on_other_mesh(reference, Reads.of(survey.inputs))
    elif survey:
        arrays = load_arrays(reference.current.frozen_folder / FILES / Path(survey.arrays).name)
        found += [
            Landmark(kind, name, arrays[f"faces{number}"], arrays[f"cells{number}"])
            for number, (kind, name) in enumerate(survey.landmarks)
        ]
    return [landmark for landmark in found if len(landmark.faces)]


def _on_other_mesh(other: OtherMesh, reads: Reads) -> list[Landmark]:
    workspace, own = other.workspace, other.current.files
    with scratch_folder(workspace) as case, ExitStack() as stack:
        own.write(case)
        other.adapt(own, case)
        files = CaseFiles(case, {n: case / n for n in files_under(case, ".") if "locks/" not in n})
        tried = None
        if can_try(workspace):
            tried = stack.enter_context(trial(workspace, files, other.current.steps))
        states = [_levels(other, files, reads, tried)]
        made = _made_by_steps(other, tried) if tried else []
        made += rotating_walls(other, _as_found(files, tried))
        return _by_position(other.mesh, states) + _sets(other.mesh, files, reads) + made


def placed_fields(reference: Reference) -> list[str]:
    """The files of the fields that keep their place in space."""
    survey, settings = _stored(reference), reference.workspace.settings
    return (
        [name for name in survey.fields if not settings.releases(Path(name).name)] if survey else []
    )


def filling_steps(reference: Reference) -> dict[str, int]:
    survey = _stored(reference)
    return survey.filling if survey else {}


def surfaces_of_fields(reference: Reference) -> list[str]:
    """The names of the initial fields that have an interface."""
    survey = _stored(reference)
    return [name for kind, name in survey.landmarks if kind == FIELD] if survey else []


def _stored(reference: Reference) -> Survey | None:
    return reference.current.stored(SURVEY_FILE, Survey)


def ensure_survey(reference: Reference, cold: Trial | None = None, solving: bool = True) -> None:
    """`cold` is a trial of the case as it is, if one is at hand.

    Unless `solving`, only the steps before the solver are tried, which show all but the sets.
    """
    workspace, current = reference.workspace, reference.current
    with store.lock(workspace.folder, "survey"):
        known, solving = _stored(reference), solving and can_try(workspace)
        if known and (known.whole or not solving) and _holds(known, reference):
            return
        files, steps = current.files, current.steps
        if cold and cold.has_solved:
            return _survey(reference, cold, steps, whole=True)
        has_sets = any(name.startswith(SETS) for name in files)
        if steps == [current.solver] and not (has_sets or _varying(reference, files)):
            return _survey(reference, None, steps, whole=True)
        named = (at for at, step in enumerate(steps) if current.solver in words_of(step))
        before = steps[: next(named, -1)] if can_try(workspace) else []
        # A solver that runs only on the cluster fails here.
        for some in filter(None, [steps, before] if solving else [before]):
            with (
                workspace.busy("Trying the steps"),
                trial(workspace, reference.with_mesh(files), some) as tried,
            ):
                if tried.has_solved:
                    return _survey(reference, tried, some, whole=some == steps)
        _survey(reference, None, before, whole=False)


def _holds(known: Survey, reference: Reference) -> bool:
    if known.settings != _settings(reference, known.landmarks):
        return False
    now = reference.current.solve_inputs(Reads.of(known.inputs), ())
    return not differences(known.inputs, now)


def _settings(reference: Reference, landmarks: Sequence[tuple[str, str]]) -> Fingerprint:
    """A parameter may move what is given by position."""
    workspace = reference.workspace
    by_position = any(kind in (FIELD, SELECTION) for kind, _ in landmarks)
    return workspace.settings_inputs("parameters") if by_position else {}


def _survey(reference: Reference, cold: Trial | None, steps: list[str], whole: bool) -> None:
    current, mesh, files = reference.current, reference.mesh, reference.current.files
    reads = reads_of(current, files, [cold] if cold else [])
    states = [_levels(reference, files, reads, cold)]
    if states[0] and steps and can_try(reference.workspace):
        states += _at_range_ends(reference, reads, steps)
    landmarks = _by_position(mesh, states) + (_made_by_steps(reference, cold) if cold else [])
    landmarks += rotating_walls(reference, _as_found(files, cold))
    if cold and cold.solving:
        landmarks += _sets(mesh, files, reads)
    else:  # until the solver is tried again
        landmarks += [landmark for landmark in landmarks_of(reference) if landmark.kind == SET]
    arrays: dict[str, Index] = {"count": np.array([len(landmarks)])}
    for number, landmark in enumerate(landmarks):
        arrays |= {f"faces{number}": landmark.faces, f"cells{number}": landmark.cells}
    data = save({name: np.ascontiguousarray(array) for name, array in arrays.items()})
    (current.frozen_folder / FILES).mkdir(parents=True, exist_ok=True)
    store.write_file(current.frozen_folder / FILES / store.digest(data), data)
    names = [(landmark.kind, landmark.name) for landmark in landmarks]
    survey = Survey(
        inputs=current.solve_inputs(reads, ()),
        settings=_settings(reference, names),
        whole=whole,
        landmarks=names,
        arrays=store.digest(data),
        filling=_filling(reference, cold) if cold else {},
        fields=[name for name in _varying(reference, files) if name in reads.names],
    )
    write_manifest(current.frozen_folder / SURVEY_FILE, survey)


def _filling(reference: Reference, cold: Trial) -> dict[str, int]:
    """Of the steps before the solver whose fields are all constant in parts."""
    found: dict[str, int] = {}
    for step in range(min(cold.solving, default=len(reference.current.steps))):
        events = (event for event in cold.observer.events if event.call and event.call.step == step)
        written = {name: path for e in events for name, path in e.written.items() if path}
        fields = _varying(reference, CaseFiles(cold.case, written))
        if all(plateaus(reference.mesh, field.internal) is not None for field in fields.values()):
            found |= {Path(name).name: step for name in fields}
    return found


def _by_position(mesh: Mesh, states: Sequence[Levels]) -> list[Landmark]:
    """Where a parameter moves one, all that it sweeps over is held."""
    landmarks = []
    for key, own in states[0].items():
        every = [state[key] for state in states if key in state]
        faces = np.unique(np.concatenate([around(mesh, levels) for levels in every]))
        cells = beside(mesh, faces)
        if key[0] == SELECTION:
            cells = np.union1d(cells, np.flatnonzero(np.any(every, axis=0)))
        if len(faces) > len(around(mesh, own)):
            swept = np.any([(levels > 0) != (own > 0) for levels in every], axis=0)
            cells = np.union1d(cells, np.flatnonzero(swept))
        landmarks.append(Landmark(*key, faces, cells))
    return landmarks


def _sets(mesh: Mesh, files: CaseFiles, reads: Reads) -> list[Landmark]:
    stored = {name: files.stored_as(name) for name in sorted(reads.names) if name.startswith(SETS)}
    return [
        set_in(files.paths[own], Path(name).name).landmark(SET, mesh)
        for name, own in stored.items()
        if own
    ]


def _made_by_steps(reference: Reference, tried: Trial) -> list[Landmark]:
    """Zones and sets that each run makes for itself, and so chooses by position."""
    events = tried.observer.events
    written = {name for event in events for name in event.written}
    used = {name for event in events if event.solves for name in event.read}
    made = [
        set_in(tried.case / n, Path(n).name) for n in sorted(written & used) if n.startswith(SETS)
    ]
    own = {zone.name: zone.labels for zone in zones_in(reference.folder / MESH)}
    for zone in zones_in(tried.case / MESH):
        is_remade = f"{SETS}{zone.name}" in written
        if is_remade or zone.name not in own or not np.array_equal(zone.labels, own[zone.name]):
            made.append(zone)
    return [labels.landmark(SELECTION, reference.mesh) for labels in made]


def _at_range_ends(reference: Reference, reads: Reads, steps: list[str]) -> Iterator[Levels]:
    workspace, current = reference.workspace, reference.current
    for name, parameter in workspace.settings.parameters.items():
        for end in (parameter.low, parameter.high):
            numbers = numbers_of(workspace, {name: end})
            files = with_values(current.files, numbers, current.start, current.twins)
            with trial(workspace, reference.with_mesh(files), steps) as tried:
                if tried.has_solved:
                    yield _levels(reference, files, reads, tried)


def _as_found(files: CaseFiles, tried: Trial | None) -> CaseFiles:
    """By the solver, after the steps before it."""
    if tried is None:
        return files
    read = {name for event in tried.observer.events if event.solves for name in event.read}
    names = read if tried.solving else files_under(tried.case, ".")
    return CaseFiles(tried.case, {name: tried.case / name for name in names})


def _levels(reference: Reference, files: CaseFiles, reads: Reads, tried: Trial | None) -> Levels:
    found = {}
    for name, field in _varying(reference, _as_found(files, tried)).items():
        if (levels := plateaus(reference.mesh, field.internal)) is not None:
            found[FIELD, Path(name).name] = levels
    if selections := selections_in(files, reads.names) if installation.find() else {}:
        cells = selected_cells(reference, files, selections)
        found |= {(SELECTION, name): chosen.astype(int) for name, chosen in cells.items()}
    return found


def _varying(reference: Reference, files: CaseFiles) -> dict[str, Field]:
    """The fields on cells that are not uniform, among the initial ones and in constant."""
    found = {}
    for name in field_names(files, reference.current.start):
        with suppress(FoamcgmError):  # it is no field, or has an expression of the position
            field = field_among(files, name, reference.mesh)
            if field.location == "vol" and varies(field):
                found[name.removesuffix(".gz")] = field
    return found
