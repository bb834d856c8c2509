"""Reads the rows under a delimited file's header into columns, leaving out those that are not data."""

import csv
import math
import re
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np

from loaderlens.sources.data.layout import Row
from loaderlens.sources.data.numbers import read_number, read_numbers
from loaderlens.sources.data.report import Report
from loaderlens.sources.data.table import Cells, Column, Table

ROWS_PER_BLOCK = 512  # more would outlive the collector's first generation, which is slow
FOOT_ROWS = 8
TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt|totale):?", re.IGNORECASE)


class Body:
    def __init__(self, header: Row, report: Report) -> None:
        self.header, self.report = header, report
        self.width = len(header.cells)
        self.columns = [Cells() for _ in header.cells]
        self.short_lines: list[int] = []

    def read(self, reader: Any, start: int) -> Table:
        """`reader` is a `csv.reader` whose first line is line `start` of the file."""
        waiting: list[list[str]] = []  # the foot of a table is known only at the end of the file
        line = start  # of the first row that is waiting
        while True:
            block: list[list[str]] = []
            try:
                block.extend(islice(reader, ROWS_PER_BLOCK))
            except csv.Error as error:
                raise self.report.error(
                    f"has a stray quote in the row that starts on line {line + _lines(waiting + block)} ({error}). "
                    'Put quotes round the whole cell, and double those inside it: "say ""hi""".'
                ) from None
            if len(block) < ROWS_PER_BLOCK:
                break
            ready, waiting = waiting + block[:-FOOT_ROWS], block[-FOOT_ROWS:]
            regular = set(map(len, ready)) == {self.width} and all(map(any, ready))
            self._add(
                ready if regular and self.header.cells not in ready else self._fitted(self._rows(ready, line))
            )
            line = start + reader.line_num - _lines(waiting)
        self._add_last(self._rows(waiting + block, line))
        if self.short_lines:
            self.report.notes.append(
                f"Rows with too few cells ({len(self.short_lines):,}, the first on line {self.short_lines[0]}) "
                "were filled up with empty ones."
            )
        names = [name.removeprefix("# ") for name in self.header.cells]
        if self.header.line and not names[0]:
            names[0] = "index"  # as pandas and R leave it
        return Table([Column(name, "text", cells) for name, cells in zip(names, self.columns)])

    def _add(self, rows: list[list[str]]) -> None:
        for column, cells in zip(self.columns, zip(*rows)):
            column.extend(cells)

    def _rows(self, block: list[list[str]], line: int) -> list[Row]:
        rows, gap = [], False
        for cells in block:
            row = Row(line, [cell.strip() for cell in cells], gap)
            line, gap = line + 1 + "".join(cells).count("\n"), not any(row.cells)
            if gap:
                self.report.skip("empty row", f"line {row.line}")
            elif row.cells == self.header.cells:
                self.report.skip("repeated header", f"line {row.line}")
            else:
                rows.append(row)
        return rows

    def _fitted(self, rows: list[Row]) -> list[list[str]]:
        for line, cells, _ in rows:
            if any(cells[self.width :]):
                above = "its header has" if self.header.line else "its first rows have"
                raise self.report.error(
                    f"has {len(cells)} cells on line {line}, but {above} {self.width}. "
                    "Put quotes round a cell that holds the separator, or set delimiter or header."
                )
            if any(self.header.cells[len(cells) :]):
                self.short_lines.append(line)
        return [(row.cells + [""] * self.width)[: self.width] for row in rows]

    def _add_last(self, rows: list[Row]) -> None:
        end = len(rows)
        while end > 1 and rows[end - 1].filled == 1 and rows[end - 1].cells[0] and self.width > 1:
            end -= 1
        notes = (
            at
            for at in range(end, len(rows))
            if rows[at].after_gap or rows[at].cells[0].startswith(("# ", "```"))
        )
        end = next(notes, len(rows))
        kept = rows[:end]
        self._add(self._fitted(kept[:-1]))
        if kept and self._is_total(kept[-1]):
            self.report.skip("total row", kept[-1].example)
        else:
            self._add(self._fitted(kept[-1:]))
        for row in rows[end:]:
            self.report.skip("footnote", row.example)

    def _is_total(self, row: Row) -> bool:
        """A row may be named Total, so one of its cells must be the sum of its column too."""
        if len(self.columns[0]) < 2 or not any(map(TOTAL.fullmatch, row.cells)):
            return False
        for cells, cell in zip(self.columns, row.cells):
            for mark in ".,":
                with suppress(ValueError):
                    total = read_number(cell, mark)
                    if total and math.isclose(np.nansum(read_numbers(cells, mark)), total, rel_tol=1e-4):
                        return True
        return False


def _lines(rows: list[list[str]]) -> int:
    return len(rows) + "".join(map("".join, rows)).count("\n")
