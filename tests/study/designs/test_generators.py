import re
import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import load_file
from support.openfoam import (
    OUTPUTS,
    SHAPE,
    SPEED,
    channel,
    command_line,
    edit,
    foamcgm,
    openfoam,
    solid_channel,
)

from foamcgm import FoamcgmError, Study
from foamcgm.foam.surfaces import write_surface
from foamcgm.generative.pca import Pca
from foamcgm.geometry.polygons import Polygons
from foamcgm.geometry.surface import Surface
from foamcgm.study.designs import train as generator_training

PLAIN = "shape { patches (floor); preserve (volume); }\n"


def checked_volume(case):
    said = openfoam(case, "checkMesh")
    assert "Mesh OK" in said
    return float(re.search(r"Total volume = (\S+)\. ", said)[1])


def volume_of(study, design):
    study.morph(design)
    volume = checked_volume(study.case)
    study.morph(restore=True)
    return volume


def bump(points, heights):
    """Rises between x = 1 and 3. The second part has no volume, and the third is sideways."""
    x = np.clip(points[:, 0] - 2, -1, 1)
    window = np.cos(np.pi * x / 2) ** 2 * (np.abs(x) < 1)
    parts = [
        np.outer(window, [0, 1, 0]),
        np.outer(window * x, [0, 1, 0]),
        np.outer(window, [1, 0, 0.1]),
    ]
    return np.tensordot(heights, parts, axes=1)


def sheets(folder, heights, level=0.0):
    """Triangles that lie on the floor, are wider and longer than it, and share no point with it."""
    x, z = np.meshgrid(np.linspace(-0.3, 4.3, 71), np.linspace(-0.2, 0.3, 9), indexing="ij")
    points, index = (
        np.column_stack([x.ravel(), level + 0 * x.ravel(), z.ravel()]),
        np.arange(x.size).reshape(x.shape),
    )
    a, b, c, d = index[:-1, :-1], index[1:, :-1], index[1:, 1:], index[:-1, 1:]
    sheet = Surface(points, Polygons.regular(np.stack([a, b, c, a, c, d], axis=-1).reshape(-1, 3)))
    folder.mkdir()
    for number, one in enumerate(heights):
        write_surface(folder / f"{number}.stl", sheet, points + bump(points, one))
    return folder


def test_generated_designs_are_run_fitted_predicted_and_compared(solved):
    case = solved.case
    made = foamcgm(case, "train", "vae", "--latent", "2", "--epochs", "40", "--json")
    assert made["quality"]["valid_meshes"] == 100 and made["quality"]["residuals"]["volume"] < 1e-12
    stored = load_file(case / "foamcgmStudy/models/vae/quality.safetensors")
    assert [len(stored[k]) for k in ("training/area", "generated/area", "loss/divergence")] == [
        24,
        1000,
        40,
    ]
    words = command_line("sample", "--from", "vae", "-n", "5", "--name", "new")[1:]
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *words],
        cwd=case,
        capture_output=True,
        text=True,
        check=True,
    )
    assert "torch" not in done.stderr
    assert (
        (case / "foamcgmStudy/designs/new/designs.csv").read_text().startswith("id,speed,z_0,z_1\n")
    )
    predicted, runs = solved.predict("new", outputs_only=True), solved.run("new")
    drags = [run.outputs["drag"] for run in runs.runs]
    np.testing.assert_allclose([one.outputs["drag"] for one in predicted.designs], drags, rtol=0.05)
    assert checked_volume(case / "foamcgmStudy/runs/new/0003") == pytest.approx(0.4, rel=1e-12)
    assert solved.fit(["train", "new"]).runs == 29
    drag = foamcgm(case, "compare", "train", "new", "--json")["outputs"]["drag"]
    assert (
        drag["means"][1] == pytest.approx(np.mean(drags)) and drag["distance"] < 3 * drag["floor"]
    )


def test_shapes_are_encoded_and_interpolated(solved):
    solved.train("pca", ["train", "test"], latent=2)
    solved.sample(3, name="new", origin="pca", export="obj")
    generator, designs = solved.generator("pca"), solved.designs("new").designs
    code = [designs.variables[name][1] for name in generator.names]
    for shape in ("new/0001", solved.case / "foamcgmStudy/designs/new/0001.obj"):
        np.testing.assert_allclose(generator.encode(shape), code, atol=1e-3)
    ends = designs.basis.deform(generator.shapes.surface.points, designs.coefficients[:2])
    np.testing.assert_allclose(
        generator.interpolate("new/0", ends[1], 3), [ends[0], ends.mean(0), ends[1]], atol=1e-4
    )
    with pytest.raises(FoamcgmError, match="2 finite numbers"):
        generator.decode([1, 2, 3])


