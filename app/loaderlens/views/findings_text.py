"""Findings as text, for terminals and assertions."""

import textwrap
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from rich.text import Text

from loaderlens.checks.finding import Finding
from loaderlens.checks.interface import SEVERITIES
from loaderlens.checks.review import Review
from loaderlens.model.trace import TracedRun
from loaderlens.text import count, listed
from loaderlens.views.budget_text import run_sentence
from loaderlens.views.terminal import plain

STYLES = {"error": "bold red", "warning": "bold yellow", "note": "bold blue"}
NAMED_GAPS = 2
ROLE_SOURCES = {
    "name": "its name",
    "use": "how the script used it",
    "order": "its order",
    "default": "default",
}


class UncheckedGroup(NamedTuple):
    """The checks that could not be made on the same loaders, for the same reason."""

    loaders: str
    why: str
    codes: list[str]


def guessed_roles(trace: TracedRun) -> str:
    """Says which loaders were taken to be for training or evaluation; empty if none was guessed."""
    guesses = []
    for loader in trace.loaders:
        if loader.role_from != "setting":
            role = "training" if loader.role == "train" else "evaluation"
            guesses.append(f"{loader.name} is for {role} (by {ROLE_SOURCES[loader.role_from]})")
    if not guesses:
        return ""
    return f"Guessed: {listed(guesses, most=4)}. Set role if that is wrong."


def leading_alarms(found: Review) -> list[Finding]:
    """The errors and warnings without their effects: one cause is one finding."""
    return [finding for finding in found.leading if finding.severity != "note"]


def review_sentence(found: Review) -> str:
    """The headline. It never reads as all clear when a check that matters was not made."""
    if found.alarms:
        return _alarm_sentence(found)
    if found.crashed:
        codes = list(dict.fromkeys(crash.code for crash in found.crashed))
        return f"No verdict: {listed(codes, most=4)} crashed."
    if not found.passed and not found.findings:
        return "Nothing could be checked."
    made = len(found.passed) + len({(note.loader, note.code) for note in found.findings})
    return f"No problems in {count(made, 'check')}{_gaps_clause(found)}."


def _alarm_sentence(found: Review) -> str:
    alarms = leading_alarms(found)
    severities = Counter(finding.severity for finding in alarms)
    counts = [count(severities[severity], severity) for severity in SEVERITIES if severities[severity]]
    codes = list(dict.fromkeys(finding.code for finding in alarms))
    return f"{listed(counts)}: {listed(codes, most=4)}."


def _gaps_clause(found: Review) -> str:
    gaps = list(dict.fromkeys(found.gaps.values()))
    if not gaps:
        return ""
    if len(gaps) <= NAMED_GAPS:
        return f"; {', and '.join(gaps)}"
    return f"; {gaps[0]}, and other checks could not be made"


def tally_sentence(found: Review) -> str:
    """Counts the checks that raised no error or warning, by how they ended."""
    parts = [f"{count(len(found.passed), 'check')} passed"]
    if notes := sum(finding.severity == "note" for finding in found.leading):
        parts.append(f"{notes:,} left a note")
    if found.crashed:
        parts.append(f"{len(found.crashed):,} crashed")
    return f"{', '.join(parts)}, and {len(found.unchecked):,} could not be made."


def unchecked_by_reason(found: Review) -> list[UncheckedGroup]:
    """The codes that could not be checked, by the loaders concerned and the reason."""
    loaders: dict[tuple[str, str], list[str]] = {}
    for remark in found.unchecked:
        loaders.setdefault((remark.code, remark.text), []).append(remark.loader)
    grouped: dict[tuple[str, str], list[str]] = {}
    for (code, why), names in loaders.items():
        grouped.setdefault((listed(names, most=3), why), []).append(code)
    return [UncheckedGroup(names, why, codes) for (names, why), codes in grouped.items()]


def _finding_lines(found: Review, finding: Finding, loader: str) -> Iterator[Text]:
    yield Text.assemble(
        (f"{finding.severity} {finding.code}", STYLES[finding.severity]),
        plain(f" in {loader}: {finding.message}"),
    )
    if finding.ids:
        yield Text(plain(f"  Samples: {listed(finding.ids, finding.sample_count, most=10)}"))
    if finding.cause:
        yield Text(plain(f"  Cause: {finding.cause}"))
    for effect in found.effects(finding):
        yield Text(plain(f"  Effect: {effect.code}: {effect.message}"))
    if finding.fix and finding.severity != "note":
        yield Text("  Fix:")
        yield Text(plain(textwrap.indent(finding.fix, "    ")), "cyan")
    yield Text()


def review_lines(trace: TracedRun, found: Review, brief: bool = False) -> Iterator[Text]:
    """The findings, then the verdict. `brief` only counts what could not be checked, and names no guesses."""
    titles = {loader.name: loader.title for loader in trace.loaders}
    for finding in found.leading:
        yield from _finding_lines(found, finding, titles[finding.loader])
    if not brief:
        for group in unchecked_by_reason(found):
            yield Text(
                plain(f"Not checked in {group.loaders}: {', '.join(group.codes)}: {group.why}."), "dim"
            )
    for crash in found.crashed:
        yield Text(plain(f"Crashed in {crash.loader}: {crash.code}: {crash.text}"), STYLES["error"])
    if not brief and (guesses := guessed_roles(trace)):
        yield Text(plain(guesses), "dim")
    if described := run_sentence(trace):
        yield Text(described, "dim")
    closing = review_sentence(found)
    if found.passed or found.unchecked or found.crashed:
        closing += f" {tally_sentence(found)}"
    yield Text(plain(closing), "bold")


def alarm_text(found: Review) -> str:
    """The errors and warnings, for the message of an assertion."""
    lines = []
    for finding in leading_alarms(found):
        for line in _finding_lines(found, finding, finding.loader):
            lines.append(line.plain)
    return "\n".join(lines).strip()
