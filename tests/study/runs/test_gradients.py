"""Adjoint gradients, beside central differences of simpleFoam."""

import numpy as np
import pytest
from support.openfoam import channel, edit, filtered_channel, foamcgm, put

from foamcgm import FoamcgmError, Study
from foamcgm.foam.mesh import read_mesh

SHAPE = """shape { patches (floor); box { origin (0.9 -0.25 -1); size (2.2 1 2); } lattice (7 2 1); amplitude (0 0.2 0); }
fields (p);
"""
OUTPUTS = """outputs
{
    loss { type totalPressureLoss; inlet inlet; outlet outlet; rho 1.2; }
    lift { type force; patches (floor); direction (0 2 0); scale 3; }
    pitch { type moment; patches (floor); axis (0 0 1); point (1 0.5 0); }
    head { type mean; field p; patch inlet; }
    drag { function forces; column total_x; }
    ratio { expression "lift/loss"; }
    even { type uniformity; patch outlet; }
}
"""
SOLVED = ["loss", "lift", "pitch", "head", "drag"]


def misses(study, outputs, **asked):
    """Of each output's gradient, over three moves of a bump that is there already."""
    names = ["y_2_0_0", "y_3_0_0", "y_4_0_0"]
    rows = np.array([0.5, 1, 0.3]) + 0.1 * np.vstack([np.zeros(3), np.eye(3), -np.eye(3)])
    table = study.case.parent / "moves.csv"
    np.savetxt(table, rows, delimiter=",", header=",".join(names), comments="")
    study.sample(table=table)
    runs = study.run(jobs=2).runs
    assert study.run(only=[0], gradients=outputs, **asked).ok
    folder = study.case / "foamcgmStudy"
    points = [read_mesh(folder / f"runs/train/{r.id}/constant/polyMesh").points for r in runs]
    found = {}
    for record in folder.glob("gradients/train/0000/*/gradient.json"):
        name = next(name for name in outputs if f'"{name}"' in record.read_text())
        derivatives = np.load(record.with_name("derivatives.npy"))
        ours = [np.sum(derivatives * (points[at] - points[at + 3])) for at in (1, 2, 3)]
        solved = np.array([runs[at].outputs[name] - runs[at + 3].outputs[name] for at in (1, 2, 3)])
        found[name] = np.linalg.norm(ours - solved) / np.linalg.norm(solved)
    assert found.keys() == set(outputs)
    return found


def fine_channel(folder, settings=SHAPE + OUTPUTS, **options):
    case = channel(folder / "case", settings, cells="(80 24 1)", **options)
    edit(case / "system/fvSchemes", "Gauss upwind", "Gauss linearUpwind grad(U)")
    edit(case / "constant/transportProperties", "nu 0.1", "nu 0.02")
    return case


@pytest.mark.parametrize(
    ("options", "outputs"),
    [
        ({}, SOLVED),
        ({"roof": "symmetryPlane"}, ["loss", "drag"]),
        ({"sides": "wedge"}, ["loss", "drag"]),
    ],
)
def test_laminar_gradients_are_the_solvers_own_differences(tmp_path, options, outputs):
    found = misses(Study(fine_channel(tmp_path, **options)), outputs)
    assert max(found.values()) < (0.06 if "sides" in options else 0.03), found


def test_ranks_give_the_same_gradient(tmp_path):
    settings = SHAPE + OUTPUTS + "run { ranks 2; }"
    assert misses(Study(fine_channel(tmp_path, settings)), ["loss"])["loss"] < 0.03


def test_the_airfoils_turbulent_lift_gradient_is_near(tmp_path):
    study = Study(tmp_path / "case")
    study.init(template="airfoil")
    edit(study.case / "system/foamcgmDict", "(0 0.12 0)", "(0 0.03 0)")
    assert misses(study, ["lift"])["lift"] < 0.2


def test_a_fit_learns_from_gradients(tmp_path):
    settings = SHAPE.replace("(7 2 1);", "(12 2 1); sampling independent;") + OUTPUTS
    study = Study(fine_channel(tmp_path, settings))
    study.sample(10, name="test", seed=1)
    study.run(jobs=2)
    study.sample(4)
    study.run(jobs=2)
    plain = study.fit("train", test="test")
    printed = foamcgm(study.case, "run", "train", "--gradients", "auto", "-j", 2)
    assert "Gradients of loss in 4 runs." in printed and "even in 0 runs; none in" in printed
    sloped = study.fit("train", test="test")
    for name in ("loss", "ratio"):
        assert sloped[name].method == "adjoint"
        assert sloped[name].test_error < min(0.1, plain[name].test_error / 2)
    assert study.sensitivity("loss").outputs[0].uncertainty < 0.2
    logs = {
        path: path.stat().st_mtime_ns for path in study.case.glob("foamcgmStudy/gradients/**/log.*")
    }
    study.run("train", gradients="auto")
    assert len(logs) == 20 and logs == {path: path.stat().st_mtime_ns for path in logs}
    edit(study.case / "system/foamcgmDict", "rho 1.2", "rho 2.4")
    study.run("train")
    assert study.fit("train")["loss"].method != "adjoint"


def test_a_source_that_the_adjoint_leaves_out_is_refused(tmp_path):
    settings = """shape { patches (bump); lattice (6 1 1); amplitude (0 0.1 0); }
    outputs { loss { type totalPressureLoss; inlet inlet; outlet outlet; } }"""
    put(filtered_channel(tmp_path), "system/foamcgmDict", settings)
    printed = foamcgm(tmp_path, "run", "reference", "--gradients", "loss", status=1)
    assert "leaves out what constant/fvOptions adds" in printed
    with pytest.raises(FoamcgmError, match="Did you mean 'loss'"):
        Study(tmp_path).run("reference", gradients="los")
