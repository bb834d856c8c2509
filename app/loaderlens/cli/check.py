"""loaderlens check"""

import sys
from dataclasses import asdict
from typing import Annotated

import typer

from loaderlens.cli.options import JsonFlag, SourceArgument
from loaderlens.cli.running import exit_status, trace_of
from loaderlens.settings import Settings

IgnoreOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="CODE", help="Leave out the findings with this code, and their effects. May be repeated."
    ),
]


def check(
    source: SourceArgument, settings: Settings, json: JsonFlag = False, ignore: IgnoreOption = None
) -> None:
    """Print the findings. Exits 1 if any is an error or a warning."""
    from loaderlens.analysis.checks.review import known_codes, review

    codes = known_codes(ignore or ())
    result = trace_of(source, settings)
    found = review(result).without(codes)
    if json:
        from loaderlens.views.document import as_json, trace_document

        document = trace_document(result, with_batches=False)
        document["findings"] = [asdict(finding) for finding in found.findings]
        sys.stdout.buffer.write(as_json(document) + b"\n")
    else:
        from rich.console import Console

        from loaderlens.views.findings_text import review_lines
        from loaderlens.views.terminal import plain

        if result.failure and result.failure.traceback:
            print(plain(result.failure.traceback), file=sys.stderr)
        console = Console(soft_wrap=True)
        for line in review_lines(result, found):
            console.print(line)
    stopped = result.failure is not None and result.failure.kind == "stopped" and result.origin != "recording"
    raise typer.Exit(exit_status(result) if stopped else int(bool(found.alarms)))
