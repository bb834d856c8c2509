"""Tells the user's own code from that of Python and of installed libraries."""

import sys
import sysconfig
from functools import cache
from pathlib import PurePath
from types import FunctionType

INSTALL_FOLDERS = {"site-packages", "dist-packages"}
PYTHONS_OWN = (sysconfig.get_path("stdlib"), "<frozen")
HEAP_TYPE = 1 << 9  # the flag of every class that was made by Python code


@cache
def is_library(file: str) -> bool:
    """Whether this file of code is installed, or part of Python."""
    if INSTALL_FOLDERS.intersection(PurePath(file).parts):
        return True
    return file.startswith(PYTHONS_OWN)


def is_users_class(kind: type) -> bool:
    """Whether the class was defined in a file that is no library, at a prompt, or by `exec`."""
    file = getattr(sys.modules.get(kind.__module__), "__file__", None)
    if file is not None:
        return not is_library(file)
    if not kind.__flags__ & HEAP_TYPE:  # spares searching the members of list, dict and object
        return False
    # Code that was executed from a string has no file, and nor has a class written in C, which has no functions.
    methods = [member for member in vars(kind).values() if type(member) is FunctionType]
    return kind.__module__ == "__main__" or any(
        not is_library(method.__code__.co_filename) for method in methods
    )
