"""A gain counts only if a second mesh shows it too."""

import re

import numpy as np
import pytest
from support.openfoam import (
    OUTPUTS,
    SHAPE,
    channel,
    contents,
    draw_independently,
    edit,
    filtered_channel,
    foamcgm,
    last_drag,
    openfoam,
    put,
    script,
)
from support.shapes import ellipsoid

from foamcgm import FoamcgmError, Study
from foamcgm.foam.mesh import read_mesh
from foamcgm.foam.surfaces import write_surface
from foamcgm.numerics.expression import Expression
from foamcgm.study.confirmation import verdict
from foamcgm.study.confirmation.pairing import doubt_of_difference
from foamcgm.study.confirmation.verdict import is_undecided, judge, near_misses
from foamcgm.study.results.confirmation import Change, Confirmation
from foamcgm.study.search.goal import Goal, Limit

BUMP = {f"y_{i}_{j}_0": 0.6 for i in (2, 3, 4) for j in (0, 1)}
FREE = SHAPE.replace("preserve (volume);", "")


def bumped(case, settings="", **options):
    study = Study(channel(case, FREE + OUTPUTS + settings, **options))
    study.sample(values=BUMP)
    return study


def run_of(study, design):
    return study.case / "foamcgmStudy/runs" / design


@pytest.mark.parametrize("released", [False, True])
def test_confirm_alone_exposes_a_gain_that_comes_of_a_thinner_filter(tmp_path, released):
    study = Study(filtered_channel(tmp_path))
    study.init("bump")
    draw_independently(study.case)
    if released:
        edit(tmp_path / "system/foamcgmDict", "\noutputs", "\nmorph { release (filter); }\noutputs")
    study.sample(14)
    study.run(jobs=2)
    study.fit()
    words = "optimize", "--minimize", "dp_areaAverage_p", "-n", 2, "-j", 2, "--json"
    (found,) = foamcgm(tmp_path, *words, status=int(released))["confirmations"]
    first, second = (c["dp_areaAverage_p"] for c in (found["first"], found["second"]))
    gains = [1 - one["design"] / one["original"] for one in (first, second)]
    assert found["cells"][1] >= 2.5 * found["cells"][0]
    if released:
        assert gains[0] > 0.02 and gains[1] < gains[0] / 4 and not found["established"]
        assert "Not established" in foamcgm(tmp_path, "confirm", status=1)
    else:
        assert gains[1] == pytest.approx(gains[0], rel=0.2)
        assert found["established"] == {"dp_areaAverage_p": pytest.approx(-min(gains))}


@pytest.mark.parametrize("start", ["cold", "warm"])
def test_the_second_change_is_that_of_a_study_on_the_finer_mesh(tmp_path, start):
    study = bumped(tmp_path / "case", f"run {{ start {start}; }}")
    before = contents(study.case)
    (found,) = study.confirm("train/0", jobs=2).designs
    assert found.cells == [24 * 8, 39 * 13] and not found.doubts and contents(study.case) == before
    fine = bumped(tmp_path / "fine", cells="(39 13 1)")
    design, original = (fine.run(name).runs[0].outputs["drag"] for name in ("train", "reference"))
    change = found.second["drag"]
    assert change.original == pytest.approx(original, rel=1e-5)
    assert change.difference == pytest.approx(design - original, rel=0.005)
    assert change.design == last_drag(run_of(study, found.runs[1]))


def test_a_users_finer_mesh_is_taken_and_another_geometry_is_not(tmp_path):
    study, fine = bumped(tmp_path / "case"), channel(tmp_path / "fine", cells="(60 16 1)")
    with pytest.raises(FoamcgmError, match="has no constant/polyMesh"):
        study.confirm("train/0", mesh=fine)
    openfoam(fine, "blockMesh")
    assert study.confirm("train/0", mesh=fine).designs[0].cells[1] == 960
    for scale, cause in (("1 1.3 1", "patch 'roof' lies elsewhere"), ("1 1 1.05", "0.105 thick")):
        openfoam(fine, f"blockMesh && transformPoints -scale '({scale})'")
        with pytest.raises(FoamcgmError, match=cause):
            study.confirm("train/0", mesh=fine)


