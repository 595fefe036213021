"""The times and fields that a solver left in a case, wherever it put them."""

from functools import cached_property
from pathlib import Path

from foamcgm.errors import FoamcgmError, shown
from foamcgm.foam.decomposed import Decomposition, processor_folders
from foamcgm.foam.fields import Field, read_field
from foamcgm.foam.files import open_data
from foamcgm.foam.layout import existing, time_folders
from foamcgm.foam.mesh import Mesh, points_in
from foamcgm.numerics.arrays import Array


class Results:
    """Reads the reconstructed fields where there are any, else the processors' own."""

    def __init__(self, case: Path, mesh: Mesh) -> None:
        self.case, self.mesh = case, mesh
        self._roots = [case, *processor_folders(case)[:1]]

    @cached_property
    def times(self) -> list[str]:
        """Folder names, earliest first."""
        folders = (folder for root in reversed(self._roots) for folder in time_folders(root))
        by_value = {float(folder.name): folder.name for folder in folders}
        return [by_value[value] for value in sorted(by_value)]

    def names(self, time: str) -> list[str]:
        """Of the files at a time."""
        paths = (path for root in self._roots for path in (root / time).glob("[!.]*"))
        return sorted({path.name.removesuffix(".gz") for path in paths if path.is_file()})

    def kind(self, time: str, name: str) -> str:
        """The class in the file's header; none if it has no header."""
        try:
            file = open_data((self._root_of(f"{time}/{name}") or self.case) / time / name)
        except FoamcgmError:
            return ""
        return file.blocks(1)[0].kind if file.kind == "decomposedBlockData" else file.kind

    def field(self, time: str, name: str) -> Field:
        if self._root_of(f"{time}/{name}") in (self.case, None):
            return read_field(self.case / time / name, self.mesh)
        return self._decomposition.field(time, name)

    def moved_points(self, time: str) -> Array | None:
        """The points at a time, if the mesh has moved by then."""
        moved = self._last_moves[time]
        if moved is None:
            return None
        if self._root_of(f"{moved}/polyMesh/faces"):
            raise FoamcgmError(
                f"{shown(self.case / moved)} has a mesh of its own: the topology changes "
                "during the run, so the fields of two runs cannot be compared cell by cell."
            )
        if self._root_of(f"{moved}/polyMesh/points") == self.case:
            return points_in(open_data(self.case / moved / "polyMesh/points"))
        return self._decomposition.points(moved)

    @cached_property
    def _last_moves(self) -> dict[str, str | None]:
        """For each time, the latest up to it that has points or faces of its own."""
        moves, latest = {}, None
        for time in self.times:
            if any(self._root_of(f"{time}/polyMesh/{file}") for file in ("points", "faces")):
                latest = time
            moves[time] = latest
        return moves

    def _root_of(self, relative: str) -> Path | None:
        return next((root for root in self._roots if existing(root / relative)), None)

    @cached_property
    def _decomposition(self) -> Decomposition:
        return Decomposition(self.case, self.mesh)
