"""`export`, read back by trimesh and VTK."""

import gzip

import numpy as np
import pytest
import trimesh
import vtk
from support.openfoam import channel, foamcgm, openfoam
from vtk.util.numpy_support import vtk_to_numpy

from foamcgm import FoamcgmError, Study
from foamcgm.foam.mesh import read_mesh
from foamcgm.study.setup.ahmed import write_body

SHAPE = "shape { patches (floor); box { origin (0.9 -0.25 -0.1); size (2.2 0.5 0.2); } lattice (6 1 1); amplitude (0 0.3 0); }"


def slab(splits):
    """The solid under the floor. It reaches across both planes of symmetry of the half model."""
    whole = trimesh.creation.box(bounds=[(0, -1, -0.1), (4, 0, 0.1)])
    for _ in range(splits):
        whole = whole.subdivide()
    return whole


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    case = channel(
        tmp_path_factory.mktemp("export"), SHAPE, sides="symmetryPlane", cells="(40 4 2)"
    )
    study = Study(case)
    study.sample(name="bump", values={"y_2_0_0": 1, "y_3_0_0": 0.4})
    return study


def bump(points):
    """The lattice's displacement of the floor, in closed form."""
    t = np.clip((points[:, 0] - 0.9) / 2.2, 0, 1)
    return 0.3 * 0.5 * 10 * (t**2 * (1 - t) ** 3 + 0.4 * t**3 * (1 - t) ** 2)


def check(before, after, scale=1):
    before, moves = before * scale, (after - before) * scale
    top = before[:, 1] == 0
    np.testing.assert_allclose(moves[top, 1], bump(before[top]), atol=3e-4)
    assert not moves[(before[:, 0] < 0.9) | (before[:, 0] > 3.1) | (before[:, 1] < -0.3)].any()
    assert moves[top & (before[:, 2] < 0), 1].max() > 0.05


@pytest.mark.parametrize("kind", ["stl", "stl_ascii", "obj", "ply", "stl.gz"])
def test_the_same_triangles_come_back_whole(study, tmp_path, kind):
    source, target = (tmp_path / f"{name}.{kind.removesuffix('_ascii')}" for name in "ab")
    options = {"include_normals": True} if kind == "obj" else {}
    data = slab(5).export(file_type=kind.removesuffix(".gz"), **options)
    data = data.encode() if isinstance(data, str) else data
    source.write_bytes(gzip.compress(data) if kind.endswith("gz") else data)
    assert study.export("bump/0", surface=source, to=target).miss < 0.02

    def load(path):
        with (gzip.open if kind.endswith("gz") else open)(path, "rb") as stream:
            return trimesh.load_mesh(stream, kind[:3], process=False)

    before, after = load(source), load(target)
    check(before.triangles.reshape(-1, 3), after.triangles.reshape(-1, 3))
    after.merge_vertices()
    assert after.is_watertight and after.volume > before.volume


@pytest.mark.parametrize(("suffix", "binary"), [("vtk", False), ("vtk", True), ("vtp", True)])
def test_vtk_keeps_its_arrays(study, tmp_path, suffix, binary):
    slab(5).export(tmp_path / "a.stl")
    stl, numbered = vtk.vtkSTLReader(file_name=str(tmp_path / "a.stl")), vtk.vtkGenerateIds()
    kinds = {
        "vtk": (vtk.vtkPolyDataWriter, vtk.vtkPolyDataReader),
        "vtp": (vtk.vtkXMLPolyDataWriter, vtk.vtkXMLPolyDataReader),
    }
    source, target = tmp_path / f"a.{suffix}", tmp_path / f"b.{suffix}"
    writer = kinds[suffix][0](file_name=str(source))
    if suffix == "vtk" and binary:
        writer.SetFileTypeToBinary()
    writer.SetInputData((stl >> numbered)())
    writer.Write()
    study.export("bump/0", surface=source, to=target)
    before, after = (kinds[suffix][1](file_name=str(path))() for path in (source, target))
    check(*(vtk_to_numpy(one.GetPoints().GetData()).astype(float) for one in (before, after)))
    ids = vtk_to_numpy(after.GetCellData().GetArray(0))
    assert np.array_equal(ids, np.arange(before.GetNumberOfCells()))


def test_names_units_and_other_solids_are_kept(study, tmp_path):
    body, engine = slab(5), trimesh.creation.box(bounds=[(1.8, -0.2, 0), (2.2, -0.1, 0.05)])
    texts = [
        one.copy().apply_scale(1000).export(file_type="stl_ascii").replace("solid", f"solid {name}")
        for name, one in (("vertex holder", body), ("engine", engine))
    ]
    source, target = tmp_path / "mm.stl", tmp_path / "new.stl"
    source.write_bytes("\n".join(texts).replace("\n", "\r\n").encode())
    words = "export", "bump/0", "--surface", source, "--to", target
    foamcgm(study.case, *words, status=1)
    foamcgm(study.case, *words, "--scale", 0.001)
    assert target.read_text().endswith(texts[1]) and target.read_text().startswith(
        "solid vertex holder"
    )
    after = trimesh.load(target, process=False).geometry["vertex holder"]
    check(1000 * body.triangles.reshape(-1, 3), after.triangles.reshape(-1, 3), 0.001)
    target.write_text("mine")
    assert "--overwrite" in foamcgm(study.case, *words, "--scale", 0.001, status=1)
    assert target.read_text() == "mine"