def test_a_mesh_without_sources_is_refined_with_its_fields(tmp_path):
    case = channel(tmp_path, FREE + OUTPUTS)
    openfoam(case, "blockMesh && rm system/blockMeshDict")
    profile = " ".join(f"({speed} 0 0)" for speed in np.linspace(0.5, 1.5, 8))
    edit(
        case / "0.orig/U",
        "fixedValue; value $internalField",
        f"fixedValue; value nonuniform List<vector> 8({profile})",
    )
    study = Study(case)
    study.sample(values=BUMP)
    (found,) = study.confirm("train/0").designs
    assert found.way == "refined, and morphed" and found.cells == [192, 768] and not found.doubts
    assert found.second["drag"].original == pytest.approx(found.first["drag"].original, rel=0.1)


def test_second_meshes_stay_out_of_fits_and_repeat_no_work(solved):
    result = solved.optimize(maximize="drag", n=2)
    (found,) = result.confirmations
    logs = [run_of(solved, run) / "log.simpleFoam" for run in found.runs]
    stamps = [log.stat().st_mtime_ns for log in logs]
    assert solved.confirm().designs == [found] and stamps == [g.stat().st_mtime_ns for g in logs]
    assert not any(name.startswith("confirm") for name in solved.fit().sets)
    with pytest.raises(FoamcgmError, match="second mesh"):
        solved.fit(["train", found.runs[0].split("/")[0]])
    assert solved.run().name == "optimum-1"
    assert "on a second mesh" in solved.report().page.read_text()
    again = solved.optimize(maximize="drag", n=1, no_confirm=True)
    assert [one.runs for one in again.confirmations] == [found.runs]
    assert "No second mesh has confirmed" in foamcgm(
        solved.case, "optimize", "--maximize", "drag", "-n", 5, "--no-confirm"
    )


def body_in_a_channel(case, suffix):
    """Meshed by snappyHexMesh from a file that the script fetches."""
    channel(case, None, sides="symmetryPlane", cells="(16 5 3)")
    edit(case / "system/blockMeshDict", " .1)", " .6)")
    edit(case / "system/blockMeshDict", "(1 2 1)", "(1 1 1)")
    edit(case / "0.orig/U", "floor|roof", "floor|roof|body.*")
    edit(case / "system/controlDict", "patches (floor)", "patches (body)")
    ball = ellipsoid(300, (0.5, 0.25, 0.3), (2, 0.5, 0))
    (case / "cad").mkdir()
    write_surface(case / f"cad/body{suffix}", ball, ball.points)
    put(
        case,
        "system/snappyHexMeshDict",
        f"""castellatedMesh true; snap true; addLayers false; mergeTolerance 1e-6;
        geometry {{ body{suffix} {{ type triSurfaceMesh; name body; }} }}
        castellatedMeshControls {{ maxLocalCells 99999; maxGlobalCells 99999; minRefinementCells 0;
            nCellsBetweenLevels 1; features (); refinementSurfaces {{ body {{ level (1 1); }} }}
            resolveFeatureAngle 90; refinementRegions {{}} locationInMesh (0.31 0.47 0.29);
            allowFreeStandingZoneFaces false; }}
        snapControls {{ nSmoothPatch 3; tolerance 2; nSolveIter 30; nRelaxIter 5; }}
        addLayersControls {{}}
        meshQualityControls {{ #includeEtc "caseDicts/meshQualityDict"
            nSmoothScale 4; errorReduction 0.75; }}""",
    )
    script(
        case,
        f"""mkdir -p constant/triSurface; ln -sf ../../cad/body{suffix} constant/triSurface
        runApplication blockMesh; runApplication snappyHexMesh -overwrite
        restore0Dir; runApplication simpleFoam""",
    )
    shape = "shape { patches (body); box { origin (1.4 0.1 -0.4); size (1.2 0.8 0.8); } lattice (2 2 2); }"
    put(case, "system/foamcgmDict", shape + OUTPUTS)
    return case


