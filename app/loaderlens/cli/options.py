"""Gives a command one flag for each setting."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any, get_args

import typer

from loaderlens.settings import Settings

SourceArgument = Annotated[
    list[str],
    typer.Argument(
        metavar="SOURCE",
        help="demo:NAME, FILE.py or FILE.py:NAME, a data file or folder, or a saved RUN.lens (one for each node).",
    ),
]
JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]


def _flag(name: str) -> inspect.Parameter:
    field = Settings.model_fields[name]
    kinds = get_args(field.annotation)
    # Values stay text until Settings reads them, so that every interface gives the same errors.
    metavar = "|".join(get_args(kinds[0])) or ("TEXT" if str in kinds else "N")
    option = typer.Option(
        help=field.description,
        metavar=None if bool in kinds else metavar,
        show_default=False,
        rich_help_panel="Settings",
    )
    kind = bool | None if bool in kinds else str | None
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind, option]
    )


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Replaces the command's `settings` parameter by the flags."""

    @wraps(command)
    def with_flags(**values: Any) -> None:
        settings = Settings.parse({name: values.pop(name) for name in Settings.model_fields})
        command(settings=settings, **values)

    own = [one for one in inspect.signature(command).parameters.values() if one.name != "settings"]
    parameters = [*own, *map(_flag, Settings.model_fields)]
    with_flags.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_flags.__annotations__ = {one.name: one.annotation for one in parameters}
    return with_flags
