"""Surfaces in and surfaces out, with no case."""

import gzip

import numpy as np
import pytest
from support.openfoam import foamcgm
from support.shapes import area, bulged, dome, ellipsoid, volume, volume_below
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkPoints
from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkPolyData
from vtkmodules.vtkIOGeometry import vtkOBJWriter, vtkSTLWriter
from vtkmodules.vtkIOLegacy import vtkPolyDataWriter
from vtkmodules.vtkIOPLY import vtkPLYWriter
from vtkmodules.vtkIOXML import vtkXMLPolyDataWriter

from foamcgm import FoamcgmError, Study
from foamcgm.foam.surfaces import read_surface, write_surface
from foamcgm.geometry.polygons import Polygons
from foamcgm.geometry.surface import Surface
from foamcgm.study.designs.surface_folder import SurfaceFolder

SURFACE = ellipsoid(80)
SOLIDS = {"bow": np.arange(50), "stern part": np.arange(50, len(SURFACE.faces))}
FORMS = {
    "ascii.vtk": (vtkPolyDataWriter, {}),
    "binary.vtk": (vtkPolyDataWriter, {"SetFileType": 2}),
    "old.vtk": (vtkPolyDataWriter, {"SetFileVersion": 42}),
    "old-binary.vtk": (vtkPolyDataWriter, {"SetFileVersion": 42, "SetFileType": 2}),
    "appended.vtp": (vtkXMLPolyDataWriter, {}),
    "raw.vtp": (vtkXMLPolyDataWriter, {"SetEncodeAppendedData": 0}),
    "plain.vtp": (vtkXMLPolyDataWriter, {"SetCompressorType": 0}),
    "inline.vtp": (vtkXMLPolyDataWriter, {"SetDataMode": 1}),
    "inline-plain.vtp": (vtkXMLPolyDataWriter, {"SetDataMode": 1, "SetCompressorType": 0}),
    "ascii.vtp": (vtkXMLPolyDataWriter, {"SetDataMode": 0}),
    "binary.ply": (vtkPLYWriter, {}),
    "plain.obj": (vtkOBJWriter, {}),
    "ascii.stl": (vtkSTLWriter, {}),
    "binary.STL": (vtkSTLWriter, {"SetFileType": 2}),
}


def write_with_vtk(path, surface, points):
    data, corners, faces = vtkPolyData(), vtkPoints(), vtkCellArray()
    corners.SetData(numpy_to_vtk(points, deep=True))
    for face in np.split(surface.faces.vertices, surface.faces.offsets[1:-1]):
        faces.InsertNextCell(len(face), face.tolist())
    data.SetPoints(corners)
    data.SetPolys(faces)
    kind, options = FORMS[path.name]
    writer = kind()
    for setter, value in options.items():
        getattr(writer, setter)(value)
    writer.SetInputData(data)
    writer.SetFileName(str(path))
    writer.Write()
    return vtk_to_numpy(corners.GetData())


def scans(folder, count=12):
    folder.mkdir()
    for number, points in enumerate([SURFACE.points, *bulged(SURFACE, count - 1)]):
        write_surface(folder / f"scan{number}.stl", SURFACE, points, SOLIDS)
    return folder


def test_every_form_of_file_gives_the_same_points(tmp_path):
    shapes = dict(zip(FORMS, bulged(SURFACE, len(FORMS)), strict=True))
    for name, points in shapes.items():
        write_with_vtk(tmp_path / name, SURFACE, points)
    shapes["packed.stl.GZ"] = shapes["binary.STL"]
    header = b"solid" + (tmp_path / "binary.STL").read_bytes()[5:]
    (tmp_path / "packed.stl.GZ").write_bytes(gzip.compress(header))
    (tmp_path / "notes.txt").write_text("not a surface")
    read = SurfaceFolder.read(tmp_path, None, lambda *_: None)
    assert len(read.files) == len(shapes)
    for file, points in zip(read.files, read.points, strict=True):
        np.testing.assert_allclose(points, shapes[file.name], atol=1e-5, err_msg=file.name)


@pytest.mark.parametrize("name", [name for name in FORMS if ".vt" in name])
def test_polydata_keeps_its_polygons_and_is_refused_when_cut_short(tmp_path, name):
    surface, path = dome(), tmp_path / name
    write_with_vtk(path, surface, surface.points)
    np.testing.assert_equal(read_surface(path).surface.faces.vertices, surface.faces.vertices)
    np.testing.assert_equal(read_surface(path).surface.faces.offsets, surface.faces.offsets)
    path.write_bytes(path.read_bytes()[:-400])
    with pytest.raises(FoamcgmError, match=name):
        read_surface(path)


