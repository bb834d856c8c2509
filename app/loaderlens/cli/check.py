"""loaderlens check"""

import sys

import typer

from loaderlens.cli.options import JsonFlag, SourceArgument
from loaderlens.cli.running import exit_status, trace_of
from loaderlens.settings import Settings


def check(source: SourceArgument, settings: Settings, json: JsonFlag = False) -> None:
    """Print the findings. Exits 1 if any is an error or a warning."""
    result = trace_of(source, settings)
    from loaderlens.analysis.checks import findings
    from loaderlens.views.document import as_json, trace_document

    if json:
        sys.stdout.buffer.write(as_json(trace_document(result, with_batches=False)) + b"\n")
    else:
        for finding in findings(result):
            print(f"{finding.severity} {finding.code}: {finding.message}")
    raise typer.Exit(exit_status(result))
