"""Walls that turn while the mesh rests. They stand for a body of revolution, so must stay round."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from foamcgm.errors import FoamcgmError
from foamcgm.foam.boundary import is_named
from foamcgm.foam.dictionary import Dictionary
from foamcgm.foam.fields import conditions_in, entries_in, opened_among
from foamcgm.foam.inputs.case_files import CaseFiles
from foamcgm.foam.landmarks import ROTATING, Labels, Landmark, zones_in
from foamcgm.foam.layout import MESH
from foamcgm.foam.mesh import Patch
from foamcgm.foam.reading import FALSE
from foamcgm.study.case.other_mesh import field_names
from foamcgm.study.case.reference import Reference

CONDITION = "rotatingWallVelocity"
FRAMES = "constant/MRFProperties"


def rotating_walls(reference: Reference, files: CaseFiles) -> Iterator[Landmark]:
    """Without the faces that turn with an MRF zone, which may have any shape."""
    mesh = reference.mesh
    for patch in _rotating_patches(reference, files):
        faces = np.arange(patch.start, patch.start + patch.size)
        for zone in _turning_with(patch, files, list(zones_in(reference.folder / MESH))):
            faces = faces[~np.isin(mesh.cells.owner[faces], zone.labels)]
        yield Landmark(ROTATING, patch.name, faces)


def _rotating_patches(reference: Reference, files: CaseFiles) -> list[Patch]:
    patches, names = reference.mesh.patches, set()
    for name in field_names(files, reference.current.start):
        with suppress(FoamcgmError):  # it is no field
            file, reading = opened_among(files, name)
            if file.kind == "volVectorField":
                conditions = conditions_in(*entries_in(file, reading), patches)
                names |= {key for key, one in conditions.items() if one.get("type") == CONDITION}
    return [patch for patch in patches if patch.name in names]


def _turning_with(patch: Patch, files: CaseFiles, zones: Sequence[Labels]) -> Iterator[Labels]:
    frames = (files.survey(FRAMES)[0] if FRAMES in files else None) or Dictionary()
    for frame in filter(None, map(frames.section, frames)):
        resting = frame.text("nonRotatingPatches").partition("(")[2].rpartition(")")[0].split()
        is_off = frame.text("active") in (*FALSE, "0")
        if not (is_off or any(is_named(word, patch) for word in resting)):
            name = frame.text("cellZone").strip('"')
            yield from (zone for zone in zones if zone.of == "cell" and zone.name == name)
