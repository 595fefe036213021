"""What the case ties to a place keeps it, whatever the morph does around it."""

import re
import shutil

import numpy as np
import pytest
from support.openfoam import (
    OUTPUTS,
    SHAPE,
    channel,
    draw_independently,
    edit,
    filtered_channel,
    foamcgm,
    openfoam,
    put,
    tutorial,
)

from foamcgm import Study
from foamcgm.errors import FoamcgmError
from foamcgm.foam.fields import read_field
from foamcgm.foam.mesh import read_mesh, write_points
from foamcgm.geometry.cells import cell_geometry

EVERY_WAY = SHAPE.replace("(0 0.4 0)", "(0.05 0.4 0); sampling independent")


def points_of(case):
    return read_mesh(case / "constant/polyMesh").points


def centres_of(case):
    mesh = read_mesh(case / "constant/polyMesh")
    return cell_geometry(mesh.cells, mesh.points.T.copy()).centres.T


def test_nothing_moves_from_the_rim_of_a_rotors_zone_outwards(tmp_path):
    case = tutorial("incompressible/simpleFoam/mixerVessel2D", tmp_path / "mixer")
    study = Study(case)
    chosen = study.init("rotor").chosen
    assert chosen["kept in place"] == "zone rotor" and "the volume" in chosen["constraints"]
    study.sample(1)
    run = study.run(prepare_only=True).folder / "0000"
    before, after = points_of(case / "foamcgmStudy/reference"), points_of(run)
    outside = np.hypot(*before[:, :2].T) > 0.06 - 1e-5
    assert np.array_equal(after[outside], before[outside])
    assert np.abs(after - before).max() > 5e-4


@pytest.mark.parametrize("resting", [None, "", '"fl.*"'])
def test_a_turning_wall_stays_round_where_no_zone_turns_with_it(tmp_path, resting):
    steps = 'steps { script none; solve ("changeDictionary" "simpleFoam"); }'
    case = channel(tmp_path, EVERY_WAY.replace("0.4 0)", "0.2 0)") + OUTPUTS + steps)
    zoned(case, "boxToCell; box (-1 -1 -1) (2.01 9 9);")
    axis = "origin (2 -9 0); axis (0 0 1); omega 0.01;"
    turning = f"floor {{ type rotatingWallVelocity; {axis} }}"
    put(case, "system/changeDictionaryDict", f"U {{ boundaryField {{ {turning} }} }}")
    if resting is not None:
        frame = f"frame {{ cellZone part; nonRotatingPatches ({resting}); {axis} }}"
        put(case, "constant/MRFProperties", frame)
    study = Study(case)
    if resting != "":
        with pytest.raises(FoamcgmError, match="rotating wall floor pins the patches"):
            study.sample(1)
        edit(case / "system/foamcgmDict", "(0.9 -0.25 0)", "(0.9 7 0)")
        with pytest.raises(FoamcgmError) as refusal:  # a box that misses is another cause
            study.sample(1)
        assert "box" in str(refusal.value) and "pins" not in str(refusal.value)
        edit(case / "system/foamcgmDict", "(0.9 7 0)", "(0.9 -0.25 0)")
        if resting is None:
            edit(case / "system/foamcgmDict", "steps {", "morph { release (floor); } steps {")
            study.sample(1)
            assert study.confirm("train/0").designs[0].second
        return
    study.sample(1)
    mesh = read_mesh(case / "foamcgmStudy/reference/constant/polyMesh")
    wall = mesh.polygons(*(patch for patch in mesh.patches if patch.name == "floor")).vertices
    moves = np.abs(points_of(study.run(prepare_only=True).folder / "0000") - mesh.points)[wall]
    outside = mesh.points[wall, 0] > 2
    assert outside.any() and not moves[outside].any() and moves[~outside].max() > 1e-3


