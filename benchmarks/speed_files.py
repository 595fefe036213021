"""Reading runs, and writing VTK."""

import shutil

import numpy as np
from harness import compare, reference_of, scratch, seconds, shell, template

from foamcgm.foam.control import write_bare_system
from foamcgm.foam.fields import read_field
from foamcgm.foam.files import open_data
from foamcgm.foam.grids import Grids
from foamcgm.foam.mesh import read_mesh

HEADER = "FoamFile { version 2.0; format ascii; class dictionary; object controlDict; }"


def case_with_fields(study, form):
    """The study's mesh with the cell centres C and their Cx as fields, at time 0."""
    case, reference = scratch(form), reference_of(study)
    shutil.copytree(reference.folder / "constant/polyMesh", case / "constant/polyMesh")
    write_bare_system(case)
    (case / "system/controlDict").write_text(
        f"{HEADER} deltaT 1; writeInterval 1; writeFormat {form}; writePrecision 10;"
    )
    (case / "0").mkdir()
    shell(case, "foamFormatConvert -constant && postProcess -func writeCellCentres -time 0")
    (case / "case.foam").touch()
    return case, reference.mesh


def vtk_reader(case):
    from vtkmodules.vtkIOGeometry import vtkOpenFOAMReader

    reader = vtkOpenFOAMReader()
    reader.SetFileName(str(case / "case.foam"))
    reader.CreateCellToPointOff()
    reader.CacheMeshOn()
    reader.UpdateInformation()
    reader.DisableAllCellArrays()
    reader.Update()

    def read():  # the mesh stays cached; only the fields are read again
        for wanted in (0, 1):
            for name in ("C", "Cx"):
                reader.SetCellArrayStatus(name, wanted)
            reader.Update()

    return read


def reading():
    import fluidfoam
    from fluidfoam.readof import OpenFoamFile
    from foamlib import FoamFieldFile

    for study in (template("bunny"), template("DTCHull", "paper")):
        for form in ("ascii", "binary"):
            case, mesh = case_with_fields(study, form)
            paths, where = [case / "0/C", case / "0/Cx"], f"{mesh.cells.count:,} cells, {form}"
            ours = seconds(lambda p=paths, m=mesh: [read_field(path, m) for path in p], 10)
            peers = {
                "foamlib": lambda p=paths: [FoamFieldFile(path).internal_field for path in p],
                "fluidfoam": lambda c=case, p=paths: [
                    fluidfoam.readfield(str(c), "0", path.name, verbose=False) for path in p
                ],
                "VTK": vtk_reader(case),
            }
            label = f"Reading a run's vector and scalar field, {where}"
            compare(label, ours, {name: seconds(work) for name, work in peers.items()})
            if form == "binary":
                raw = seconds(lambda p=paths: [np.fromfile(path, np.uint8) for path in p], 10)
                compare(label, ours, {"numpy.fromfile": raw})
                continue
            folder = case / "constant/polyMesh"  # foamlib does not finish on faces of mixed sizes
            ours = seconds(lambda f=folder: open_data(f / "faces").lists().read_faces(False))
            theirs = seconds(lambda f=folder: OpenFoamFile(f"{f}/", name="faces", verbose=False))
            compare(f"Reading faces, {where}", ours, {"fluidfoam": theirs})


def vtk():
    for study in (template("bunny"), template("DTCHull", "paper")):
        case, mesh = case_with_fields(study, "binary")

        def ours(case=case):
            mesh = read_mesh(case / "constant/polyMesh")
            grids = Grids(mesh)
            for _ in range(20):
                fields = {name: read_field(case / "0" / name, mesh) for name in ("C", "Cx")}
                grids.write(case / "ours", mesh.points, fields)

        command = "foamToVTK -overwrite -no-point-data -time 0 -fields '(C Cx)'"
        compare(
            f"Writing 20 cases of {mesh.cells.count:,} cells as VTK",
            seconds(ours),
            {"foamToVTK (one, scaled up)": 20 * seconds(lambda c=case, s=command: shell(c, s))},
        )


BENCHMARKS = [reading, vtk]
