"""Turns the recorder on in a process of the script, once it has imported torch."""

import os
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch.utils.data import DataLoader, get_worker_info

from loaderlens.errors import LoaderLensError
from loaderlens.recorder import hooks
from loaderlens.recorder.options import PREVIEW_BUDGET, RecorderOptions
from loaderlens.recording.inside.frameworks import follow_dispatcher
from loaderlens.recording.inside.link import Link
from loaderlens.recording.inside.listener import Listener, Session
from loaderlens.recording.inside.origins import watch_loaders
from loaderlens.recording.inside.stopping import Stopper
from loaderlens.recording.invitation import Invitation

PREVIEWED_PASSES = 4


def _session(invitation: Invitation) -> Session:
    settings, link = invitation.settings, Link(invitation)
    options = RecorderOptions(
        label=settings.get("label"),
        id=settings.get("id"),
        group=settings.get("group"),
        pad_value=settings.get("pad_value"),
        content_bytes=PREVIEW_BUDGET // PREVIEWED_PASSES if settings.get("previews") else 0,
    )
    return Session(link, options, Stopper(settings["stop_after"], link) if "stop_after" in settings else None)


def start() -> None:
    invitation = Invitation.received()
    if invitation is None:
        return
    session = _session(invitation)

    def on_pass(loader: DataLoader[Any], iterator: Any) -> Listener | None:
        if session.link.lost or get_worker_info():  # a loader inside a worker is part of a dataset
            return None
        try:
            if not hooks.opens_envelopes(iterator):
                name = type(iterator).__name__
                raise LoaderLensError(f"{name} fetches batches in a way of its own, so it is not recorded.")
            return Listener(session, loader)
        except Exception as error:
            session.fault(error)
            return None

    def on_made() -> None:
        if session.stopper:
            follow_dispatcher(lambda: session.stopper)

    def stepped(*_: Any) -> None:
        if not torch.compiler.is_compiling():  # a counter would have the step compiled again every time
            session.steps += 1

    def forked() -> None:
        nonlocal session
        session.link.close()
        session = _session(invitation)

    hooks.install(on_pass)
    hooks.on_process_group(lambda rank, size: session.link.joined(rank, size))
    watch_loaders(on_made)
    register_optimizer_step_post_hook(stepped)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=forked)
