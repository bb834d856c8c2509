"""Findings as text, for terminals and assertions."""

import textwrap
from collections.abc import Iterator

from rich.text import Text

from loaderlens.analysis.checks import Finding, Review, review
from loaderlens.analysis.checks.finding import SEVERITIES
from loaderlens.traces.model import Trace
from loaderlens.views.terminal import plain
from loaderlens.views.words import count, listed

STYLES = {"error": "bold red", "warning": "bold yellow", "note": "bold blue"}
ROLE_SOURCES = {"name": "its name", "use": "how the script used it", "order": "its order"}


def guessed_roles(trace: Trace) -> str:
    guesses = [
        f"{loader.name} is for {'training' if loader.role == 'train' else 'evaluation'} (by {ROLE_SOURCES[loader.role_from]})"
        for loader in trace.loaders
        if loader.role_from != "setting"
    ]
    return f"Guessed: {listed(guesses, most=4)}. Set role if that is wrong." if guesses else ""


def review_sentence(found: Review) -> str:
    """Effects are not counted: one cause is one finding."""
    counts = {severity: sum(one.severity == severity for one in found.leading) for severity in SEVERITIES}
    parts = [count(number, severity) for severity, number in counts.items() if number]
    if found.alarms:
        codes = dict.fromkeys(one.code for one in found.leading if one.severity != "note")
        notes = f" Also {parts.pop()}." if counts["note"] else ""
        return f"{listed(parts)}: {listed(list(codes), most=4)}.{notes}"
    return f"No errors or warnings{f', and {parts[0]}' if parts else ''}."


def tally_sentence(found: Review) -> str:
    return f"{count(len(found.passed), 'check')} passed, and {len(found.unchecked):,} could not be made."


def unchecked_by_reason(found: Review) -> dict[tuple[str, str], list[str]]:
    """The codes that could not be checked, by the loaders concerned and the reason."""
    loaders: dict[tuple[str, str], list[str]] = {}
    for remark in found.unchecked:
        loaders.setdefault((remark.code, remark.text), []).append(remark.loader)
    grouped: dict[tuple[str, str], list[str]] = {}
    for (code, why), names in loaders.items():
        grouped.setdefault((listed(names, most=3), why), []).append(code)
    return grouped


def _lines(found: Review, finding: Finding) -> Iterator[Text]:
    yield Text.assemble(
        (f"{finding.severity} {finding.code}", STYLES[finding.severity]),
        plain(f" in {finding.loader}: {finding.message}"),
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


def review_lines(trace: Trace, found: Review) -> Iterator[Text]:
    for finding in found.leading:
        yield from _lines(found, finding)
    for (loader, why), codes in unchecked_by_reason(found).items():
        yield Text(plain(f"Not checked in {loader}: {', '.join(codes)}: {why}."), "dim")
    if guesses := guessed_roles(trace):
        yield Text(plain(guesses), "dim")
    yield Text(f"{review_sentence(found)} {tally_sentence(found)}", "bold")


def finding_lines(trace: Trace) -> Iterator[Text]:
    return review_lines(trace, review(trace))


def alarm_text(found: Review) -> str:
    alarms = (finding for finding in found.leading if finding.severity != "note")
    return "\n".join(line.plain for finding in alarms for line in _lines(found, finding)).strip()
