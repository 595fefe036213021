"""Studies that earlier releases wrote keep opening, whole."""

import json

import numpy as np
import pytest
from support.openfoam import edit, foamcgm, put, script
from support.stored import answers, unpacked

from foamcgm.errors import FoamcgmError
from foamcgm.study import store
from foamcgm.study.manifests import read_manifest
from foamcgm.study.manifests.runs import RunMarker
from foamcgm.study.results.status import staleness
from foamcgm.study.surrogates.model import Model


@pytest.mark.parametrize("name", ["steady", "unsteady"])
@pytest.mark.parametrize("version", range(1, store.FORMAT + 1))
def test_a_stored_study_gives_its_answers_and_can_go_on(tmp_path, version, name):
    study = unpacked(tmp_path, version, name)
    assert staleness(study.status()) == []
    expected, found = json.loads((study.case / "answers.json").read_text()), answers(study)
    assert found.keys() == expected.keys() and len(found) >= 3
    for model, values in expected.items():
        np.testing.assert_allclose(found[model], values, rtol=1e-4, atol=1e-5, err_msg=model)
    assert study.run("train").worked_on == 0
    assert study.fit("train", method="rbf", name="again").runs >= 5
    assert study.predict("train", only=[1]).ok
    assert "cannot be shown" not in study.report().page.read_text()


def test_a_newer_format_is_refused(tmp_path):
    case = unpacked(tmp_path, store.FORMAT, "steady").case
    path = case / "foamcgmStudy/models/gpr/model.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": store.FORMAT + 1}))
    assert "Upgrade foamcgm" in foamcgm(case, "status", status=1)


def test_loading_a_model_runs_no_pickle(tmp_path):
    study = unpacked(tmp_path, store.FORMAT, "steady")
    path = study.case / "foamcgmStudy/models/gpr/rows.npy"
    np.save(path, np.array([{}], dtype=object), allow_pickle=True)
    assert "damaged" in foamcgm(study.case, "sensitivity", "--model", "gpr", status=1)


@pytest.mark.parametrize("version", range(1, store.FORMAT + 1))
def test_repeating_a_stored_studys_commands_makes_nothing_anew(tmp_path, version):
    study = unpacked(tmp_path, version, "steady")
    kinds = ("designs/*/set.json", "models/*/model.json", "snapshots/*/*/run.json")

    def stored():
        return {
            p: p.read_bytes() for kind in kinds for p in study.case.glob(f"foamcgmStudy/{kind}")
        }

    before = stored()
    study.sample(10)
    study.sample(2, name="generated", origin="vae")
    study.train("vae", "shapes", latent=2, epochs=30)
    assert [run.design for run in study.optimize(minimize="drag", n=1).history] == [
        "optimum-1/0000"
    ]
    assert stored() == before


def test_a_format_1_model_is_fitted_again_with_its_own_options(tmp_path):
    study = unpacked(tmp_path, 1, "steady")
    study.refine(1, model="rbf")
    fitted = study.model("rbf").fitted
    assert (fitted.runs, fitted["p"].method, fitted["p"].rank) == (11, "rbf", 2)


def test_format_1_test_scores_regimes_and_markers_are_migrated(tmp_path):
    """The parts of the format that the fixture happens to lack."""
    folder = unpacked(tmp_path, 1, "unsteady").case / "foamcgmStudy/models/spline"
    old = json.loads((folder / "model.json").read_text())
    old["outputs"]["lift"]["test"] = {"test_error": 0.25, "test_coverage": 0.5}
    old["unsteady"]["test"] = {"U": {"test_error": float("nan"), "test_coverage": 0.75}}
    old["test"] = ["held"]
    old["options"]["paper"] = True
    old["outputs.periodic"] = {
        "lift": {k: v for k, v in old["outputs"]["lift"].items() if k != "test"}
    }
    (folder / "model.json").write_text(json.dumps(old))
    model = Model.load(folder)
    assert (model.fitted["lift"].test_error, model.fitted["U"].test_coverage) == (0.25, 0.75)
    assert (model.manifest.options.test, model.manifest.options.preset) == (("held",), "paper")
    assert (
        model.manifest.unsteady.regimes[0].outputs["lift"].solved
        == old["outputs"]["lift"]["solved"]
    )

    marker = {"format": 1, "set": "a", "solve_inputs": {"0/U": "b"}, "facts": {"seconds": 2.5}}
    (tmp_path / "marker").write_text(json.dumps(marker))
    expected = RunMarker(set="a", solve_inputs={"0/U": "b"}, seconds=2.5)
    assert read_manifest(tmp_path / "marker", RunMarker) == expected


@pytest.mark.parametrize(
    ("file", "change", "cause"),
    [
        ("designs/train/set.json", {"count": "ten"}, "$.count"),
        ("designs/train/set.json", {"request": {}}, "`from`"),
        ("snapshots/train/0003/run.json", {"outputs": {"drag": None}}, "$.outputs"),
        ("snapshots/train/0003/run.json", {"times": []}, "no times"),
        ("models/gpr/model.json", {"domain": []}, "$.domain"),
        ("models/gpr/model.json", {"options": {"preset": "x"}}, "no preset 'x'"),
        ("models/vae/model.json", {"quality": {}}, "$.quality"),
        ("reference/reference.json", {"format": 0}, "format 0"),
    ],
)
def test_a_damaged_manifest_is_named_with_its_key(tmp_path, file, change, cause):
    study = unpacked(tmp_path, store.FORMAT, "steady")
    path = study.case / "foamcgmStudy" / file
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(FoamcgmError) as refusal:
        study.status()
    assert f"{file} is damaged" in str(refusal.value) and cause in str(refusal.value)


@pytest.mark.parametrize("version", [1, 2])
def test_an_earlier_studys_runs_are_judged_by_meaning_from_its_first_use_on(tmp_path, version):
    study = unpacked(tmp_path, version, "steady")
    assert study.run("train").worked_on == 0
    edit(study.case / "system/fvSolution", "solvers", "/* checked */ solvers")
    put(study.case, "system/sampleDict", "")
    assert staleness(study.status()) == []
    put(study.case, "constant/dynamicMeshDict", "dynamicFvMesh staticFvMesh;")
    assert "constant/dynamicMeshDict" in staleness(study.status())[0]


def test_an_earlier_studys_runs_are_stale_if_they_left_out_a_step(tmp_path):
    study = unpacked(tmp_path, 1, "steady")
    faster = "foamDictionary 0/U -entry boundaryField/inlet/value -set 'uniform (2 0 0)'"
    script(study.case, f"blockMesh\nrestore0Dir\n{faster}\nsimpleFoam")
    with pytest.raises(FoamcgmError, match="runs of 'train' are stale: steps"):
        study.fit("train")
    assert study.fit("train", use_stale=True).runs == 10
