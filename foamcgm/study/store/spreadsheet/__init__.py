"""Tables of numbers as spreadsheets save and open them."""

from foamcgm.study.store.spreadsheet.header import ORIGIN
from foamcgm.study.store.spreadsheet.reading import Table, read_table
from foamcgm.study.store.spreadsheet.writing import inert, write_rows, write_table

__all__ = ["ORIGIN", "Table", "inert", "read_table", "write_rows", "write_table"]
