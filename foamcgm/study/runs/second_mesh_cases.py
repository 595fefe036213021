"""Writes the case of a design on a second mesh, which has its shape already."""

from functools import cached_property
from pathlib import Path

from foamcgm.foam.inputs.case_files import CaseFiles
from foamcgm.numerics.arrays import Array
from foamcgm.study.case.frozen import Frozen
from foamcgm.study.case.other_mesh import OWN_MESH, SPARE_POINTS, OtherMesh
from foamcgm.study.case.reference import Reference
from foamcgm.study.case.shapes import Shapes
from foamcgm.study.designs.sets import DesignSet, set_folder
from foamcgm.study.runs.cases import CaseWriter


class _SecondMeshWriter(CaseWriter):
    reference: OtherMesh

    @cached_property
    def morpher(self) -> None:
        return None

    @cached_property
    def unmorphed_steps(self) -> set[int]:
        if not (self.design_set.designs.basis and (self.reference.folder / SPARE_POINTS).is_file()):
            return set()
        return Shapes(self.reference.first, self.design_set.patches).unmorphed_steps()

    def _write_mesh(self, folder: Path, files: CaseFiles, points: Array) -> None:
        self.reference.adapt(files, folder)

    def check_filling(self, case: Path) -> None:
        """The landmarks of this mesh are those of the design itself."""


def writer_for(reference: Reference, design_set: DesignSet, frozen: Frozen | None) -> CaseWriter:
    writer = _SecondMeshWriter if isinstance(reference, OtherMesh) else CaseWriter
    return writer(reference, design_set, frozen)


def on_its_mesh(reference: Reference, design_set: DesignSet) -> Reference:
    """The mesh that the set is solved on."""
    if not design_set.request.mesh:
        return reference
    return OtherMesh(reference, set_folder(reference.workspace, design_set.name) / OWN_MESH)
