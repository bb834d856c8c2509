"""Plain text: a sample per line."""

from itertools import islice
from pathlib import Path

from loaderlens.settings import Settings
from loaderlens.sources.data.decoding import open_text
from loaderlens.sources.data.delimited import delimited_table
from loaderlens.sources.data.layout import HEAD_LINES
from loaderlens.sources.data.report import Report
from loaderlens.sources.data.table import Column, Table

TABBED_SHARE = 0.6  # leaves room for a title


def read_lines(path: Path, settings: Settings, report: Report) -> Table:
    text = open_text(path, settings, report)
    head = list(islice(text, HEAD_LINES))
    # Spreadsheets save tab-separated tables as .txt.
    tabbed = ["\t" in line.strip() for line in head if line.strip()]
    if settings.delimiter != "none" and (settings.delimiter or sum(tabbed) > TABBED_SHARE * len(tabbed)):
        report.format = "table"
        return delimited_table(head, text, settings, report)
    lines = [line.strip() for part in (head, text) for line in part]
    for number, line in enumerate(lines, 1):
        if not line:
            report.skip("empty line", f"line {number}")
    report.used["delimiter"] = "none"
    return Table([Column("text", "text", list(filter(None, lines)))])