@pytest.mark.parametrize(("suffix", "start"), [(".stl", "cold"), (".obj", "warm")])
def test_a_surface_file_is_deformed_and_meshed_afresh(tmp_path, suffix, start):
    study = Study(body_in_a_channel(tmp_path / "case", suffix))
    edit(study.case / "system/foamcgmDict", "shape {", f"run {{ start {start}; }} shape {{")
    before = contents(study.case)
    study.sample(values={f"y_{i}_{j}_0": 2 * j - 1 for i in (0, 1) for j in (0, 1)})
    (found,) = study.confirm("train/0", jobs=2).designs
    assert found.way == "meshed afresh from the deformed surface" and contents(study.case) == before
    assert found.cells[1] > 2.5 * found.cells[0] and not found.doubts
    assert len(list(study.case.glob("foamcgmStudy/runs/confirm-*"))) == 2  # both from rest
    mesh = read_mesh(run_of(study, found.runs[1]) / "constant/polyMesh")
    body = mesh.points[mesh.patch_points(next(p for p in mesh.patches if p.name == "body"))]
    radii = np.linalg.norm((body - (2, 0.5, 0)) / (0.5, 1.2 * 0.25, 0.3), axis=1)
    assert np.abs(radii - 1).max() < 0.04
    assert found.second["drag"].relative == pytest.approx(found.first["drag"].relative, rel=0.3)


def least_drag(limit):
    return Goal({"drag": 1}, {"drag": Expression.parse("drag")}, [Limit.parse(limit)], [""])


@pytest.mark.parametrize(("level", "holds"), [(1.2, True), (1.9, False)])
def test_a_limit_by_number_is_judged_on_the_second_meshs_own_value(level, holds):
    own = {"drag": Change(10, 9, 0), "lift": Change(2, 2, 0)}
    other = {"drag": Change(10, 9, 0), "lift": Change(3 if holds else 1.5, 1.5, 0)}
    established, doubts = judge(own, other, least_drag(f"lift>={level}"))
    assert bool(established) == holds != any("it has 1.5" in doubt for doubt in doubts)


def test_a_limit_that_is_missed_by_little_is_stated():
    changes = {"drag": Change(10, 9, 0), "lift": Change(2, 1.97, 0)}
    goal = least_drag("lift>=2")
    assert judge(changes, changes, goal) == ({"drag": -0.1}, [])
    assert "misses lift >= 2: it has 1.97" in near_misses(changes, goal)[0]
    assert near_misses(changes, least_drag("lift>=1.9")) == []


@pytest.mark.parametrize(
    ("first", "second", "lift", "doubt"),
    [
        ((9, 0.01), (9.5, 0.01), 1, None),
        ((9, 0.01), (9.9, 0.01), 1, "and by -0.1 on the second"),
        ((9, 0.01), (10.5, 0.01), 1, "and by +0.5 on the second"),
        ((9, 0.6), (9, 0.01), 1, "within the uncertainty"),
        ((9, 0.01), (9, 0.6), 1, "within the uncertainty"),
        ((9, 0.01), (9, 0.01), 0.9, "misses lift >= reference"),
    ],
)
def test_the_verdict(first, second, lift, doubt):
    own = {"drag": Change(10, *first), "lift": Change(2, 2, 0)}
    other = {"drag": Change(10, *second), "lift": Change(2.5, 2.5 * lift, 0)}
    established, doubts = judge(own, other, least_drag("lift>=reference"))
    if doubt:
        assert not established and doubt in doubts[0]
    else:
        assert established == {"drag": pytest.approx(-0.05)} and not doubts


def test_a_stale_optimum_is_not_confirmed(solved):
    solved.optimize(maximize="drag", n=1, no_confirm=True)
    edit(solved.case / "constant/transportProperties", "nu 0.1", "nu 0.05")
    with pytest.raises(FoamcgmError, match="is stale: constant/transportProperties"):
        solved.confirm()


