"""CSV and TSV, as people and spreadsheets save them."""

import csv
import re
from collections.abc import Iterable
from itertools import chain, islice
from pathlib import Path

from loaderlens.errors import SettingError
from loaderlens.settings import Settings
from loaderlens.sources.data import layout
from loaderlens.sources.data.body import Body
from loaderlens.sources.data.decoding import open_text
from loaderlens.sources.data.layout import Head, Row
from loaderlens.sources.data.report import Report
from loaderlens.sources.data.table import Table

WHOLLY_QUOTED = re.compile(r' *"([^"]|"")*" *')


def read_delimited(path: Path, settings: Settings, report: Report) -> Table:
    text = open_text(path, settings, report)
    return delimited_table(list(islice(text, layout.HEAD_LINES)), text, settings, report)


def delimited_table(head: list[str], rest: Iterable[str], settings: Settings, report: Report) -> Table:
    delimiter = (
        layout.given_delimiter(settings.delimiter) if settings.delimiter else layout.guess_delimiter(head)
    )
    quoted = True
    if delimiter in "\t\r":
        rest = list(rest)
        quoted = _uses_quotes([*head, *rest], delimiter)
    rows = layout.head_rows(head, delimiter, quoted)
    if not rows:
        raise report.error("holds no rows.")
    header, start = _header_and_start(rows, settings, report)
    names = {"\t": "tab", " ": "space", "\r": "none"}
    report.used.update(delimiter=names.get(delimiter, delimiter), header=header.line)
    reader = layout.row_reader(chain(head[start - 1 :], rest), delimiter, quoted, strict=True)
    return Body(header, report).read(reader, start)


def _uses_quotes(lines: list[str], delimiter: str) -> bool:
    """In many tab-separated corpora a quote is only a character, and one left open would swallow rows."""
    try:
        for _ in (
            layout.row_reader(lines, delimiter, strict=True) if any('"' in line for line in lines) else ()
        ):
            pass
    except csv.Error:
        return False
    tabs = {line.count(delimiter) for line in lines if line.strip()}
    opened = (cell for line in lines if '"' in line for cell in line.rstrip("\n").split(delimiter))
    even = len(tabs) == 1 and tabs != {0}
    return not even or all(WHOLLY_QUOTED.fullmatch(cell) for cell in opened if cell.startswith('"'))


def _header_and_start(rows: list[Row], settings: Settings, report: Report) -> tuple[Row, int]:
    """The header, and the line on which the data starts. A missing header is a row of empty cells on line 0."""
    head = Head(rows)
    if settings.header is None:
        first = head.first_row()
        has_header = head.is_header(first)
    else:
        wanted = (row for row in rows if row.line == settings.header or not settings.header)
        if (given := next(wanted, None)) is None:
            raise SettingError("header", f"no row starts on line {settings.header} of {report.name}.")
        first, has_header = given, bool(settings.header)
    at = rows.index(first)
    for row in rows[:at]:
        report.skip("title row", row.example)
    below = rows[at + has_header :]
    if has_header and len(below) > 1 and head.is_units(below[0]) and below[0].cells != first.cells:
        report.skip("units row", below.pop(0).example)
    elif has_header and settings.header is None and len(below) > 1 and head.rivals(first, below[0]):
        raise SettingError(
            "header",
            f"in {report.name}, line {first.line} may be the header, or a title above a header on line "
            f"{below[0].line}. Set header to one of the two.",
        )
    if not below:
        raise report.error("has a header and no rows of data. If that line is data, set header to 0.")
    if not has_header:
        width = max(len(row.cells) for row in below[: layout.MAX_TITLE_ROWS])
        return Row(0, [""] * width), below[0].line
    if below[0].after_gap:
        report.skip("empty row", f"line {below[0].line - 1}")
    return first, below[0].line
