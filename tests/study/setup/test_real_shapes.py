"""No shape crosses a wall, and every design space moves one."""

from fractions import Fraction

import numpy as np
import pytest
from support.openfoam import OUTPUTS, SHAPE, channel, edit, openfoam, put

from foamcgm import FoamcgmError, Study
from foamcgm.foam.mesh import read_mesh
from foamcgm.foam.surfaces import read_surface

THINNER = {f"y_{i}_{j}_0": 0.95 - 1.9 * j for i in range(1, 6) for j in (0, 1)}


@pytest.fixture
def airfoil(tmp_path):
    study = Study(tmp_path)
    study.init(template="airfoil")
    edit(tmp_path / "system/foamcgmDict", "preserve    (volume);", "")
    return study


def crosses_by_openfoam(path):
    said = openfoam(path.parent, f"surfaceCheck -checkSelfIntersection {path.name}")
    return "is self-intersecting" in said


def test_a_section_whose_sides_pass_each_other_is_never_made(airfoil):
    edit(airfoil.case / "system/foamcgmDict", "(0 0.12 0)", "(0 0.6 0)")
    checked = airfoil.check()
    assert "crosses itself" in checked.problems[0] and 0.4 < checked.shape.largest_amplitude < 0.55
    with pytest.raises(FoamcgmError, match="In 0000, the shape crosses itself near"):
        airfoil.sample(values=THINNER, export="stl")
    assert not list(airfoil.case.rglob("*.stl"))


def test_drawn_sections_are_real_at_any_amplitude(airfoil):
    edit(airfoil.case / "system/foamcgmDict", "(0 0.12 0)", "(0 1 0)")
    edit(
        airfoil.case / "system/foamcgmDict", "(0 -0.1 0); size (1 0.2", "(0 -0.07 0); size (1 0.14"
    )
    folder = airfoil.sample(60, export="stl").folder
    designs = airfoil.designs("train").designs
    # With two layers of control points, thickness is scaled by one plus their difference.
    basis = np.array([[6, 15, 20, 15, 6]]) * np.linspace(0, 1, 99)[:, None] ** np.arange(1, 6)
    basis *= (1 - np.linspace(0, 1, 99))[:, None] ** np.arange(5, 0, -1)
    opening = np.array(
        [designs.variables[f"y_{i}_1_0"] - designs.variables[f"y_{i}_0_0"] for i in range(1, 6)]
    )
    thinnest = (1 + basis @ opening).min(axis=0)
    assert 0 < thinnest.min() < 0.2
    assert not crosses_by_openfoam(folder / f"{thinnest.argmin():04d}.stl")


def test_a_floor_stays_below_the_roof(tmp_path):
    case = channel(
        tmp_path,
        SHAPE.replace("(0.9 -0.25 0); size (2.2 0.5", "(0.9 -2 0); size (2.2 4").replace(
            "preserve (volume);", ""
        ),
    )
    with pytest.raises(FoamcgmError, match="crosses 'roof'"):
        Study(case).sample(values={f"y_{i}_{j}_0": 1 for i in (2, 3, 4) for j in (0, 1)})


@pytest.mark.parametrize(
    "change", [("(7 2 1)", "(5 2 1)"), ("(0 0.4 0)", "(0.1 0 0)"), ("volume", "area")]
)
def test_a_wall_that_can_only_slide_in_itself_is_refused(tmp_path, change):
    settings = SHAPE.replace(*change).replace("(0 0.4 0)", "(0.1 0.4 0)")
    with pytest.raises(FoamcgmError, match="only slide floor in itself.*finer lattice"):
        Study(channel(tmp_path, settings + OUTPUTS)).sample(3)


@pytest.mark.parametrize("patches", [["floor"], ["floor", "roof"]])
def test_a_duct_gets_no_volume_constraint_and_moves(tmp_path, patches):
    study = Study(channel(tmp_path, None))
    assert study.init(patches).chosen["constraints"].startswith("none")
    sampled = study.sample(3, export="obj")
    heights = read_surface(sampled.folder / "0000.obj").surface.points[:, 1]
    assert not sampled.residuals and np.abs(heights - heights.round()).max() > 0.01


def test_one_side_of_a_baffle_does_not_move_without_the_other(tmp_path):
    case = channel(tmp_path, None)
    put(
        case,
        "system/topoSetDict",
        "actions ({ name a; type faceSet; action new; source boxToFace; box (1.99 0.2 -1) (2.01 0.8 1); } { name a; type faceZoneSet; action new; source setToFaceZone; faceSet a; });",
    )
    put(
        case,
        "system/createBafflesDict",
        "internalFacesOnly true; baffles { a { type faceZone; zoneName a; patches { master { name near; type wall; } slave { name far; type wall; } } } }",
    )
    edit(case / "0.orig/U", "floor|roof", "floor|roof|near|far")
    openfoam(
        case,
        "blockMesh && topoSet && createBaffles -overwrite && mergeOrSplitBaffles -split -overwrite && rm -rf 0",
    )
    with pytest.raises(FoamcgmError, match="shape their neighbours too"):
        Study(case).init("near")
    Study(case).init(["near", "far"])
    Study(case).sample(2)
    assert Study(case).run().ok


def test_the_residual_is_that_of_the_points_as_they_are_written(tmp_path):
    case = channel(
        tmp_path, SHAPE.replace("(0.9 -0.25 0); size (2.2", "(0.8 99999.75 0); size (2.1")
    )
    openfoam(case, "blockMesh && transformPoints -translate '(0 100000 0)'")
    edit(case / "system/foamcgmDict", "(volume)", "(barycentre); sampling independent")
    study = Study(case)
    printed = study.sample(1).residuals["barycentre"]
    run = study.run(prepare_only=True).folder / "0000"
    mesh = read_mesh(run / "constant/polyMesh")
    floor = mesh.points[mesh.patch_points(next(p for p in mesh.patches if p.name == "floor")), 1]
    exact = abs(sum(map(Fraction, floor)) / len(floor) - 100000) / np.hypot(4, 0.1)
    assert printed == pytest.approx(exact, rel=0.01) and exact > 1e-15


def test_a_given_surface_that_the_constraints_would_erase_is_refused(tmp_path):
    free = SHAPE.replace("preserve (volume);", "")
    study = Study(channel(tmp_path, free + OUTPUTS))
    for name, height in (("flat", 0), ("bump", 0.5)):
        study.sample(values={"y_3_0_0": height, "y_3_1_0": height}, name=name, export="stl")
        (tmp_path / "cad").mkdir(exist_ok=True)
        (tmp_path / f"foamcgmStudy/designs/{name}/0000.stl").rename(tmp_path / f"cad/{name}.stl")
    put(tmp_path, "system/foamcgmDict", SHAPE + OUTPUTS)
    with pytest.raises(FoamcgmError, match="next to nothing is left"):
        study.sample(surfaces=tmp_path / "cad", name="given")