def test_a_refined_mesh_has_the_set_that_a_source_reads(tmp_path):
    case = channel(tmp_path, FREE + OUTPUTS)
    put(
        case,
        "system/topoSetDict",
        "actions ({ name a; type cellSet; action new; source boxToCell; box (3 0.5 -1) (3.5 1 1); });",
    )
    put(
        case,
        "constant/fvOptions",
        """push { type vectorSemiImplicitSource; selectionMode cellSet; cellSet a;
        volumeMode specific; injectionRateSuSp { U ((1 0 0) 0); } }""",
    )
    openfoam(case, "blockMesh && topoSet && rm system/blockMeshDict system/topoSetDict")
    study = Study(case)
    study.sample(values=BUMP)
    (found,) = study.confirm("train/0").designs
    logs = (run_of(study, run) / "log.simpleFoam" for run in ("train/0000", found.runs[1]))
    own, fine = (
        re.search(r"selected (\d+) cell\(s\) with volume (\S+)", log.read_text()) for log in logs
    )
    assert int(fine[1]) == 4 * int(own[1]) and float(fine[2]) == pytest.approx(float(own[2]))


def test_a_halved_time_step_averages_over_the_same_time(tmp_path):
    study = bumped(tmp_path)
    edit(tmp_path / "system/fvSchemes", "steadyState", "Euler")
    times = "endTime 2; deltaT 0.05; writeInterval 40; application pimpleFoam;"
    edit(tmp_path / "system/controlDict", "functions", f"{times} functions")
    edit(tmp_path / "system/foamcgmDict", "total_x;", "total_x; average 10;")
    (found,) = study.confirm("train/0").designs
    own, fine = (
        np.loadtxt(run_of(study, run) / "postProcessing/forces/0/force.dat")
        for run in ("train/0000", found.runs[1])
    )
    assert "Time = 0.025" in (run_of(study, found.runs[1]) / "log.pimpleFoam").read_text()
    np.testing.assert_allclose(fine[:, 0], own[:, 0])


def test_a_change_from_nearly_zero_is_not_given_in_percent():
    first, second = {"side": Change(1e-9, 0.5, 0.01)}, {"side": Change(-2e-8, 0.4, 0.01)}
    found = Confirmation("a/0000", "", [1, 2], [], first, second, *judge(first, second, None))
    assert list(found.verdict()) == ["Established on both meshes: side +0.4 from nearly zero."]


def test_a_design_is_morphed_if_its_own_mesh_gives_no_clear_answer(tmp_path, monkeypatch):
    first = {"drag": Change(32, 31, 0.02)}
    assert is_undecided(first, {"drag": Change(31, 30.8, 0.8)}, ["drag"])
    assert not is_undecided(first, {"drag": Change(31, 31.2, 0.1)}, ["drag"])  # a clear loss stands
    assert is_undecided(first, {"drag": Change(31, 30.6, 0.3)}, ["drag"])
    assert not is_undecided(first, {"drag": Change(31, 30.95, 0.05)}, ["drag"])  # so does no gain
    monkeypatch.setattr(verdict, "is_undecided", lambda *_: True)
    study = Study(body_in_a_channel(tmp_path, ".stl"))
    study.sample(values={f"y_{i}_{j}_0": 2 * j - 1 for i in (0, 1) for j in (0, 1)})
    (found,) = study.confirm("train/0", jobs=2).designs
    original, design = (read_mesh(run_of(study, run) / "constant/polyMesh") for run in found.runs)
    assert found.way.endswith("and morphed") and original.topology == design.topology
    assert found.second["drag"].relative == pytest.approx(found.first["drag"].relative, rel=0.3)


def test_a_shared_swing_cancels_in_a_difference_and_a_drift_of_one_run_does_not():
    times = np.arange(1.0, 1501)
    for seed in range(20):
        rng = np.random.default_rng(seed)
        held = -0.3 + 0.02 * np.sin(times / rng.uniform(20, 200)) + 0.01 * rng.normal(size=1500)
        assert abs(held[-1] + 0.3) / 4 < doubt_of_difference(times, held, held[-1]) < 0.15
        fading = -np.exp(-times / rng.uniform(200, 2000))  # to no difference at all
        assert 2 * doubt_of_difference(times, fading, fading[-1]) > abs(fading[-1])
