import os
import re
import shutil

import fluidfoam
import numpy as np
import pytest
from support.openfoam import (
    OUTPUTS,
    SHAPE,
    SPEED,
    channel,
    edit,
    foamcgm,
    openfoam,
    put,
    solid_channel,
)
from support.readers import on_cells, read_case_with_vtk, read_vtu

from foamcgm import FoamcgmError, Model, Study
from foamcgm.foam.fields import read_field
from foamcgm.foam.mesh import read_mesh


def test_openfoam_fluidfoam_and_vtk_read_the_same_prediction(tmp_path):
    study = Study(solid_channel(tmp_path, SHAPE + SPEED + OUTPUTS))
    study.sample(6)
    study.run(jobs=2)
    study.fit()
    study.sample(1, name="new", seed=1)
    case = study.predict("new").folder / "0000"
    predicted = study.model().predict(study.designs("new"))
    ours, theirs = read_vtu(case / "VTK/internal.vtu"), read_case_with_vtk(case, 1.0)
    cells = ours.GetNumberOfCells()
    expected = {name: values[0, :cells].squeeze() for name, values in predicted.fields.items()}
    expected["p_std"] = predicted.field_deviations["p"][0, :cells, 0]
    for name, values in expected.items():
        np.testing.assert_array_equal(on_cells(ours, name), values)
        np.testing.assert_allclose(on_cells(theirs, name), values, rtol=1e-6, atol=1e-30)
        np.testing.assert_allclose(
            fluidfoam.readfield(str(case), "1", name, precision=30).T, values
        )
    floor = on_cells(read_vtu(case / "VTK/floor.vtu"), "p")
    openfoam(case, "foamToVTK -latestTime -name theirs")
    np.testing.assert_allclose(
        on_cells(read_vtu(next(case.glob("theirs/*/internal.vtu"))), "U")[:cells],
        expected["U"],
        atol=1e-6,
    )
    assert floor.min() == pytest.approx(
        float(
            re.search(
                r"min\(floor\) of p = (\S+)",
                openfoam(
                    case,
                    "postProcess -latestTime -func 'patchAverage(name=floor,operation=min,p)' 2>&1",
                ),
            )[1]
        )
    )


def test_a_solver_restarts_from_a_prediction_with_the_designs_own_conditions(solved):
    case = solved.predict("test", only=[2]).folder / "0002"
    speed = solved.designs("test").designs.values(2)["speed"]
    velocity = read_field(case / "1/U", read_mesh(case / "constant/polyMesh"))
    assert velocity.preamble["dimensions"] == "[0 1 -1 0 0 0 0]"
    assert np.all(velocity.conditions["inlet"]["value"].array == [speed, 0, 0])
    assert velocity.conditions["outlet"]["inletValue"] == f"uniform ({speed!r} 0 0)"
    assert velocity.conditions["floor"] == {"type": "noSlip"}
    assert "converged" in openfoam(case, "simpleFoam | tee log.simpleFoam")
    drag = np.loadtxt(case / "postProcessing/forces/1/force.dat")[-1, 1]
    assert drag == pytest.approx(solved.run("test").runs[2].outputs["drag"], rel=1e-4)
    with pytest.raises(FoamcgmError, match="a solver has run in"):
        solved.predict("test")


def test_the_errors_that_fit_prints_are_the_true_ones(solved):
    fitted = solved.fit("train", test="test")
    truth, train = (
        [run.outputs["drag"] for run in solved.run(name).runs] for name in ("test", "train")
    )
    predicted = [
        design.outputs["drag"] for design in solved.predict("test", outputs_only=True).designs
    ]
    error = np.linalg.norm(np.subtract(truth, predicted)) / np.linalg.norm(truth - np.mean(train))
    assert fitted["drag"].test_error == pytest.approx(error) and error < 0.05
    for quantity in fitted.quantities:
        assert quantity.error / 5 < quantity.test_error < 2 * quantity.error < 0.3
        assert quantity.error == pytest.approx(np.hypot(quantity.truncation, quantity.regression))


