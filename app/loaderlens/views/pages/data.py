"""Data: a file's rows and columns as they were read, what was skipped, and the guesses."""

from typing import Any

from loaderlens.views.controls import Control, setting_control
from loaderlens.views.reading import guess_sentences, rows_sentence, skipped_count, skipped_sentence
from loaderlens.views.scene import Scene

SHOWS_RUNS_UNDER_WAY = True
SHOWN_COLUMNS = 40
READING_OPTIONS = ("text", "header", "delimiter", "decimal", "encoding")
DELIMITERS = {",": "comma", ";": "semicolon", "tab": "tab", "|": "bar", "space": "space", "none": "none"}
KINDS = {"number": "numbers", "text": "text", "array": "arrays", "image": "images"}


def is_offered(scene: Scene) -> bool:
    return "data" in scene.trace.facts


def reading_control(name: str, given: str | None, used: Any, columns: list[str]) -> Control:
    """The empty choice shows what the reader guessed."""
    options = {
        "text": {**{key: key for key in columns}, "none": "none"},
        "delimiter": DELIMITERS,
        "decimal": {".": "point", ",": "comma"},
    }.get(name)
    control = setting_control(name, given or (None if options else used), given is not None, options)
    if options and used != "":
        control.options[""] = "guess" if given else f"guess: {options.get(used, used or 'none')}"
    return control


def _shown_columns(columns: list[dict[str, Any]]) -> list[int]:
    """The label and the text are always among them."""
    chosen = sorted(range(len(columns)), key=lambda at: columns[at]["role"] not in ("label", "text"))
    return sorted(chosen[:SHOWN_COLUMNS])


def view(scene: Scene) -> dict[str, Any]:
    facts = scene.trace.facts
    if not (data := facts.get("data")):
        return {"data": None}
    contents = facts.get("contents") or {"head": [], "skipped": [[] for _ in data["skipped"]]}
    shown = _shown_columns(data["columns"])
    controls = [
        reading_control(name, scene.query.get(name), data["used"][name], facts["columns"])
        for name in READING_OPTIONS
        if name in data["used"] and scene.can_run
    ]
    return {
        "data": data,
        "headline": " ".join(filter(None, [rows_sentence(data), skipped_sentence(data)])),
        "guesses": " ".join(guess_sentences(scene.trace)),
        "controls": controls,
        "columns": [{**data["columns"][at], "kind": KINDS[data["columns"][at]["kind"]]} for at in shown],
        "rows": list(zip(*(contents["head"][at] for at in shown))) if contents["head"] else [],
        "skipped": [
            (skipped_count(one), examples, one["count"] - len(examples))
            for one, examples in zip(data["skipped"], contents["skipped"])
        ],
    }
