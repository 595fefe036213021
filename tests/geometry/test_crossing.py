import numpy as np
import pytest
import vtk
from support.shapes import dome, ellipsoid
from vtk.util.numpy_support import numpy_to_vtk

from foamcgm.geometry.crossing import Crossings
from foamcgm.geometry.ffd import embed
from foamcgm.geometry.lattice import Box, Lattice
from foamcgm.geometry.polygons import Polygons
from foamcgm.geometry.surface import Surface


def crosses_by_vtk(surface, points):
    """Whether an edge passes through a triangle that it has no corner of."""
    triangles, data, cells = surface.triangles, vtk.vtkPolyData(), vtk.vtkCellArray()
    data.SetPoints(vtk.vtkPoints())
    data.GetPoints().SetData(numpy_to_vtk(points, deep=True))
    for triangle in triangles:
        cells.InsertNextCell(3, triangle.tolist())
    data.SetPolys(cells)
    locator, hits = vtk.vtkStaticCellLocator(), vtk.vtkIdList()
    locator.SetDataSet(data)
    locator.BuildLocator()
    for a, b in surface.faces.edges():
        locator.IntersectWithLine(points[a], points[b], 1e-12, vtk.vtkPoints(), hits)
        if any(not {a, b} & set(triangles[hits.GetId(i)]) for i in range(hits.GetNumberOfIds())):
            return True
    return False


@pytest.mark.parametrize(("radii", "amplitude"), [((1, 0.6, 0.4), 2.2), ((1, 0.6, 0.01), 1.6)])
def test_random_shapes_cross_exactly_when_vtk_finds_that_they_do(radii, amplitude):
    surface = ellipsoid(150, radii)
    space = embed(surface, Lattice.uniform(Box.around(surface), (4, 4, 3), amplitude)).space
    variables = np.random.default_rng(0).uniform(-1, 1, (40, space.dimensions))
    shapes = space.coefficients(variables * np.linspace(0.1, 1, 40)[:, None])
    faults = Crossings(surface, space.basis.moving).faults(space.basis.functions, shapes)
    truth = [crosses_by_vtk(surface, p) for p in space.basis.deform(surface.points, shapes)]
    assert list(faults) == np.flatnonzero(truth).tolist() and 5 < len(faults) < 35


def test_another_wall_is_named_when_it_is_reached():
    ball, spike = (ellipsoid(200, r, (x, 0, 0)) for r, x in (((1, 1, 1), 0), ((1, 0.02, 0.02), 3)))
    faces = Polygons.regular(np.vstack([ball.triangles, spike.triangles + 200]))
    walls = Surface(np.vstack([ball.points, spike.points]), faces)
    crossings = Crossings(
        walls, np.arange(200), {"spike": np.arange(len(ball.faces), len(walls.faces))}
    )
    along = np.tile([1.0, 0, 0], (200, 1))
    assert crossings.fault(0.95 * along) is None and crossings.fault(-5 * along) is None
    assert "crosses 'spike' near (2" in crossings.fault(1.1 * along)


def test_a_half_body_stays_on_its_side_of_the_mirror():
    surface = dome()
    crossings = Crossings(surface, np.arange(len(surface.points)))
    down = -np.outer(surface.points[:, 2] - 2, [0, 0, 1])
    assert crossings.fault(0.99 * down) is None
    assert crossings.fault(1.01 * down) == "the shape crosses a symmetry plane"


def test_the_two_sides_of_a_baffle_do_not_cross_each_other():
    sheet = dome()
    count, faces = len(sheet.points), sheet.faces
    offsets = np.append(faces.offsets, faces.offsets[1:] + faces.offsets[-1])
    both = Polygons(offsets, np.append(faces.vertices, faces.vertices + count))
    walls = Surface(np.tile(sheet.points, (2, 1)), both)
    squeezed = -0.9 * walls.points * [1, 0, 0] + 0.1 * np.sin(walls.points[:, [1, 2, 0]])
    assert Crossings(walls, np.arange(2 * count)).fault(squeezed) is None


def test_a_wall_far_away_is_found_too():
    ball, far = ellipsoid(100, (1, 1, 1), (0, 0, 0)), ellipsoid(100, (1, 9, 9), (21, 0, 0))
    faces = Polygons.regular(np.vstack([ball.triangles, far.triangles + 100]))
    crossings = Crossings(Surface(np.vstack([ball.points, far.points]), faces), np.arange(100))
    shifts = np.array([[[18.0, 0, 0]], [[20, 0, 0]]])
    assert list(crossings.faults(np.ones((100, 1)), shifts)) == [1]
