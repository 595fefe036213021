import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support.openfoam import OUTPUTS, SHAPE, channel, foamcgm

from foamcgm import plugins
from foamcgm.foam.mesh import read_mesh
from foamcgm.study import Study
from foamcgm.study.campaign import Campaign
from foamcgm.study.results import Run

PACKAGE = Path(__file__).parent.parent / "tutorials/plugin"
SPAN = "constraints { span { start (1.5 0 0); end (2.5 0 0); } }"


def test_the_tutorials_package_adds_a_constraint_and_a_regressor(tmp_path):
    install = ["install", "-q", "--no-deps", "--no-build-isolation", "--target", tmp_path / "site"]
    subprocess.run([sys.executable, "-m", "pip", *install, PACKAGE], check=True)
    case = channel(tmp_path / "case", SHAPE.replace("preserve (volume);", SPAN) + OUTPUTS)
    assert "no constraint 'span'" in foamcgm(case, "sample", status=1)
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    foamcgm(case, "sample", "-n", 12, env=environment)
    foamcgm(case, "run", env=environment)
    compared = foamcgm(case, "fit", "--json", env=environment)["quantities"][0]["tried"]
    assert list(compared) == ["gpr", "plane"]
    fitted = foamcgm(case, "fit", "--method", "plane", "--json", env=environment)
    assert {one["method"] for one in fitted["quantities"]} == {"plane"}
    assert max(one["error"] for one in fitted["quantities"]) < 0.5
    foamcgm(case, "predict", "train", "--only", 0, env=environment)
    before, after = (
        read_mesh(case / "foamcgmStudy" / folder / "constant/polyMesh").points
        for folder in ("reference", "runs/train/0003")
    )
    a, b = (np.linalg.norm(before - [x, 0, 0], axis=1).argmin() for x in (1.5, 2.5))
    assert np.linalg.norm(after[b] - after[a]) == pytest.approx(1, rel=1e-12)
    assert abs(after[a, 1]) > 1e-3


def in_reverse(campaign: Campaign, numbers: list[int], jobs: int) -> Iterator[Run]:
    yield from map(campaign.execute, reversed(numbers))


def test_a_runner_needs_only_its_protocol(tmp_path, monkeypatch):
    point = SimpleNamespace(load=lambda: in_reverse)
    monkeypatch.setitem(plugins.installed("runner"), "reverse", point)
    remarks = []
    study = Study(channel(tmp_path), lambda label, done, total, remark: remarks.append(remark))
    study.sample(2)
    assert study.run(runner="reverse").ok
    assert remarks[-2:] == ["0001 done", "0000 done"]
