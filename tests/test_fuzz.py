"""Damaged files give a value or a FoamcgmError: no other exception, and no hang.

FUZZ_ROUNDS in the environment sets how long each parser is tried.
"""

import os
import random
from contextlib import suppress

import numpy as np
import pytest
from support.openfoam import OUTPUTS, SHAPE, SPEED, channel, openfoam
from support.shapes import dome

from foamcgm import FoamcgmError, Study
from foamcgm.foam.fields import read_field
from foamcgm.foam.logs import summarise
from foamcgm.foam.mesh import read_mesh
from foamcgm.foam.surfaces import read_surface, write_surface
from foamcgm.foam.tables import read_table
from foamcgm.study.store import spreadsheet

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 150))
PIECES = [
    *(bytes([c]) for c in b'(){};"$#/*\\ \n\0-.,e\xff'),
    b"1000000000000",
    b"nan",
    b"1e999",
    b"-1",
    b"uniform",
    b'#include "U"',
]
MORE = 'run { ranks 1; } cluster { wallTime "1:00:00"; options { mem 1G; } } morph { radius 1; } window { start 1; }'


def damaged(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at, length = rng.randrange(len(data) + 1), rng.choice([0, 1, 1, 3, 20])
        other = rng.randrange(len(data) + 1)
        data[at : at + length] = rng.choice([b"", rng.choice(PIECES), data[other : other + 12]])
    return bytes(data[: rng.randrange(len(data) + 1)] if rng.random() < 0.1 else data)


@pytest.fixture(scope="module", params=["ascii", "binary"])
def case(request, tmp_path_factory):
    case = channel(tmp_path_factory.mktemp("fuzz"), SHAPE + SPEED + OUTPUTS + MORE, cells="(6 3 1)")
    openfoam(
        case,
        f"echo 'writeFormat {request.param}; endTime 4; writeInterval 4;' >> system/controlDict",
    )
    openfoam(case, "blockMesh && cp -r 0.orig 0 && simpleFoam > log.simpleFoam")
    (case / "table.csv").write_text("id,speed,nu\n0,1.5,2e-3\n1,0.5,1e-3\n")
    surface = dome(3, 5)
    solids = {"dome": np.arange(len(surface.faces))} if request.param == "ascii" else None
    for name in ("dome.stl", "dome.obj"):
        write_surface(case / name, surface, surface.points, solids)
    return case


def whole_mesh(case, path):
    return read_mesh(case / "constant/polyMesh")


READERS = {
    "system/foamcgmDict": lambda case, path: Study(case)._workspace().settings,
    **{
        f"constant/polyMesh/{name}": whole_mesh for name in ("points", "faces", "owner", "boundary")
    },
    "0/U": lambda case, path: read_field(path, whole_mesh(case, path)),
    "4/U": lambda case, path: read_field(path, whole_mesh(case, path)),
    "postProcessing/forces/0/force.dat": lambda case, path: read_table([path]),
    "log.simpleFoam": lambda case, path: summarise(path),
    "table.csv": lambda case, path: spreadsheet.read_table(path, ["speed", "nu"]),
    "dome.stl": lambda case, path: read_surface(path),
    "dome.obj": lambda case, path: read_surface(path),
}


@pytest.mark.parametrize("name", READERS)
def test_damage_is_refused_or_read(case, name):
    path, rng, refused = case / name, random.Random(name), ROUNDS
    whole = path.read_bytes()
    READERS[name](case, path)
    try:
        for _ in range(ROUNDS):
            path.write_bytes(damaged(whole, rng))
            with suppress(FoamcgmError):
                READERS[name](case, path)
                refused -= 1
    finally:
        path.write_bytes(whole)
    assert refused > 0 or name.startswith(("log", "post"))


def test_no_truncated_field_is_taken_for_a_whole_one(case):
    mesh, whole = whole_mesh(case, None), (case / "4/U").read_bytes()
    for length in range(0, whole.rindex(b"}"), 7):
        (case / "4/cut").write_bytes(whole[:length])
        with pytest.raises(FoamcgmError, match="cut"):
            read_field(case / "4/cut", mesh)
