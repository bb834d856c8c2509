"""loaderlens trace"""

import sys

import typer

from loaderlens.cli.options import JsonFlag, SourceArgument
from loaderlens.cli.running import exit_status, trace_of
from loaderlens.settings import Settings


def trace(source: SourceArgument, settings: Settings, json: JsonFlag = False) -> None:
    """Print the batches."""
    result = trace_of(source, settings)
    if json:
        from loaderlens.views.document import as_json, trace_document

        sys.stdout.buffer.write(as_json(trace_document(result)) + b"\n")
    else:
        from rich.console import Console

        from loaderlens.views.terminal import trace_lines

        console = Console(soft_wrap=True)
        for line in trace_lines(result):
            console.print(line)
    if result.failure:
        from loaderlens.views.terminal import plain
        from loaderlens.views.words import failure_sentence

        print(
            plain(f"{result.failure.traceback}\n{failure_sentence(result, result.failure)}".strip()),
            file=sys.stderr,
        )
    raise typer.Exit(exit_status(result))