def test_solids_and_faces_may_come_in_another_order(tmp_path):
    moved, faces = bulged(SURFACE, 1)[0], SURFACE.faces
    shuffled = Surface(moved, faces.take(np.random.default_rng(0).permutation(len(faces))))
    for suffix, surface in (("stl", SURFACE), ("obj", shuffled)):
        (tmp_path / suffix).mkdir()
        write_surface(tmp_path / suffix / f"a.{suffix}", SURFACE, SURFACE.points, SOLIDS)
        write_surface(
            tmp_path / suffix / f"b.{suffix}", surface, moved, dict(reversed(SOLIDS.items()))
        )
        read = SurfaceFolder.read(tmp_path / suffix, None, lambda *_: None)
        np.testing.assert_equal(
            read.points[1][read.first.surface.faces.vertices], moved[faces.vertices]
        )


def test_surfaces_in_and_surfaces_out(tmp_path):
    scans(tmp_path / "scans")
    preserve = ["--preserve", "volume,area", "--preserve", "displacement waterline=1.1"]
    said = foamcgm(tmp_path, "train", "pca", "--surfaces", "scans", *preserve)
    assert "undeformed shape is scan0.stl" in said and "I_xy" in said
    foamcgm(tmp_path, "sample", "--from", "pca", "-n", "3", "--name", "new")
    assert "Model pca" in foamcgm(tmp_path, "status")
    for number in range(3):
        read = read_surface(tmp_path / f"foamcgmStudy/designs/new/000{number}.stl")
        np.testing.assert_equal(read.solids, SOLIDS)
        faces, points = read.surface.faces, read.surface.points
        assert np.abs(points[faces.vertices] - SURFACE.points[SURFACE.faces.vertices]).max() > 0.01
        for measure in (volume, area, lambda *shape: volume_below(*shape, 1.1)):
            assert measure(faces, points) == pytest.approx(
                measure(SURFACE.faces, SURFACE.points), rel=1e-11
            )
    generator = Study(tmp_path).generator()
    code = generator.encode(tmp_path / "foamcgmStudy/designs/new/0002.stl")
    np.testing.assert_allclose(generator.decode(code), points, atol=1e-3)


def test_without_constraints_the_surfaces_come_back_in_counting_order(tmp_path):
    made = Study(tmp_path).sample(surfaces=scans(tmp_path / "scans"))
    assert made.count == 12 and "Nothing is held" in made.notes[0]
    ours, theirs = (
        read_surface(p).surface for p in (made.folder / "0010.stl", tmp_path / "scans/scan10.stl")
    )
    np.testing.assert_allclose(ours.points, theirs.points, atol=1e-9)


def test_surfaces_that_do_not_correspond_are_named(tmp_path):
    folder, study = scans(tmp_path / "scans", 4), Study(tmp_path)
    rows = SURFACE.faces.vertices.reshape(-1, 3)
    rejoined = Surface(SURFACE.points, Polygons.regular(np.vstack([rows[:-1], rows[:1]])))
    for surface, scale, message in [
        (ellipsoid(81), 1, "it has 158 faces and 81 points, and scan0.stl has 156 and 80"),
        (rejoined, 1, "its face 155 joins other points than in scan0.stl"),
        (SURFACE, 1000, "its points are .* same units"),
    ]:
        write_surface(folder / "scan2.stl", surface, scale * surface.points)
        with pytest.raises(FoamcgmError, match=f"scan2.stl: {message}"):
            study.train("pca", surfaces=folder)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"preserve": "volum"}, "Did you mean 'volume'"),
        ({"preserve": "displacement"}, '--preserve "displacement waterline=..."'),
        ({"preserve": "displacement waterline=high"}, "as waterline=0.2"),
        ({"latent": 9}, "differ in only 3 ways"),
        ({"latent": 0}, "1 or more"),
        ({"on": "train"}, "drop --on or --surfaces"),
        ({"name": "ffd"}, "names something else"),
    ],
)
def test_bad_options_say_what_to_do(tmp_path, options, message):
    with pytest.raises(FoamcgmError, match=message):
        Study(tmp_path).train("pca", surfaces=scans(tmp_path / "scans", 4), **options)
