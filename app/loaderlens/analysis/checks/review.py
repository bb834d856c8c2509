"""Runs every check on every loader, and puts effects under their causes."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import NamedTuple

from loaderlens.analysis.checks.catalogue import CHECKS, CODES
from loaderlens.analysis.checks.finding import SEVERITIES, Check, Finding, Unchecked, Verdict
from loaderlens.analysis.memo import memoized
from loaderlens.errors import SettingError
from loaderlens.traces.batches import UNKNOWN
from loaderlens.traces.model import LoaderTrace, Trace

LISTED_IDS = 100
OWN_FAULT = "the check itself failed, which is a fault in LoaderLens"


class Remark(NamedTuple):
    """What a check that found nothing has to say: what holds, or why it could not tell."""

    code: str
    loader: str
    text: str


@dataclass
class Review:
    findings: list[Finding] = field(default_factory=list)  # gravest first, each followed by its effects
    passed: list[Remark] = field(default_factory=list)
    unchecked: list[Remark] = field(default_factory=list)

    @property
    def leading(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.caused_by is None]

    @property
    def alarms(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity != "note"]

    def effects(self, cause: Finding) -> list[Finding]:
        if cause is not next(
            one for one in self.findings if (one.loader, one.code) == (cause.loader, cause.code)
        ):
            return []
        return [one for one in self.findings if (one.loader, one.caused_by) == (cause.loader, cause.code)]

    def without(self, ignore: Iterable[str] | str) -> "Review":
        """Leaves out the findings with these codes, and their effects."""
        codes = known_codes(ignore)
        kept = [one for one in self.findings if one.code not in codes and one.caused_by not in codes]
        return Review(kept, self.passed, self.unchecked)


def known_codes(codes: Iterable[str] | str) -> set[str]:
    given = {
        code.strip() for text in ([codes] if isinstance(codes, str) else codes) for code in text.split(",")
    }
    for code in sorted(given - set(CODES)):
        close = get_close_matches(code, CODES, n=1)
        hint = f"Did you mean {close[0]}?" if close else f"The codes are: {', '.join(sorted(CODES))}."
        raise SettingError("ignore", f"there is no finding code {code[:60]!r}. {hint}")
    return given


@memoized
def review(trace: Trace) -> Review:
    whole = Review()
    for loader in trace.loaders:
        verdicts = []
        for check in CHECKS:
            outcomes = _outcomes(check, trace, loader)
            if outcomes == []:
                whole.passed.append(Remark(check.code, loader.name, check.passed))
            for outcome in outcomes or ():
                if isinstance(outcome, Unchecked):
                    whole.unchecked.append(Remark(check.code, loader.name, outcome.why))
                else:
                    verdicts.append((check.code, outcome))
        whole.findings += _under_their_causes(trace, loader, verdicts)
    leading = sorted(whole.leading, key=lambda finding: SEVERITIES.index(finding.severity))
    whole.findings = [one for cause in leading for one in (cause, *whole.effects(cause))]
    return whole


def _outcomes(check: Check, trace: Trace, loader: LoaderTrace) -> list[Verdict | Unchecked] | None:
    """None where the check does not apply."""
    try:
        return list(check.run(trace, loader)) if check.applies(trace, loader) else None
    except Exception as error:  # every page counts the findings, so one check must not take the run with it
        return [Unchecked(f"{OWN_FAULT} ({error!r})")]


def _under_their_causes(
    trace: Trace, loader: LoaderTrace, verdicts: list[tuple[str, Verdict]]
) -> list[Finding]:
    explainers: list[tuple[Finding, Verdict]] = []
    for code, verdict in sorted(verdicts, key=lambda pair: pair[1].severity == "note"):
        causes = (
            cause.caused_by or cause.code
            for cause, its in explainers
            if code in its.explains
            and (verdict.only_effect_of is None or cause.code in verdict.only_effect_of)
        )
        explainers.append((_finding(trace, loader, code, verdict, next(causes, None)), verdict))
    return [finding for finding, _ in explainers]


def _finding(
    trace: Trace, loader: LoaderTrace, code: str, verdict: Verdict, caused_by: str | None
) -> Finding:
    ids = verdict.ids if verdict.ids is None or loader.identity != "unknown" else None
    known = None if ids is None else ids[ids != UNKNOWN]
    listed = [] if known is None else loader.public_ids(known[:LISTED_IDS])
    place = {
        "loader": loader.name if len(trace.loaders) > 1 else None,
        "epoch": verdict.epoch and loader.epochs.index(verdict.epoch),
        "sample": listed[0] if listed else None,
    }
    query = {name: value for name, value in place.items() if value is not None} | verdict.query
    return Finding(
        code,
        verdict.severity,
        loader.name,
        verdict.message,
        verdict.cause,
        verdict.fix,
        listed,
        0 if known is None else len(known),
        {"page": verdict.page, "query": query},
        {} if trace.origin == "recording" else verdict.settings,
        caused_by,
    )
