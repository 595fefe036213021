import re

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from support.openfoam import edit, openfoam

from foamcgm import Study


@pytest.mark.parametrize("heave_hardening", [0.09, 1e5])  # with the second, that spring matters
def test_the_springs_match_an_ode_without_aerodynamics(tmp_path, heave_hardening):
    Study(tmp_path).init(template="limitCycleAirfoil")
    edit(tmp_path / "constant/structure", "0.09;", f"{heave_hardening};")
    edit(tmp_path / "constant/dynamicMeshDict", "\nmass ", "\ntest yes;\nmass ")
    edit(tmp_path / "system/controlDict", "endTime         5;", "endTime 0.8;")
    edit(tmp_path / "system/controlDict", "writeInterval   0.01;", "writeInterval 1;")
    size = tmp_path / "system/meshSize"  # the mesh plays no part
    size.write_text(re.sub(r"(along\d|away|\w+Grading) +\d+", r"\1 1", size.read_text()))
    openfoam(tmp_path, "blockMesh && cp -r 0.orig 0 && ./Allsprings && moveDynamicMesh")
    table = (tmp_path / "postProcessing/motion/0/sixDoFRigidBodyState.dat").read_text()
    times, centre, turn = np.loadtxt(re.sub("[()]", "", table).splitlines(), usecols=(0, 5, 9)).T

    mass, offset, inertia = 12.387, 0.01064, 0.05
    masses = np.array([[mass, -mass * offset], [-mass * offset, inertia]])

    def rates(_, state):
        """Heave of the elastic axis upwards, and pitch nose up."""
        heave, pitch, heave_rate, pitch_rate = state
        force = 2860 * (heave + heave_hardening * heave**3) + 27.43 * heave_rate
        moment = 2.57 * (pitch + 500 * pitch**3) + 0.036 * pitch_rate
        return [heave_rate, pitch_rate, *np.linalg.solve(masses, [-force, -moment])]

    start = [0, 0, 2 * offset, 2]  # the centre of mass is at rest
    exact = solve_ivp(rates, (0, times[-1]), start, t_eval=times, rtol=1e-9, atol=1e-12).y
    errors = [
        np.abs(ours - theirs).max() / np.abs(theirs).max()
        for ours, theirs in ((centre - offset * np.sin(turn), exact[0]), (-turn, exact[1]))
    ]
    print(f"heave {errors[0]:.2%}, pitch {errors[1]:.2%}")
    assert max(errors) < 0.01


@pytest.mark.parametrize("size", ["small", pytest.param("paper", marks=pytest.mark.slow)])
@pytest.mark.parametrize("template", ["plungingAirfoil", "limitCycleAirfoil"])
def test_it_meshes_and_the_solver_starts(tmp_path, template, size):
    study = Study(tmp_path)
    study.init(template=template, size=size)
    checked = study.check()
    assert checked.ok and not checked.notes and (checked.cells > 19_000) == (size == "paper")
    assert "Mesh OK" in openfoam(tmp_path, "blockMesh && checkMesh")


def solved(case, template, name, learnt, unseen):
    study = Study(case)
    study.init(template=template)
    for label, values in (("train", learnt), ("test", unseen)):
        study.sample(name=label, values={name: values})
        assert study.run(label, jobs=2).ok
    return study


@pytest.mark.slow
def test_plunging_between_the_papers_amplitudes(tmp_path):
    study = solved(tmp_path, "plungingAirfoil", "amplitude", np.arange(5, 15) / 100, 0.095)
    # The aim for the default is an L2 error of 0.4%. It reaches 0.47%, and must not get worse.
    for method, l2, peak_to_peak in (("auto", 0.0048, 0.01), ("mnvae", 0.01, 0.03)):
        velocity = study.fit("train", test="test", method=method).scores[-1].fields["U"]
        assert velocity["l2"] < l2 and velocity["peak_to_peak"] < peak_to_peak


@pytest.mark.slow
def test_limit_cycle_between_the_papers_speeds(tmp_path):
    study = solved(tmp_path, "limitCycleAirfoil", "speed", np.arange(20, 46, 5), 32.5)
    score = study.fit("train", test="test").scores[-1]
    velocity = score.fields["U"]
    assert velocity["l2"] < 0.015 and velocity["fluctuation"] < 0.1
    assert velocity["frequency"] < 0.0035
    for theirs, ours in score.outputs.values():
        assert ours == pytest.approx(theirs, rel=0.01)
