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


def assert_clean(trace: Trace, ignore: "tuple[str, ...] | list[str] | str" = ()) -> None:
    """Raises AssertionError if any finding is an error or a warning."""
    alarms = [one for one in findings(trace) if one.severity != "note" and one.code not in ignore]
    if alarms:
        raise AssertionError("\n".join(f"{one.severity} {one.code}: {one.message}" for one in alarms))