def test_a_filter_beside_the_wall_gives_the_answer_of_an_undisturbed_one(tmp_path):
    study = Study(filtered_channel(tmp_path / "case"))
    study.init("bump")
    study.sample(1, seed=2)
    runs, (original,) = study.run(), study.run("reference").runs
    by_hand = shutil.copytree(runs.folder / "0000", tmp_path / "byHand")
    before, points = points_of(study.case / "foamcgmStudy/reference"), points_of(by_hand)
    write_points(by_hand / "constant/polyMesh", np.where(before[:, :1] > 1.999, before, points))
    openfoam(by_hand, "rm -r [1-9]* postProcessing && simpleFoam")
    truth = float(next(by_hand.glob("postProcessing/dp/0/*")).read_text().split()[-1])
    ours, unmorphed = (run.outputs["dp_areaAverage_p"] for run in (runs.runs[0], original))
    assert abs(ours - truth) < 0.02 * abs(truth - unmorphed)


def zoned(case, source, kind="cellSet", zone=True):
    actions = f"{{ name part; type {kind}; action new; source {source} }}"
    if zone and kind == "cellSet":
        actions += "{ name part; type cellZoneSet; action new; source setToCellZone; set part; }"
    elif zone:
        actions += (
            "{ name part; type faceZoneSet; action new; source setToFaceZone; faceSet part; }"
        )
    put(case, "system/topoSetDict", f"actions ({actions});")
    openfoam(case, "blockMesh && topoSet && rm system/topoSetDict")


def volumes_selected(run):
    return re.findall(
        r"selected (\d+) cell\(s\) with volume (\S+)", (run / "log.simpleFoam").read_text()
    )


def source(case, selection):
    put(
        case,
        "constant/fvOptions",
        f"""push {{ type vectorSemiImplicitSource; {selection} volumeMode specific;
        injectionRateSuSp {{ U ((1 0 0) 0); }} }}""",
    )


@pytest.mark.parametrize(
    ("selection", "binary"),
    [
        ("selectionMode cellZone; cellZone part;", True),
        ("selectionMode cellSet; cellSet part;", True),
        ("selectionMode points; points ((2.05 0.5 0.05) (1.4 0.6 0.05));", False),
        (
            "selectionMode geometric; selection { a { action use; source sphere; origin (2 0.6 0.05); radius 0.27; } }",
            False,
        ),
    ],
)
def test_a_source_keeps_its_cells_and_their_volume(tmp_path, selection, binary):
    case = channel(tmp_path, EVERY_WAY.replace("0.4 0)", "0.2 0)") + OUTPUTS)
    if binary:
        edit(case / "system/controlDict", "writeFormat ascii", "writeFormat binary")
        zoned(case, "sphereToCell; origin (2 0.6 0.05); radius 0.27;", zone="Zone" in selection)
    source(case, selection)
    study = Study(case)
    study.sample(2)
    runs, own = study.run(), study.run("reference").folder / "0000"
    assert runs.ok and np.abs(points_of(runs.folder / "0000") - points_of(own)).max() > 0.01
    assert volumes_selected(own) == volumes_selected(runs.folder / "0000") != []
    assert volumes_selected(own) == volumes_selected(runs.folder / "0001")


def test_a_set_that_nothing_reads_and_a_released_zone_move_along(tmp_path):
    case = channel(tmp_path)
    zoned(case, "sphereToCell; origin (2 0.6 0.05); radius 0.27;")
    assert Study(case).check().shape.kept_in_place == ["zone part"]
    edit(case / "system/foamcgmDict", "outputs", 'morph { release ("pa.*"); } outputs')
    assert Study(case).check().shape.kept_in_place == []


@pytest.mark.parametrize("kind", ["cellSet", "faceSet"])
def test_a_flat_zone_that_meets_the_shaped_wall_slides_in_itself(tmp_path, kind):
    case = channel(tmp_path, EVERY_WAY + OUTPUTS)
    selector = "boxToCell; box (1.5 -1 -1) (2 2 1);"
    if kind == "faceSet":
        selector = "boxToFace; box (1.49 -1 -1) (1.51 2 1);"
    zoned(case, selector, kind)
    study = Study(case)
    assert study.sample(3).residuals["volume"] < 1e-12
    runs, before = study.run(prepare_only=True), points_of(case)
    on = np.isclose(before[:, 0], 1.5) | (np.isclose(before[:, 0], 2) & (kind == "cellSet"))
    for run in runs.runs:
        moves = points_of(runs.folder / run.id) - before
        assert np.abs(moves[on, 0]).max() < 1e-14 and np.abs(moves[on, 1]).max() > 5e-3
        assert np.abs(moves[:, 0]).max() > 2e-3


