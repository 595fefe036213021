import os
import shutil

import pytest
from support.openfoam import foamcgm
from support.stored import unpacked

from foamcgm.errors import FoamcgmError
from foamcgm.study import Study


def reverse_file_times(case):
    """As `cp -r` or `git clone` may."""
    files = sorted(case.glob("foamcgmStudy/*/*/*.json"), key=lambda path: path.stat().st_mtime_ns)
    for age, path in enumerate(files):
        os.utime(path, (1e9 - age,) * 2)


def latest_of(study):
    return (
        study.predict(outputs_only=True).name,
        study.model().folder.name,
        study.generator().manifest.seed,
    )


def test_the_latest_does_not_depend_on_file_times_or_names(solved):
    for name, seed in (("z", 1), ("a", 2), ("m", 3)):
        solved.train("pca", "train", name=f"pca-{name}", seed=seed)
        solved.fit("train", name=name, method="rbf")
        solved.sample(2, name=name)
    assert latest_of(solved) == ("m", "m", 3)
    reverse_file_times(solved.case)
    assert latest_of(solved) == ("m", "m", 3)
    solved.fit("train", name="z", method="rbf")
    solved.clean("m", everything=True)
    assert latest_of(solved) == ("a", "z", 3)
    shutil.rmtree(solved.case / "foamcgmStudy/models/z")
    assert solved.model().folder.name == "m"


def test_a_failed_fit_does_not_become_the_latest(solved):
    solved.fit("train", name="second", method="rbf")
    with pytest.raises(FoamcgmError, match="time histories"):
        solved.fit("train", name="surrogate", method="mnvae")
    assert solved.model().folder.name == "second"


@pytest.mark.parametrize("first_use", [Study.report, Study.model, Study.run])
def test_a_format_1_study_has_its_order_recorded_at_first_use(tmp_path, first_use):
    study = unpacked(tmp_path, 1, "steady")
    first_use(study)
    reverse_file_times(study.case)
    found = study.run().name, study.model().folder.name, study.generator().manifest.kind
    assert found == ("optimum-1", "optimum", "began")


def test_a_damaged_order_is_mended_as_the_message_says(solved):
    path = solved.case / "foamcgmStudy/latest.json"
    path.write_text("<<<<<<< HEAD")
    assert "Delete that file" in foamcgm(solved.case, "predict", status=1)
    path.unlink()
    assert solved.predict(outputs_only=True).name == "test"
