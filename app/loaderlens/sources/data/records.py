"""JSON and JSON Lines."""

import re
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from loaderlens.settings import Settings
from loaderlens.sources.data.decoding import open_text
from loaderlens.sources.data.report import Report
from loaderlens.sources.data.table import Table, columns_of_values


def read_json(path: Path, settings: Settings, report: Report) -> Table:
    """The content decides between one document and a value per line, since either comes under either name."""
    text = open_text(path, settings, report).read()
    try:
        document = from_json(text)
    except ValueError as error:
        if "trailing characters" not in str(error):
            raise report.error(f"is not valid JSON: {error}.") from None
        report.format = "JSON Lines"
        return table_of_records(_line_values(text, report), report)
    one_line = path.suffix.lower() != ".json" and isinstance(document, dict)
    return table_of_records([document] if one_line else _records(document, report), report)


def _line_values(text: str, report: Report) -> list[Any]:
    values = []
    for number, line in enumerate(text.removesuffix("\n").split("\n"), 1):
        if not line.strip():
            report.skip("empty line", f"line {number}")
            continue
        try:
            values.append(from_json(line))
        except ValueError as error:
            cause = re.sub(r"at line 1\b", f"at line {number}", str(error))
            raise report.error(f"is not valid JSON Lines: {cause}.") from None
    return values


def _records(document: Any, report: Report) -> list[Any]:
    if isinstance(document, list):
        return document
    if not isinstance(document, dict) or not document:
        raise report.error("holds no rows. It should be a list with a value for each sample.")
    values = list(document.values())
    if all(isinstance(one, dict) for one in values):
        by_column = all(list(one) == list(values[0]) for one in values) and all(map(str.isdigit, values[0]))
        return (
            [{name: document[name][row] for name in document} for row in values[0]] if by_column else values
        )
    if isinstance(document.get("columns"), list) and _holds(document.get("data"), list):  # pandas' "split"
        return [dict(zip(map(str, document["columns"]), row)) for row in document["data"]]
    lists = {key: one for key, one in document.items() if isinstance(one, list) and one}
    tables = [key for key, one in lists.items() if _holds(one, dict)]
    if tables:
        used = ["train"] if "train" in tables else [max(tables, key=lambda key: len(lists[key]))]
    else:
        longest = max(map(len, lists.values()), default=0)
        used = [key for key, one in lists.items() if len(one) == longest]
    if not used:
        raise report.error("holds one object with no list in it. It should list a value for each sample.")
    for key in document:
        if key not in used:
            report.skip("unused key", key)
    return lists[used[0]] if tables else [dict(zip(used, row)) for row in zip(*map(lists.__getitem__, used))]


def _holds(value: Any, kind: type) -> bool:
    return isinstance(value, list) and all(isinstance(item, kind) for item in value)


def table_of_records(records: list[Any], report: Report) -> Table:
    """Each record is a dict, a row such as (text, label), or one value."""
    if any(isinstance(record, dict) for record in records):
        for row, record in enumerate(records):
            if record is not None and not isinstance(record, dict):
                raise report.error(
                    f"has an object for most rows, but a {type(record).__name__} for row {row}."
                )
        for row, record in enumerate(records):
            if not record:
                report.skip("empty record", f"entry {row}")
        return Table(columns_of_values("", list(filter(None, records)), report))
    if records and all(isinstance(row, (list, tuple)) and len(row) == len(records[0]) for row in records):
        kinds = {float if isinstance(item, int) else type(item) for item in records[0]}
        if len(kinds) > 1 or isinstance(records[0], tuple) or (kinds == {str} and len(records[0]) == 2):
            parts = [(f"column{at}", list(values)) for at, values in enumerate(zip(*records), 1)]
            return Table(
                [column for name, values in parts for column in columns_of_values(name, values, report)]
            )
    return Table(
        columns_of_values("text" if any(isinstance(one, str) for one in records) else "data", records, report)
    )
