"""Other people's readers."""

import numpy as np
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkIOGeometry import vtkOpenFOAMReader
from vtkmodules.vtkIOXML import vtkXMLUnstructuredGridReader


def read_vtu(path):
    reader = vtkXMLUnstructuredGridReader()
    reader.SetFileName(str(path))
    reader.Update()
    return reader.GetOutput()


def read_case_with_vtk(case, time):
    reader = vtkOpenFOAMReader()
    reader.SetFileName(str(case / "case.foam"))
    reader.UpdateInformation()
    reader.UpdateTimeStep(time)
    return reader.GetOutput().GetBlock(0)


def on_cells(grid, name):
    return np.array(vtk_to_numpy(grid.GetCellData().GetArray(name)))


def cell_volumes(grid):
    """From the faces that VTK gives each cell. Its own size filter misjudges some polyhedra."""
    volumes = np.zeros(grid.GetNumberOfCells())
    for index in range(len(volumes)):
        cell = grid.GetCell(index)
        for face in range(cell.GetNumberOfFaces()):
            ring = np.array(vtk_to_numpy(cell.GetFace(face).GetPoints().GetData()))
            volumes[index] += np.cross(ring, np.roll(ring, -1, axis=0)).sum(axis=0) @ ring[0] / 6
    return volumes
