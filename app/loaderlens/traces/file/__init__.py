"""The .lens file, as docs/lens-format.md describes it."""

from loaderlens.traces.file.reading import load
from loaderlens.traces.file.writing import dumps, save

__all__ = ["dumps", "load", "save"]