def tank(case, level="0.1"):
    """The dam break's tank, with still water in it."""
    tutorial("multiphase/interFoam/laminar/damBreak/damBreak", case)
    openfoam(
        case,
        "sed -i 's/box .*/box (0 0 -1) (1 $level 1);/; /^defaultField/i level 0.1;' system/setFieldsDict".replace(
            "0.1;", f"{level};"
        ),
    )
    openfoam(case, "sed -i '/#sinclude/d; $a endTime 0.02; writeInterval 0.02;' system/controlDict")
    return case


def fastest(run):
    """Of the water. Beside a slanted wall the air stirs on any mesh that is not orthogonal."""
    last = max(
        (path for path in run.glob("0.*") if path.name[2].isdigit()), key=lambda p: float(p.name)
    )
    mesh = read_mesh(run / "constant/polyMesh")
    speeds, water = (read_field(last / name, mesh).internal for name in ("U", "alpha.water"))
    return np.abs(speeds * water).max()


@pytest.mark.parametrize(
    ("patch", "stored"), [("lowerWall", True), ("lowerWall", False), ("leftWall", False)]
)
def test_still_water_stays_still(tmp_path, patch, stored):
    case = tank(tmp_path / "tank")
    if stored:
        openfoam(
            case,
            "cp -r 0.orig 0 && blockMesh && setFields && rm -r 0.orig All* system/setFieldsDict",
        )
    study = Study(case)
    assert study.init(patch).chosen["kept in place"] == "the surface of alpha.water"
    draw_independently(study.case)
    study.sample(2)
    runs = study.run()
    assert runs.ok and max(fastest(runs.folder / run.id) for run in runs.runs) < 0.003
    edit(case / "system/foamcgmDict", "\noutputs", "\nmorph { release (alpha.water); }\noutputs")
    study.sample(2, name="riding")
    runs = study.run()
    assert max(fastest(runs.folder / run.id) for run in runs.runs) > 0.01


def test_water_stays_still_at_every_level_of_a_parameter(tmp_path):
    case = tank(tmp_path / "tank", "0.15")
    study = Study(case)
    study.init("lowerWall")
    draw_independently(study.case)
    level = 'level { file "system/setFieldsDict"; entry level; range (0.12 0.25); }'
    edit(case / "system/foamcgmDict", "parameters\n{", f"parameters\n{{ {level}")
    study.sample(3)
    runs = study.run()
    assert runs.ok and max(fastest(runs.folder / run.id) for run in runs.runs) < 0.003


def test_a_smooth_initial_field_keeps_its_place_and_a_case_solved_by_hand_is_collected(tmp_path):
    case = channel(tmp_path, EVERY_WAY + OUTPUTS)
    openfoam(case, "blockMesh")

    def profile(centres):
        return 0.3 * centres[:, 0] - 2 * centres[:, 1]

    values = " ".join(map(str, profile(centres_of(case))))
    edit(
        case / "0.orig/p",
        "internalField uniform 0",
        f"internalField nonuniform List<scalar> 192({values})",
    )
    study = Study(case)
    study.sample(1)
    run = study.run(prepare_only=True).folder / "0000"
    carried = read_field(run / "0/p", read_mesh(run / "constant/polyMesh")).internal[:, 0]
    assert np.abs(profile(centres_of(case)) - profile(centres_of(run))).max() > 0.03
    np.testing.assert_allclose(carried, profile(centres_of(run)), atol=1e-4)
    openfoam(run, "./Allrun")
    assert study.run(collect_only=True).ok


