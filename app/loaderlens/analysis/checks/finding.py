"""What a check reports."""

from dataclasses import dataclass, field
from typing import Any, Literal

Severity = Literal["error", "warning", "note"]


@dataclass
class Finding:
    code: str
    severity: Severity
    loader: str
    message: str
    ids: list[Any] = field(default_factory=list)
