"""Draws blocks as plain text."""

from collections.abc import Iterable

from foamcgm.report.blocks import Table, Text, cell_text


def as_text(blocks: Iterable[Text | Table]) -> str:
    lines = []
    for block in blocks:
        lines += [block.text + block.pointer] if isinstance(block, Text) else _lines(block)
    return "\n".join(lines)


def _lines(table: Table) -> list[str]:
    rows = table.rows[table.on_terminal]
    cells = [list(map(cell_text, row)) for row in (table.header, *rows) if row]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ["  " + "  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in cells]
    if more := len(table.rows) - len(rows):
        lines.append(f"  and {more} more; --json lists all.")
    return lines
