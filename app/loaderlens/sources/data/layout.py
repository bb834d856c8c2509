"""Guesses a delimited file's separator and header from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Iterable
from itertools import islice
from statistics import median_low
from typing import Any, NamedTuple

from loaderlens.errors import SettingError
from loaderlens.sources.data.names import label_rank, text_rank
from loaderlens.sources.data.numbers import is_missing, looks_like_number

HEAD_LINES = 1200
HEAD_ROWS = 200
MAX_TITLE_ROWS = 12
DELIMITERS = ("\t", ";", "|", ",")  # on a tie, the one that is least likely to occur inside a value
DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "none": "\r"}


class Row(NamedTuple):
    line: int
    cells: list[str]
    after_gap: bool = False

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def example(self) -> str:
        return f"line {self.line}: {', '.join(filter(None, self.cells))}"

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def row_reader(lines: Iterable[str], delimiter: str, quoted: bool = True, strict: bool = False) -> Any:
    csv.field_size_limit(2**31 - 1)
    return csv.reader(
        lines,
        delimiter="\x1f" if delimiter == "\r" else delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=strict,
    )


def head_rows(head: list[str], delimiter: str, quoted: bool = True) -> list[Row]:
    """The rows that hold something, each with the line on which it starts."""
    rows: list[Row] = []
    reader, line, gap = row_reader(head, delimiter, quoted), 1, False
    for cells in reader:
        row = Row(line, [cell.strip() for cell in cells], gap)
        line, gap = reader.line_num + 1, not row.filled
        if row.filled:
            rows.append(row)
    return rows


def given_delimiter(name: str) -> str:
    if name.lower() not in DELIMITER_NAMES and (len(name) != 1 or name in '"\n\r'):
        raise SettingError("delimiter", f"must be one character, or tab, space or none, not {name!r}.")
    return DELIMITER_NAMES.get(name.lower(), name)


def guess_delimiter(head: list[str]) -> str:
    def evenness(delimiter: str) -> tuple[int, int]:
        widths = [len(row.cells) for row in head_rows(head[:HEAD_ROWS], delimiter, delimiter != "\t")]
        split = [width for width in widths if width > 1]
        # A separator is in most rows, or at least in all of those at the end: titles are at the top.
        if len(split) * 2 <= len(widths) and min(widths[-2:], default=0) < 2:
            return 0, 0
        return max(Counter(split).values(), default=0), len(split)

    lines = [line.strip() for line in head[:HEAD_ROWS] if line.strip()] or [""]
    if not set(lines[0]) & set(DELIMITERS) and all(re.fullmatch(r"-?\d+(,\d+)?", line) for line in lines[1:]):
        return DELIMITER_NAMES["none"]  # one column, whose commas are decimal marks
    scores = {delimiter: evenness(delimiter) for delimiter in DELIMITERS}
    best = max(scores, key=lambda delimiter: sum(scores[delimiter]))
    return best if any(scores[best]) else DELIMITER_NAMES["none"]


class Head:
    """The first rows. The later half of them shows what a row of data is like."""

    def __init__(self, rows: list[Row]) -> None:
        self.rows = rows[:HEAD_ROWS]
        body = self.rows[len(self.rows) // 2 :]
        self.usual_filled = median_low(row.filled for row in body)
        self.number_columns = []
        for column in range(max(len(row.cells) for row in body)):
            cells = [row.cell(column) for row in body if not is_missing(row.cell(column))]
            if sum(map(looks_like_number, cells)) * 2 > len(cells):
                self.number_columns.append(column)

    def _numbers(self, row: Row) -> int:
        return sum(looks_like_number(row.cell(column)) for column in self.number_columns)

    def _words_over_numbers(self, row: Row) -> int:
        return sum(not is_missing(row.cell(column)) for column in self.number_columns) - self._numbers(row)

    def _recurs(self, row: Row, column: int) -> bool:
        others = (other for other in self.rows if other.cells != row.cells)
        return any(other.cell(column) == row.cells[column] for other in others)

    def _known_names(self, row: Row) -> int:
        return sum(
            (label_rank(cell) is not None or text_rank(cell) is not None) and not self._recurs(row, column)
            for column, cell in enumerate(row.cells)
        )

    def is_header(self, row: Row) -> bool:
        named = [cell for cell in row.cells if cell]
        if len(named) > 1 and named == list(map(str, range(len(named)))):  # as pandas numbers its columns
            below = [other for other in self.rows if other.line > row.line]
            return not row.cells[0] or any(
                all("." in one.cell(c) for one in below) for c in self.number_columns
            )
        if self._known_names(row) or self._words_over_numbers(row):
            return True
        if self._numbers(row):
            years = [int(cell) for cell in row.cells if re.fullmatch(r"(19|20)\d\d", cell)]
            return len(years) == self._numbers(row) > 1 and years == list(range(years[0], years[-1] + 1))
        words = (len(cell.split()) for cell in row.cells)
        return max(words) <= 3 and not any(self._recurs(row, c) for c, cell in enumerate(row.cells) if cell)

    def is_units(self, row: Row) -> bool:
        """Whether the row under the header gives units, and no data."""
        words = self._words_over_numbers(row)
        elsewhere = [c for c, cell in enumerate(row.cells) if cell and c not in self.number_columns]
        if self._numbers(row) or any(self._recurs(row, column) for column in elsewhere):
            return False
        return words >= 2 if elsewhere else bool(words) or set(row.cells) == {"", "-"}

    def rivals(self, header: Row, row: Row) -> bool:
        """Whether the row under the header looks as much like one, so that the header may be a title."""
        unique = not any(self._recurs(row, column) for column in range(len(row.cells)))
        all_words = self._words_over_numbers(row) == len(self.number_columns) > 0
        return unique and all_words and row.filled >= header.filled and not self._known_names(header)

    def first_row(self) -> Row:
        """The header, or the first row of data: what comes before it is a title."""
        rows = self.rows
        full = [at for at, row in enumerate(rows) if row.filled + (not row.cells[0]) >= self.usual_filled]
        first = next((at for at in full if not self._is_comment(at)), full[0])
        while first and rows[first - 1].filled > 1 and not rows[first].after_gap:
            if self.is_header(rows[first]) or self._is_comment(first - 1):
                break
            first -= 1  # a row with empty cells, or a header that names too few columns
        # Over a narrow table, a title with a comma in it is as wide as the header.
        best, rows_of_data = rows[first], 0
        for row in islice(rows, first + 1, first + MAX_TITLE_ROWS):
            rows_of_data += bool(self._numbers(row))
            evidence = self._header_evidence(row) + row.after_gap
            wide = row.filled >= self.usual_filled and row.cells != best.cells
            if wide and rows_of_data < 2 and evidence > max(self._header_evidence(best), 1):
                best = row
        return best

    def _header_evidence(self, row: Row) -> int:
        return min(self._known_names(row), 2) + bool(self._words_over_numbers(row))

    def _is_comment(self, at: int) -> bool:
        """A line of "# x,y" directly over numbers is a header, as NumPy writes one."""
        if not self.rows[at].cells[0].startswith(("# ", "sep=")) or at + 1 == len(self.rows):
            return False
        return self.is_header(self.rows[at + 1]) or self.rows[at].filled < self.usual_filled
