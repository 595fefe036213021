"""The tables that function objects write under postProcessing."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from foamcgm.errors import FoamcgmError, shown
from foamcgm.foam.layout import time_folders
from foamcgm.numerics.arrays import Array

NO_VALUE = 1e100  # OpenFOAM writes -1e300 where it has none
COMPONENTS = {
    3: ["x", "y", "z"],
    6: ["xx", "xy", "xz", "yy", "yz", "zz"],
    9: ["xx", "xy", "xz", "yx", "yy", "yz", "zx", "zy", "zz"],
}
GROUP = re.compile(r"\([^()]*\)|[^\s()]+")


@dataclass(frozen=True)
class TimeTable:
    """The rows stay text until a column is asked for: most of a long history never is."""

    columns: list[str]  # after the time
    times: Array
    rows: list[str]

    @classmethod
    def of(cls, times: Array, columns: Mapping[str, Array]) -> Self:
        rows = np.column_stack([times, *columns.values()]).tolist()
        return cls(list(columns), times, [" ".join(map(repr, row)) for row in rows])

    def column(self, name: str, first: int = 0) -> Array:
        """From the row `first` on. A word, or a missing value, reads as nan."""
        place = self.columns.index(name) + 1
        rows = (row.replace("(", " ").replace(")", " ").split() for row in self.rows[first:])
        return np.array([_number(row[place]) if place < len(row) else np.nan for row in rows])


def table_files(case: Path, function: str) -> dict[str, list[Path]]:
    """For each table of a function object, such as force.dat, its file in every restart."""
    root = case / "postProcessing" / function
    tables: dict[str, list[Path]] = {}
    for folder in time_folders(root) if root.is_dir() else []:
        for path in sorted(folder.glob("[!.]*"), key=lambda path: len(path.name)):
            restarted = path.name.replace(f"_{folder.name}.dat", ".dat")
            if path.is_file() and path.suffix not in (".vtk", ".vtp", ".xy", ".raw", ".csv"):
                tables.setdefault(restarted, []).append(path)
    return tables


def read_table(paths: list[Path]) -> TimeTable:
    """Join restarts, given in order of their start. Where two overlap, the newer run is right."""
    rows: list[str] = []
    times = np.empty(0)
    columns: list[str] = []
    rerun_at = 0.0  # when the rows so far were written, if by a run that found files in its place
    for path in paths:
        part = _read_part(path)
        if not part.rows:
            continue
        written = path.stat().st_mtime
        if len(times) and times[-1] > part.times[0] and rerun_at > written:
            continue
        kept = int(np.searchsorted(times, part.times[0]))
        columns, rows = part.columns, rows[:kept] + part.rows
        times = np.concatenate([times[:kept], part.times])
        rerun_at = written if path.stem.endswith(f"_{path.parent.name}") else 0.0
    return TimeTable(columns, times, rows)


def _read_part(path: Path) -> TimeTable:
    # What follows the last line end is a row that a killed solver left unfinished.
    lines = path.read_text("latin-1").split("\n")[:-1]
    rows = [line for line in lines if line.strip() and not line.startswith("#")]
    headings = [line.lstrip("# \t") for line in lines if line.startswith("#")]
    if not rows:
        return TimeTable([], np.empty(0), [])
    times = np.array([_number(row.split(None, 1)[0]) for row in rows])
    timed = [heading for heading in headings if heading.startswith("Time")]
    if not timed or not np.isfinite(times).all():
        raise FoamcgmError(f"{shown(path)} is not a table with the time in its first column.")
    return TimeTable(_column_names(timed[-1], rows[-1]), times, rows)


def _column_names(heading: str, row: str) -> list[str]:
    widths = [len(group.strip("()").split()) for group in GROUP.findall(row)][1:]
    # openfoam.org writes forces(pressure viscous); v1912 writes (total_x total_y total_z).
    heading = re.sub(
        r"(?<!\S)(\w*)\((\w+(?: \w+)+)\)",
        lambda group: " ".join(f"{group[1]}_{part}".lstrip("_") for part in group[2].split()),
        heading,
    )
    names = heading.split()[1:]
    if len(names) == sum(widths):
        return names
    if len(names) != len(widths):  # older probes name their columns in an earlier line
        names = [str(index) for index in range(len(widths))]
    return [
        f"{name}_{part}" if width > 1 else name
        for name, width in zip(names, widths, strict=True)
        for part in COMPONENTS.get(width, map(str, range(width)))
    ]


def _number(word: str) -> float:
    try:
        return float(word)
    except ValueError:
        return np.nan