def test_a_generator_goes_stale_with_the_shape_only(solved):
    assert solved.train("pca").seconds == solved.train("pca").seconds  # not trained again
    edit(solved.case / "system/foamcgmDict", "(0.5 1.5)", "(0.5 1.6)")
    assert solved.sample(2, name="new", origin="pca").count == 2
    edit(solved.case / "system/foamcgmDict", "(volume)", "(volume area)")
    assert {model.name: model.changes for model in solved.status().models}["pca"] == [
        "shape/preserve"
    ]
    with pytest.raises(FoamcgmError, match="'pca' is stale: shape/preserve"):
        solved.sample(2, name="other", origin="pca")
    with pytest.raises(FoamcgmError, match="no generator 'pac'. Did you mean 'pca'"):
        solved.sample(2, name="other", origin="pac")


def test_interrupted_training_goes_on_where_it_stopped(solved, monkeypatch):
    epochs = []

    def interrupt(label, done, total, remark):
        epochs.extend([done] * label.startswith("Training"))
        if epochs == [1, 2]:
            raise KeyboardInterrupt

    monkeypatch.setattr(generator_training, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        Study(solved.case, interrupt).train("began", epochs=4)
    assert [model.name for model in solved.status().models] == ["surrogate"]
    epochs.append("again")
    Study(solved.case, interrupt).train("began", epochs=4)
    assert epochs == [1, 2, "again", 3, 4]
    assert not list(solved.case.glob("foamcgmStudy/cache/began*"))


def test_a_collapsed_model_is_called_collapsed(solved, monkeypatch):
    monkeypatch.setattr(Pca, "decode", lambda self, codes: 0.1 * codes @ self.loadings)
    assert not solved.train("pca").ok
    assert "collapsed" in foamcgm(solved.case, "train", "pca", status=1)
    assert "collapsed" in solved.status().models[0].summary
    assert "collapsed" in solved.sample(2, name="new", origin="pca").notes[0]


@pytest.mark.parametrize("suffix", ["stl", "obj"])
def test_exported_surfaces_come_back_as_the_same_designs(tmp_path, suffix):
    study = Study(channel(tmp_path, SHAPE + SPEED + OUTPUTS))
    folder = study.sample(5, export=suffix).folder
    made = study.sample(name="back", surfaces=folder, values={"speed": [1, 1.2]})
    assert made.count == 10 and "have the points of floor" in made.notes[0]
    still = np.zeros((50, 3))
    before, after = (
        d.basis.deform(still, d.coefficients)
        for d in (study.designs(n).designs for n in ("train", "back"))
    )
    np.testing.assert_allclose(after, np.tile(before, (2, 1, 1)), atol=1e-9)


@pytest.mark.parametrize("mesh", ["empty", "wedge", "solid"])
def test_surfaces_that_are_not_the_patch_shape_the_mesh_and_keep_its_volume(tmp_path, mesh):
    case = tmp_path / "case"
    study = Study(
        solid_channel(case, PLAIN) if mesh == "solid" else channel(case, PLAIN, sides=mesh)
    )
    if mesh != "solid":
        openfoam(case, "blockMesh")
    heights = np.random.default_rng(0).uniform(-0.1, 0.1, (6, 3))
    heights[2], heights[4] = 0, [0, 0.1, 0]
    folder = sheets(tmp_path / "sheets", heights, level=0.5 * (mesh == "wedge"))
    assert "measured from 2.stl" in study.sample(name="given", surfaces=folder).notes[0]
    assert study.train("pca", surfaces=folder).quality.valid_meshes == 100
    study.train("pca", "given", name="again")
    points, designs = study.generator().shapes.surface.points, study.designs("given").designs
    moves = designs.basis.deform(0 * points, designs.coefficients[4])
    np.testing.assert_allclose(moves[:, :2], bump(points, heights[4])[:, :2], atol=1e-3)
    study.sample(1, name="new", origin="again")
    before = checked_volume(case)
    # OpenFOAM splits warped faces in its own way.
    for design in ("given/0", "new/0"):
        assert volume_of(study, design) == pytest.approx(
            before, rel=1e-6 if mesh == "solid" else 1e-11
        )


def test_surfaces_that_lie_elsewhere_are_refused(tmp_path):
    study = Study(channel(tmp_path / "case", PLAIN))
    folder = sheets(tmp_path / "sheets", np.eye(3) / 10, level=0.6)
    with pytest.raises(FoamcgmError, match="nearest of the surfaces, does not lie on floor"):
        study.sample(surfaces=folder)
    with pytest.raises(FoamcgmError, match="Drop --preserve"):
        study.train("pca", surfaces=folder, preserve="area")
    with pytest.raises(FoamcgmError, match="no shapes to learn from"):
        study.train("pca")


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["ae", "vae", "aae", "began"])
def test_generated_bulbs_are_distributed_as_the_lattices(bulbs, kind):
    quality = bulbs.train(kind, latent=10).quality
    assert len(quality.measures) == 7 and quality.valid_meshes >= 99
    distances, floors = np.transpose(
        [(one.distance, one.floor) for one in quality.measures.values()]
    )
    assert distances.mean() < 1.5 * floors.mean() and 0.85 < quality.variance < 1.1


@pytest.fixture(scope="module")
def bulbs(tmp_path_factory):
    study = Study(tmp_path_factory.mktemp("bulbs"))
    study.init(template="DTCHull")
    study.sample(400)
    return study