def test_a_surface_elsewhere_is_refused(study, tmp_path):
    slab(2).apply_translation((0, -1, 0)).export(tmp_path / "a.stl")
    with pytest.raises(FoamcgmError, match=r"reaches from \(0 -2 -0.1\).*does not lie on.*--scale"):
        study.export("bump/0", surface=tmp_path / "a.stl", to=tmp_path / "b.stl")


def test_a_surface_that_is_deformed_already_is_refused(study, tmp_path):
    slab(5).export(tmp_path / "a.stl")
    study.sample(name="slight", values={"y_2_0_0": 0.3})
    study.export("slight/0", surface=tmp_path / "a.stl", to=tmp_path / "b.stl")
    again = {"surface": tmp_path / "b.stl", "to": tmp_path / "c.stl"}
    with pytest.raises(FoamcgmError, match="deformed already"):
        study.export("slight/0", **again)
    assert study.export("slight/0", **again, force=True).moved


def test_the_cases_own_file_is_found_in_millimetres(study, tmp_path):
    (folder := study.case / "constant/triSurface").mkdir()
    slab(5).apply_translation((0.5, 0, 0)).apply_scale(1000).export(folder / "slab.stl")
    study.export("bump/0", to=tmp_path / "b.stl")
    files = (trimesh.load_mesh(path) for path in (folder / "slab.stl", tmp_path / "b.stl"))
    check(*(one.triangles.reshape(-1, 3) for one in files), 0.001)


def test_a_bound_does_not_replace_what_is_preserved(tmp_path):
    both = SHAPE[:-1] + "preserve (volume); constraints { volume { max 1.1; } } }"
    with pytest.raises(FoamcgmError, match="`preserve` holds volume already"):
        Study(channel(tmp_path, both)).sample(2)


def test_triangles_that_cannot_follow_are_refused_or_split(study, tmp_path):
    slab(0).export(tmp_path / "a.stl")
    with pytest.raises(FoamcgmError, match="would miss 100%"):
        study.export("bump/0", surface=tmp_path / "a.stl", to=tmp_path / "b.stl")
    study.export("bump/0", surface=tmp_path / "a.stl", to=tmp_path / "b.stl", split=True)
    after, along = trimesh.load_mesh(tmp_path / "b.stl"), np.linspace([0, 0, 0], [4, 0, 0], 4001)
    assert after.is_watertight
    assert after.volume - 0.8 == pytest.approx(0.2 * bump(along).sum() / 1000, rel=0.01)


def test_the_ahmed_body_has_its_published_size(tmp_path):
    write_body(tmp_path / "new/ahmed.stl")
    body = trimesh.load_mesh(tmp_path / "new/ahmed.stl")
    body.merge_vertices()
    corner, r = 0.1**2 * (1 - np.pi / 4), 0.1
    nose = 2 * corner * (0.389 + 0.288) - 4 * r**3 * (5 / 3 - np.pi / 2)
    slant = 0.389 * 0.222**2 * np.sin(np.radians(50)) / 4
    assert body.is_watertight and body.volume == pytest.approx(
        1.044 * 0.389 * 0.288 - nose - slant, rel=1e-3
    )
    np.testing.assert_allclose(body.bounds, [(0, -0.1945, 0.05), (1.044, 0.1945, 0.338)])


@pytest.mark.slow
def test_the_exported_ahmed_body_keeps_its_gain_when_meshed_afresh(tmp_path):
    Study(tmp_path / "study").init(template="ahmed")
    openfoam(tmp_path / "study", "./Allrun")
    found = foamcgm(
        tmp_path / "study", "optimize", "--minimize", "drag", "-n", 16, "--no-confirm", "--json"
    )
    before, after = found["control"]["outputs"]["drag"], found["best"][0]["outputs"]["drag"]
    exported = trimesh.load_mesh(tmp_path / "study/better.stl")
    exported.merge_vertices()  # of its three solids
    assert exported.is_watertight
    mesh = read_mesh(tmp_path / "study/foamcgmStudy/optimization/optimum/best/constant/polyMesh")
    body = mesh.points[mesh.polygons(*(p for p in mesh.patches if "ahmed" in p.name)).vertices]
    assert np.all(np.abs(body - (0.522, 0, 0.194)) < np.array([0.523, 0.1955, 0.145]) + 1e-9)
    afresh = Study(tmp_path / "afresh")
    afresh.init(template="ahmed")
    (tmp_path / "study/better.stl").rename(afresh.case / "constant/triSurface/ahmed.stl")
    assert (
        before - afresh.run("reference").runs[0].outputs["drag"]
        > 0.8 * (before - after)
        > 0.1 * before
    )
