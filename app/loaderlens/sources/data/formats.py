"""Chooses the reader for a path."""

from collections.abc import Callable
from pathlib import Path

from loaderlens.errors import SettingError
from loaderlens.settings import Settings
from loaderlens.sources.data.arrays import read_numpy, read_torch
from loaderlens.sources.data.dataset import Reading
from loaderlens.sources.data.delimited import read_delimited
from loaderlens.sources.data.images import read_images
from loaderlens.sources.data.lines import read_lines
from loaderlens.sources.data.parquet import read_parquet
from loaderlens.sources.data.records import read_json
from loaderlens.sources.data.report import Report
from loaderlens.sources.data.samples import table_samples
from loaderlens.sources.data.table import Table
from loaderlens.sources.options import DATA_OPTIONS
from loaderlens.sources.suffixes import data_format

READERS: dict[str, Callable[[Path, Settings, Report], Table]] = {
    "table": read_delimited,
    "text": read_lines,
    "JSON": read_json,
    "Parquet": read_parquet,
    "NumPy": read_numpy,
    "torch": read_torch,
}


def read(path: Path, settings: Settings) -> Reading:
    report = Report(path.name)
    try:
        if path.is_dir():
            reading = read_images(path, report)
        else:
            report.format = data_format(path.name)
            if not path.stat().st_size:
                raise report.error("is empty.")
            reading = table_samples(READERS[report.format](path, settings, report), settings, report)
    except OSError as error:
        raise report.error(f"cannot be read: {error.strerror or error}.") from None
    except UnicodeError as error:
        cause = getattr(error, "reason", error)
        raise report.error(
            f"is not {report.used.get('encoding', 'readable')} text ({cause}). Set encoding."
        ) from None
    for name in settings.given(*DATA_OPTIONS):
        if (
            name not in report.used and name != "label"
        ):  # the recorder looks that up among any samples' fields
            raise SettingError(name, f"this does not apply to {path.name}. Leave it out.")
    return reading
