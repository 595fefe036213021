import numpy as np
from support.openfoam import openfoam, solid_channel
from support.readers import cell_volumes, on_cells, read_vtu

from foamcgm.foam.fields import read_field
from foamcgm.foam.mesh import read_mesh
from foamcgm.foam.vtu import Grid


def test_vtk_measures_every_cell_as_openfoam_does(tmp_path):
    case = solid_channel(tmp_path)
    openfoam(case, "mkdir 0 && postProcess -func writeCellVolumes")
    mesh = read_mesh(case / "constant/polyMesh")
    stress = np.tile([11.0, 12, 13, 22, 23, 33], (mesh.cells.count, 1))
    Grid.of_cells(mesh.cells).write(case / "a.vtu", mesh.points, {'<odd "name">': stress})
    grid = read_vtu(case / "a.vtu")
    assert {grid.GetCellType(i) for i in range(mesh.cells.count)} == {12, 42}
    np.testing.assert_allclose(cell_volumes(grid), read_field(case / "0/V", mesh).internal[:, 0])
    assert on_cells(grid, '<odd "name">')[0].tolist() == [11, 22, 33, 12, 23, 13]
