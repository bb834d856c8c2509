"""Runs the real command, and reads what it and plain torch give."""

import importlib.util
import subprocess
import sys

LOADERLENS = [sys.executable, "-m", "loaderlens"]


def loaderlens(*arguments, **options):
    return subprocess.run(
        [*LOADERLENS, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options
    )


def ids_of(epoch):
    return [batch["ids"] for batch in epoch["batches"]]


def import_file(path):
    """Imports a user's file into the test process, to run its loaders with plain torch."""
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
