"""Follows one iterator of the script. Its pass begins when the first batch is asked for."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import torch
from torch.utils.data import DataLoader

from loaderlens.errors import LoaderLensError
from loaderlens.recorder import hooks
from loaderlens.recorder.describe import declared_batches, outline_loader, skipped_batches, with_evidence
from loaderlens.recorder.failures import failure_of
from loaderlens.recorder.session import PassRecorder
from loaderlens.recording.events import PassFacts
from loaderlens.recording.inside import frameworks
from loaderlens.recording.inside.lengths import harmless_length
from loaderlens.recording.inside.origins import length_told, origin_of
from loaderlens.recording.inside.places import callers, place_of, role_hint, users_places
from loaderlens.recording.inside.roster import token_of
from loaderlens.recording.inside.session import Session
from loaderlens.traces.batches import Array, BatchRecord
from loaderlens.traces.messages import Members, PassEnded


def _contained(method: Callable[..., None]) -> Callable[..., None]:
    @wraps(method)
    def contained(self: "Listener", *arguments: Any) -> None:
        try:
            method(self, *arguments)
        except Exception as error:
            self.session.fault(error)

    return contained


class Listener:
    _recorder: PassRecorder | None = None
    _members: Array | None = None  # until they are sent

    def __init__(self, session: Session, loader: DataLoader[Any], iterator: Any) -> None:
        self.session, self.options = session, session.options
        self._loader: DataLoader[Any] | None = loader
        self._restored = frameworks.restored_position(loader)
        self._stopper = session.stopper
        self._workers_own = (
            session.workers_own.setdefault(iterator, dict) if loader.persistent_workers else {}
        )
        self._loader_number = self._unreceived = self._ahead = 0
        self._steps: int | None = None  # the optimizer's, when the pass began; None once it is known to train

    def asked(self) -> None:
        if self._loader is not None:
            self._begin()
        if self._stopper and self._loader is None:
            self._stopper.asked()

    @_contained
    def _begin(self) -> None:
        loader, self._loader, session = self._loader, None, self.session
        assert loader is not None
        frames = list(callers())
        if frameworks.is_fast_forwarding(frames):
            self._loader = loader
            return
        places, origin = list(map(place_of, frames)), origin_of(loader)
        measure = partial(harmless_length, loader.dataset)
        info = outline_loader(loader, "", measure, token_of)
        info.members = self._workers_own.setdefault("members", info.members)
        known, new_data = session.roster.recognise(loader, origin, info)
        info.name, self._loader_number, self._members = known.name, int(known.name), info.members
        session.link.introduce()
        if not known.passes:
            info.facts.update(
                place=f"{origin.chain[0]} {info.dataset_class}",
                made_as=origin.hint,
                role_hint=origin.hint or role_hint(users_places(places)[:1]),
                fold=known.fold,
            )
            session.link.send(with_evidence(loader, info))

        facts, skipped = frameworks.reader_facts(frames, loader), skipped_batches(loader)
        if facts.pop("dispatched", False):
            self._stopper = None  # see frameworks.follow_dispatcher
        self._ahead, self._unreceived = facts["read_ahead"], facts["read_ahead"] + facts["discarded"]
        facts.update(
            begun_at=str(users_places(places)[0]),
            resumed_at=self._restored + skipped + facts["discarded"],
            new_data=new_data,
        )
        facts = {name: value for name, value in facts.items() if value}
        if torch.is_grad_enabled():
            self._steps = session.steps
        else:
            facts["gradients"] = False
        declared = declared_batches(loader, measure)
        declared = length_told(loader) if declared is None else declared
        whole = None if declared is None else declared + skipped
        number, known.passes = known.passes, known.passes + 1
        self._recorder = PassRecorder(loader, info, number, self.options, session.link.send, lambda _: whole)
        self._note(**facts)
        if "dealing" in facts:
            session.dealing.put(loader, (info.name, number))

    def _note(self, **facts: Any) -> None:
        assert self._recorder is not None
        self.session.link.send(PassFacts(self._recorder.info.name, self._recorder.number, facts))

    def _notice_training(self) -> None:
        if self._steps is not None and self._steps != self.session.steps:
            self._steps = None
            self._note(trained=True)

    def delivered(self, record: BatchRecord | bytes) -> None:
        """Runs on every step, so a batch goes as bytes or a plain tuple: naming classes is slow to pickle."""
        recorder = self._recorder
        if recorder is None:
            return
        try:
            record = recorder.counted(record)
            if isinstance(record, bytes):
                if self._members is not None:  # only now, since a peek would not repay sending them
                    self.session.link.send(Members(recorder.info.name, recorder.number, self._members))
                    self._members = None
                self.session.link.send_bytes(record, self._loader_number, recorder.number)
            else:
                self.session.link.send((recorder.info.name, recorder.number, tuple(record)))
            if self._steps is not None:
                self._notice_training()
        except Exception as error:
            self.session.fault(error)
        if self._stopper and recorder.count > self._unreceived:
            self._stopper.received(1)

    @_contained
    def exhausted(self) -> None:
        if (recorder := self._recorder) and not recorder.ended:
            self._notice_training()
            recorder.exhausted()
            if self._stopper:
                self._stopper.received(min(self._ahead, recorder.count))

    @_contained
    def raised(self, error: BaseException) -> None:
        """The pass stays open, as the script may catch the error and go on."""
        failure = hooks.take_failure()
        if self._loader is not None:  # its workers could not be started
            self._begin()
        if self._recorder and isinstance(error, Exception):
            self._recorder.report(failure or failure_of(error))

    def broke(self, error: LoaderLensError, keys_only: BatchRecord) -> None:
        self.session.link.fault(
            f"{error.message.rstrip('.')}. Such batches are recorded with their IDs alone."
        )
        self.delivered(keys_only)

    def __del__(self) -> None:
        # This is only sent if the script goes on loading. An error that ends it drops its iterators too.
        if (recorder := self._recorder) and not recorder.ended:
            self.session.link.later.append(PassEnded(recorder.info.name, recorder.number, "abandoned", {}))
