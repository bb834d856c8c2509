"""loaderlens serve"""

import signal
import sys
import threading
import webbrowser
from contextlib import closing, suppress
from typing import Annotated

import typer

from loaderlens.sources.source import Source


def serve(
    sources: Annotated[
        list[str] | None,
        typer.Argument(metavar="[SOURCE]...", help="What to open. The first is shown first."),
    ] = None,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="Default 8765; 0 picks a free one.")
    ] = None,
    browser: Annotated[bool, typer.Option(help="Open the app in a browser.")] = True,
) -> None:
    """Open the app."""
    from loaderlens.web.server import Server

    (text, first), *others = [(text, Source.parse(text)) for text in sources or ["demo:classes"]]
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.default_int_handler)
    with closing(Server(first, port, text)) as server, suppress(KeyboardInterrupt):
        for text, source in others:
            server.state.library.open(source, text)
        server.start()
        print(server.url, flush=True)
        print("LoaderLens is running. Press Ctrl-C to stop it.", file=sys.stderr)
        if browser:
            threading.Thread(target=webbrowser.open, args=(server.url,), daemon=True).start()
        server.wait()