def test_a_warm_start_leaves_the_free_surface_where_it_was(tmp_path):
    """The reference has sloshed, so its surface is not the one that the morph holds."""
    case = tank(tmp_path / "tank", "0.52")
    edit(case / "system/setFieldsDict", "(1 $level 1)", "(0.15 0.3 1)")
    edit(
        case / "system/controlDict",
        "endTime 0.02; writeInterval 0.02;",
        "endTime 0.15; writeInterval 0.15;",
    )
    study = Study(case)
    study.init("lowerWall")
    draw_independently(study.case)
    edit(case / "system/foamcgmDict", "// start     warm;", "start warm;")
    study.sample(1, seed=1)
    run = study.run(prepare_only=True).folder / "0000"
    own = case / "foamcgmStudy/runs/reference/0000"
    solved = read_field(own / "0.15/alpha.water", read_mesh(own / "constant/polyMesh")).internal
    ours = read_field(run / "0/alpha.water", read_mesh(run / "constant/polyMesh")).internal
    openfoam(run, f"mapFields {own} -sourceTime 0.15 -consistent -mapMethod interpolate")
    mapped = read_field(run / "0/alpha.water", read_mesh(run / "constant/polyMesh")).internal
    assert np.linalg.norm(ours - mapped) < 0.6 * np.linalg.norm(solved - mapped)


def test_runs_of_an_earlier_format_that_bent_a_zone_are_stale(tmp_path):
    study = Study(filtered_channel(tmp_path))
    study.init("bump")
    study.sample(4)
    study.run()
    study.run("reference")
    study.fit()
    edit(
        tmp_path / "foamcgmStudy/reference/reference.json", '"surveyed": true', '"surveyed": false'
    )
    assert "the morph of zone filter changed" in foamcgm(tmp_path, "run", "train", status=1)
    status = study.status()
    assert [one.stale for one in status.sets] == [0, 4] and status.models[0].changes
    assert study.run("train", redo_stale=True).ok and study.fit().runs == 5


@pytest.mark.parametrize("by_a_step", [False, True])
def test_a_wall_does_not_leave_a_box_that_ends_on_it(tmp_path, by_a_step):
    free = SHAPE.replace("preserve (volume);", "").replace("(7 2 1)", "(9 2 1)")
    steps = 'steps { mesh ("blockMesh"); solve ("topoSet" "simpleFoam"); }' if by_a_step else ""
    case, box = channel(tmp_path, free + OUTPUTS + steps), "box (1.5 0 -1) (1.84 1 1);"
    source(case, f"selectionMode geometric; selection {{ a {{ action use; source box; {box} }} }}")
    if by_a_step:
        put(
            case,
            "system/topoSetDict",
            f"actions ({{ name a; type cellZoneSet; action new; source boxToCell; {box} }});",
        )
        source(case, "selectionMode cellZone; cellZone a;")
    study = Study(case)
    study.sample(values={f"y_{i}_{j}_0": -1 for i in range(2, 7) for j in (0, 1)})
    run, own = (study.run(name).folder / "0000" for name in ("train", "reference"))
    assert points_of(run)[:, 1].min() < -0.05
    assert volumes_selected(run) == volumes_selected(own) != []


@pytest.mark.parametrize(
    ("solve", "edge", "state"),
    [
        ('"setFields" "interFoam"', "0", "done"),
        ('"setFields && interFoam"', "-1", "done"),
        ('"setFields && interFoam"', "0", "rejected"),
    ],
)
def test_water_reaches_a_wall_that_has_left_its_box_or_the_run_fails(tmp_path, solve, edge, state):
    case = tank(tmp_path / "tank", "0.52")
    edit(case / "system/setFieldsDict", "box (0 0", f"box ({edge} 0")
    box = "box { origin (-0.05 0.01 -1); size (0.1 0.5 2); }"
    shape = f"shape {{ patches (leftWall); {box} lattice (2 6 1); amplitude (0.2 0 0); }}"
    steps = f'steps {{ script none; mesh ("blockMesh"); solve ({solve}); }}'
    put(case, "system/foamcgmDict", f"{shape} {steps} fields (U);")
    study = Study(case)
    study.sample(values={f"x_{i}_{j}_0": -1 for i in (0, 1) for j in (2, 3)})
    runs = study.run()
    (run,) = runs.runs
    assert run.state == state
    if state == "done":
        assert points_of(runs.folder / run.id)[:, 0].min() < -0.01
        assert fastest(runs.folder / run.id) < 0.01
    else:
        assert "the surface of alpha.water is in another place" in run.reason
        (again,) = study.run(collect_only=True).runs
        assert again.state == "rejected"