def test_predicting_needs_no_openfoam_and_a_model_needs_no_case(solved, tmp_path):
    solved.clean()
    bare = os.environ | {"PATH": "/usr/bin:/bin", "FOAMCGM_CACHE": str(tmp_path / "empty")}
    result = foamcgm(solved.case, "predict", "--set", "speed=1.2", "--json", env=bare)
    assert read_vtu(result["view"]).GetNumberOfCells() == 192
    designs = solved.designs("test").designs
    expected = solved.model().predict(solved.designs("test")).outputs["drag"]
    model = Model.load(shutil.move(solved.case / "foamcgmStudy/models/surrogate", tmp_path))
    shutil.rmtree(solved.case)
    assert model.predict(parameters={"speed": 1.2}).outputs["drag"] == pytest.approx(
        result["designs"][0]["outputs"]["drag"]
    )
    moves = designs.basis.deform(np.zeros((50, 3)), designs.coefficients)
    batch = model.predict(parameters=designs.parameters, displacement=moves)
    np.testing.assert_allclose(batch.outputs["drag"], expected)
    assert batch.fields["U"].shape == batch.field_deviations["U"].shape == (6, 192 + 64, 3)


def test_a_design_outside_the_runs_is_refused_unless_asked_for(solved):
    with pytest.raises(
        FoamcgmError, match="speed = 2, and the runs cover 0.5 to 1.5.*--extrapolate"
    ):
        solved.predict(values={"speed": 2})
    far, near = (
        solved.predict(values={"speed": speed}, extrapolate=True).designs[0] for speed in (2, 1)
    )
    assert far.outside and not near.outside and far.deviations["drag"] > 2 * near.deviations["drag"]
    solved.sample(name="wild", values={"y_2_0_0": 6, "y_2_1_0": 6})
    with pytest.raises(FoamcgmError, match="its shape is"):
        solved.predict("wild")
    assert (
        len(solved.predict("test", values={"speed": [0.6, 0.7]}, outputs_only=True).designs) == 12
    )


def test_paraviews_reader_takes_the_initial_fields_of_a_predicted_case(tmp_path):
    study = Study(channel(tmp_path, SHAPE + OUTPUTS))
    (tmp_path / "constant/inflow").write_text("speed #eval{ 3/2 };")
    edit(tmp_path / "0.orig/U", "speed 1;", '#include "<constant>/inflow"\n')
    for name in "Up":  # nor does it know OpenFOAM's own files
        edit(
            tmp_path / "0.orig" / name,
            '#includeEtc "caseDicts/setConstraintTypes"',
            '"front|back" { type empty; }',
        )
    study.sample(3)
    study.run()
    study.fit()
    case = study.predict(only=[0]).folder / "0000"
    assert set(on_cells(read_case_with_vtk(case, 0), "U")[:, 0]) == {1.5}


def test_errors_are_given_at_the_patches_and_in_a_region_of_the_users(solved):
    regions = (
        "regions { upper { box { origin (0 0.5 -1); size (9 1 2); } } out { patches (outlet); } }"
    )
    edit(solved.case / "system/foamcgmDict", "outputs", f"{regions} outputs")
    fitted = solved.fit("train")
    assert list(fitted["U"].regions) == ["near them", "upper", "out"]  # it is zero on the floor
    snapshots = solved.case / "foamcgmStudy/snapshots"
    train, test = (
        np.array([np.load(path)[-1] for path in sorted(snapshots.glob(f"{name}/*/p.npy"))])
        for name in ("train", "test")
    )
    floor = slice(192 + 16, 192 + 40)
    missed = (solved.model().predict(solved.designs("test")).fields["p"] - test)[:, floor]
    error = np.linalg.norm(missed) / np.linalg.norm((test - train.mean(axis=0))[:, floor])
    assert 0.3 < fitted["p"].regions["patches"] / error < 3
    edit(solved.case / "system/foamcgmDict", "(0 0.5 -1)", "(0 5 -1)")
    with pytest.raises(FoamcgmError, match="upper: the region is empty"):
        solved.fit("train")


def test_a_transported_field_is_stored_and_written(solved):
    fitted = solved.fit("train", test="test", method="transport")
    assert (fitted["p"].method, fitted["drag"].method) == ("transport", "gpr")
    assert fitted["p"].test_error < 0.3 and solved.predict("test", only=[0]).ok


def test_no_answer_is_given_where_the_runs_failed(tmp_path):
    study = Study(channel(tmp_path, SPEED + OUTPUTS))
    study.sample(12)
    study.run(jobs=2)
    speeds = study.designs("train").designs.parameters["speed"]
    for number in np.flatnonzero((speeds > 1.3) | (np.abs(speeds - 0.9) < 0.15)):
        path = tmp_path / f"foamcgmStudy/snapshots/train/{number:04d}/run.json"
        edit(path, '"state": "done"', '"state": "diverged"')
    study.fit()
    for speed, cause in (
        (1.5, "the runs cover 0.5 to 1.[23]"),
        (0.9, "nearest to its parameters failed"),
    ):
        with pytest.raises(FoamcgmError, match=cause):
            study.predict(values={"speed": speed}, outputs_only=True)
    assert study.predict(values={"speed": [0.5, 1.2]}, outputs_only=True).ok


