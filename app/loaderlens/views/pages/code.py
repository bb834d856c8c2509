"""This run as code."""

from typing import Any

from loaderlens.views.scene import Scene

SHOWS_RUNS_UNDER_WAY = True


def view(scene: Scene) -> dict[str, Any]:
    return {"script": scene.trace.facts.get("script")}
