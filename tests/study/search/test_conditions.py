"""Objectives and limits over operating conditions, and trimming, beside runs made by hand."""

import re
import shutil

import pytest
from scipy.optimize import newton
from support.openfoam import channel, edit, foamcgm, last_drag, openfoam

from foamcgm import FoamcgmError, Study

SETTINGS = """shape
{
    patches (floor); box { origin (0.9 -0.25 0); size (2.2 0.5 0.1); } lattice (6 1 1); amplitude (0 0.5 0);
    constraints { cellar { type inside; box { origin (-1 -0.04 0); size (6 1 1); } } }
}
parameters
{
    speed { file "0/U"; entry speed; range (0.5 1.5); }
    nu { file "constant/transportProperties"; entry nu; range (0.08 0.2); }
}
conditions { warm { nu 0.1; } cold { nu 0.18; } }
fields (p);
outputs { drag { function forces; column total_x; } flow { type flowRate; patch outlet; } }
"""


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    study = Study(
        channel(tmp_path_factory.mktemp("conditions") / "case", SETTINGS, cells="(16 6 1)")
    )
    study.sample(14)
    study.run(jobs=2)
    study.fit()
    return study.case


@pytest.fixture
def case(fitted, tmp_path):
    return shutil.copytree(fitted, tmp_path / "case")


def drag_at(speed, nu, folder, mesh=None):
    case = channel(folder / f"{speed}-{nu}-{bool(mesh)}", None, cells="(16 6 1)")
    edit(case / "0.orig/U", "speed 1;", f"speed {speed};")
    edit(case / "constant/transportProperties", "nu 0.1", f"nu {nu}")
    openfoam(case, "cp -r 0.orig 0 && blockMesh")
    if mesh:
        shutil.copy(mesh / "constant/polyMesh/points", case / "constant/polyMesh")
    openfoam(case, "simpleFoam")
    return last_drag(case)


def test_the_gain_at_a_trim_is_that_over_a_control_trimmed_by_hand(case, tmp_path):
    asked = {"maximize": "mean(flow)", "limits": "drag==0.3", "vary": "speed", "n": 8, "jobs": 2}
    found = Study(case).optimize(**asked)
    (best,), flows = found.best, {}
    for name, mesh in (("control", None), ("best", found.folder / "best")):
        speeds = [
            newton(
                lambda u, nu=nu, mesh=mesh: drag_at(u, nu, tmp_path, mesh) - 0.3,
                0.8,
                x1=1.0,
                tol=2e-3,
            )
            for nu in (0.1, 0.18)
        ]
        flows[name] = 0.1 * sum(speeds) / 2
    gain = flows["best"] / flows["control"] - 1
    assert gain > 0.015 and found.change(best, "mean(flow)") == pytest.approx(gain, abs=2e-3)
    assert best.parameters["warm.speed"] > 1.3 * best.parameters["cold.speed"]
    assert found.ok and found.confirmations[0].second["cold.drag"].design == pytest.approx(0.3)
    sets = {path.name for path in (case / "foamcgmStudy/designs").iterdir()}
    assert Study(case).optimize(**asked).best[0].design == best.design
    assert sets == {path.name for path in (case / "foamcgmStudy/designs").iterdir()}


def test_the_worst_case_and_a_control_that_breaks_a_limit(case, tmp_path):
    level = 0.99 * drag_at(1, 0.1, tmp_path)
    words = "--minimize", "max(drag)", "--limit", f"warm.drag<={level}", "-n", 4, "--no-confirm"
    assert "The unmorphed design breaks warm.drag <=" in foamcgm(case, "optimize", *words)
    found = foamcgm(case, "optimize", *words, "--json")
    solved = drag_at(1, 0.18, tmp_path, case / "foamcgmStudy/optimization/optimum/best")
    assert found["best"][0]["outputs"]["max(drag)"] == pytest.approx(solved, rel=1e-6)
    assert re.search(r"(?s)max\(drag\).*design breaks", foamcgm(case, "report"))
    edit(case / "system/foamcgmDict", "nu 0.18", "nu 0.15")
    assert "the condition 'cold' has changed" in foamcgm(case, "confirm", status=1)


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"minimize": "drag"}, r"at each of warm, cold. Write warm.drag, mean\(drag\)"),
        ({"minimize": "hot.drag"}, "no condition 'hot'"),
        ({"minimize": "warm.drg"}, "Did you mean 'drag'"),
        ({"minimize": "warm.flow", "limits": "drag==1"}, "needs a parameter to trim"),
        ({"minimize": "warm.flow", "limits": "warm.drag==cold.drag"}, "at one condition"),
        ({"minimize": "warm.flow", "vary": "nu"}, "a condition sets nu"),
        ({"minimize": "sum(flow)", "n": 1}, "each design takes 2 runs"),
    ],
)
def test_what_is_unclear_is_refused(fitted, asked, message):
    with pytest.raises(FoamcgmError, match=message):
        Study(fitted).optimize(**asked)
