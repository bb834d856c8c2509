"""Checks: pure functions of a Trace that say what is wrong with its batches."""

from collections.abc import Iterable

from loaderlens.analysis.checks.finding import Finding
from loaderlens.analysis.checks.review import Review, review
from loaderlens.traces.model import Trace

__all__ = ["Finding", "Review", "assert_clean", "findings", "review"]


def findings(trace: Trace) -> list[Finding]:
    return review(trace).findings


def assert_clean(trace: Trace, ignore: Iterable[str] | str = ()) -> None:
    """Raises AssertionError if any finding is an error or a warning. Ignoring a code ignores its effects too."""
    __tracebackhide__ = True  # pytest then shows the caller's line
    kept = review(trace).without(ignore)
    if kept.alarms:
        from loaderlens.views.findings_text import alarm_text

        raise AssertionError(alarm_text(kept))