def test_one_generators_codes_are_not_taken_for_anothers(solved):
    for name, seed in (("one", 0), ("other", 1)):
        solved.train("pca", "train" if seed else "test", latent=2, name=name)
        solved.sample(5, name=f"of-{name}", origin=name)
    solved.run("of-one", jobs=2)
    solved.fit("of-one", inputs="variables")
    assert solved.predict("of-one", outputs_only=True).ok
    with pytest.raises(FoamcgmError, match="only designs from the source"):
        solved.predict("of-other", outputs_only=True, extrapolate=True)


def test_a_test_run_outside_the_training_runs_is_named(tmp_path):
    study = Study(channel(tmp_path, SPEED + OUTPUTS))
    for name, speeds in (("train", [0.6, 0.7, 0.8, 0.9]), ("test", [0.75, 1.4])):
        study.sample(name=name, values={"speed": speeds})
        study.run(name, jobs=2)
    assert study.fit("train", test="test").beyond == ["test/0001"]


def test_a_front_is_moved_on_a_mesh_of_one_dimension(tmp_path):
    case = channel(tmp_path, SPEED + "fields (T);", cells="(100 1 1)", roof="empty")
    edit(case / "system/blockMeshDict", "floor { type wall;", "floor { type empty;")
    ends = 'outlet { type zeroGradient; } "floor|roof|front|back" { type empty; } inlet'
    front = f"boundaryField {{ {ends} {{ type fixedValue; value uniform 1; }} }}"
    put(
        case,
        "0.orig/T",
        "dimensions [0 0 0 0 0]; internalField uniform 0;" + front,
        "volScalarField",
    )
    flow = "speed 1; dimensions [0 1 -1 0 0]; internalField uniform ($speed 0 0);"
    put(
        case,
        "0.orig/U",
        flow + f"boundaryField {{ {ends} {{ type zeroGradient; }} }}",
        "volVectorField",
    )
    (case / "0.orig/p").unlink()
    put(case, "constant/transportProperties", "DT 1e-4;")
    control = "application scalarTransportFoam; startFrom latestTime; stopAt endTime; endTime 2;"
    put(case, "system/controlDict", control + "deltaT 0.01; writeControl runTime; writeInterval 2;")
    edit(case / "system/fvSchemes", "steadyState", "Euler")
    edit(case / "system/fvSchemes", "div(phi,U) bounded Gauss upwind", "div(phi,T) Gauss vanLeer")
    put(
        case,
        "system/fvSolution",
        "solvers { T { solver PBiCGStab; preconditioner DILU; } } SIMPLE {}",
    )
    study = Study(case)
    for seed, (name, count) in enumerate((("train", 6), ("test", 3))):
        study.sample(count, name=name, seed=seed)
        study.run(name, jobs=2)
    moved = study.fit("train", test="test")["T"]
    assert moved.method == "transport"
    assert moved.test_error < 0.5 * study.fit("train", test="test", method="gpr")["T"].test_error


def test_shapes_run_at_two_speeds_are_judged_as_new_shapes_and_speeds_fare(tmp_path):
    study = Study(channel(tmp_path / "case", SHAPE + SPEED + OUTPUTS))
    study.sample(12, name="test", seed=1)
    study.sample(5, name="shapes")
    names = study.designs("shapes").designs.variables
    shapes = np.transpose(list(names.values()))
    rows = [",".join(map(str, [*shape, speed])) for shape in shapes for speed in (0.5, 1.5)]
    (tmp_path / "grid.csv").write_text("\n".join([",".join([*names, "speed"]), *rows]))
    study.sample(table=tmp_path / "grid.csv", name="grid")
    study.run("test", jobs=2)
    study.run("grid", jobs=2)
    fitted = study.fit(on=["grid"], test=["test"])
    assert any("only two values of speed" in str(block) for block in fitted.blocks())
    for quantity in fitted.quantities:
        assert quantity.error > quantity.test_error / 2 and quantity.test_coverage > 0.75
