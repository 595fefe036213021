"""Studies that earlier releases wrote keep opening, whole."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest
from support.openfoam import foamcgm
from support.stored import answers

from foamcgm import Study
from foamcgm.study import store
from foamcgm.study.ledger.status import staleness

FIXTURES = Path(__file__).parents[2] / "fixtures"


def unpacked(folder, version, name):
    with tarfile.open(FIXTURES / f"format{version}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return Study(folder / name)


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
