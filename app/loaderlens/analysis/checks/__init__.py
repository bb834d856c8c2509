"""Checks: pure functions of a Trace that say what is wrong with its batches."""

from loaderlens.analysis.checks.finding import Finding
from loaderlens.analysis.memo import memoized
from loaderlens.traces.model import Trace
from loaderlens.views.words import failure_sentence


@memoized
def findings(trace: Trace) -> list[Finding]:
    failure = trace.failure
    if failure is None or failure.kind == "stopped":
        return []
    code = failure.kind if failure.kind.endswith("-error") else "dataset-error"
    return [Finding(code, "error", failure.loader or trace.loaders[0].name, failure_sentence(trace, failure))]
