"""The tables that outputs are read from, and which of them lack rows."""

from collections.abc import Mapping
from pathlib import Path

from foamcgm.errors import FoamcgmError, suggest
from foamcgm.foam.control import Control
from foamcgm.foam.dictionary import Dictionary
from foamcgm.foam.tables import TimeTable, read_table, table_files
from foamcgm.study.settings.outputs import AnyOutput, BuiltIn, Output


def is_of_the_end(output: Output) -> bool:
    return output.average == 1 and output.statistic == "last"


def sparse_functions(
    own: Control, outputs: Mapping[str, AnyOutput], with_histories: bool = False
) -> list[str]:
    """The function objects whose last row is an output, and which do not write at each step.

    Those that do write the last one count only if their history is needed.
    """
    columns = [output for output in outputs.values() if isinstance(output, Output)]
    averaged = {output.function for output in columns if output.average > 1}  # these count rows
    functions, sparse = own.entries.section("functions") or Dictionary(), set()
    for output in filter(is_of_the_end, columns):
        entries = functions.section(output.function) or Dictionary()
        for action in ("execute", "write"):
            by = entries.text(f"{action}Control", "timeStep")
            if by in ("writeTime", "outputTime", "onEnd"):
                is_sparse = with_histories or output.drift is not None
            else:  # an adjustable one sets the time step too
                is_sparse = not by.startswith("adjust") and (
                    by,
                    entries.text(f"{action}Interval", "1"),
                ) != ("timeStep", "1")
            if is_sparse:
                sparse.add(output.function)
    return sorted(sparse - averaged)


class Tables:
    """Reads each function object's tables once."""

    def __init__(self, case: Path, later: Path | None = None) -> None:
        """`later` is a case in which built-in outputs were worked out afterwards."""
        self.case, self._cases = case, [case, *filter(None, [later])]
        self._read: dict[tuple[Path, ...], TimeTable] = {}

    def has(self, output: BuiltIn) -> bool:
        return self._built_in(output) is not None

    def _built_in(self, output: BuiltIn) -> TimeTable | None:
        for case in self._cases:
            tables = {
                (function, file): table
                for function in output.request.tables
                for file, paths in table_files(case, function).items()
                if (table := self._table(paths)).columns
            }
            if {function for function, _ in tables} == set(output.request.tables):
                return output.request.history(tables)
        return None

    def holding(self, name: str, output: Output) -> TimeTable:
        if isinstance(output, BuiltIn):
            if history := self._built_in(output):
                return history
            raise FoamcgmError(f"output {name}: the solver has not worked it out.")
        files = table_files(self.case, output.function)
        if not files:
            written = [path.name for path in self.case.glob("postProcessing/*")]
            known = suggest(output.function, written, "The run wrote")
            raise FoamcgmError(f"output {name}: '{output.function}' wrote no table. {known}")
        if output.file and output.file not in files:
            known = suggest(output.file, files, f"{output.function} wrote")
            raise FoamcgmError(f"output {name}: no file '{output.file}'. {known}")
        tables = {
            file: self._table(paths) for file, paths in files.items() if output.file in (None, file)
        }
        holding = [file for file, table in tables.items() if output.column in table.columns]
        if not holding:
            columns = {column for table in tables.values() for column in table.columns}
            if not columns:
                raise FoamcgmError(f"output {name}: '{output.function}' wrote no row.")
            known = suggest(output.column, columns, f"{output.function} has")
            raise FoamcgmError(f"output {name}: no column '{output.column}'. {known}")
        # forces writes the same columns to force.dat and moment.dat; the force is what is meant.
        if len(holding) > 1 and "force.dat" not in holding:
            raise FoamcgmError(
                f"output {name}: {' and '.join(holding)} both have the column '{output.column}'. "
                f"Choose with `file {holding[0]};`."
            )
        table = tables["force.dat" if "force.dat" in holding else holding[0]]
        if len(table.times) > 1 and table.times[-1] == table.times[-2]:
            raise FoamcgmError(f"output {name}: its table has several rows for each time.")
        return table

    def _table(self, paths: list[Path]) -> TimeTable:
        if tuple(paths) not in self._read:
            self._read[tuple(paths)] = read_table(paths)
        return self._read[tuple(paths)]
