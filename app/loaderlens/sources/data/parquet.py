"""Parquet files."""

import glob
from pathlib import Path
from typing import Any

import numpy as np

from loaderlens.settings import Settings
from loaderlens.sources.data.report import Report
from loaderlens.sources.data.table import Column, Table, columns_of_values

INTEGERS = {f"{sign}{size}" for sign in ("", "u") for size in ("tinyint", "smallint", "integer", "bigint")}
NUMBERS = {*INTEGERS, "float", "double", "boolean"}
PYTHON_VALUES = {"varchar", "list", "array", "struct", "blob"}
OFFLINE: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}


def read_parquet(path: Path, settings: Settings, report: Report) -> Table:
    import duckdb  # slow to import, and no other format needs it

    pattern = glob.escape(str(path))  # DuckDB takes every name for a pattern
    try:
        # Closing the connection ends its threads, which a forked job would not have.
        with duckdb.connect(config={**OFFLINE, "temp_directory": ""}) as connection:
            connection.execute("SET allowed_paths = ?", [[str(path), pattern]])
            connection.execute("SET enable_external_access = false")
            file = connection.read_parquet(pattern, hive_partitioning=False)
            columns = [
                column
                for at, (name, kind) in enumerate(zip(file.columns, file.types), 1)
                for column in _columns(file, at, name, kind.id, report)
            ]
    except duckdb.Error as error:
        cause = str(error).partition("\n")[0].replace(str(path), path.name)
        raise report.error(f"cannot be read as Parquet. {cause}") from None
    return Table(columns)


def _columns(file: Any, at: int, name: str, kind: str, report: Report) -> list[Column]:
    """Columns are selected by position, so that their names never enter a query."""
    cast = "::DOUBLE" if kind == "decimal" else "" if kind in NUMBERS | PYTHON_VALUES else "::VARCHAR"
    selected = file.project(f"#{at}{cast} AS value")
    if kind not in {*NUMBERS, "decimal"}:
        return columns_of_values(name, [value for (value,) in selected.fetchall()], report)
    values = selected.fetchnumpy()["value"]
    return [Column(name, "number", values, np.ma.filled(values.astype(np.float64), np.nan))]
