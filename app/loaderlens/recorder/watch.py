"""Evidence for the checks that cannot be read from the batches: which generators loading draws from."""

import pickle
import random
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from xxhash import xxh3_64_hexdigest

from loaderlens.recorder.fetch import Fetch
from loaderlens.recorder.held import GENERATORS, held_objects

WATCHED_BATCHES = 4


def state_digest(generator: Any) -> str:
    if isinstance(generator, torch.Generator):
        return xxh3_64_hexdigest(generator.get_state().numpy().tobytes())
    if isinstance(generator, np.random.Generator):
        return xxh3_64_hexdigest(pickle.dumps(generator.bit_generator.state))
    read: Callable[[], Any] = getattr(generator, "getstate", None) or generator.get_state
    return xxh3_64_hexdigest(pickle.dumps(read()))


GLOBAL_GENERATORS = {"random": random, "numpy.random": np.random, "torch": torch.default_generator}


class Watch:
    """Follows one worker through one pass. It is made before a stream's `__iter__` is called."""

    def __init__(self, dataset: Any) -> None:
        held = {
            path: value
            for path, value in held_objects(dataset)
            if isinstance(value, GENERATORS) and not isinstance(value, random.SystemRandom)
        }
        self._generators: dict[str, Any] = {**GLOBAL_GENERATORS, **held}
        self._batches = 0
        self._before: dict[str, str] = {}

    def _states(self) -> dict[str, str]:
        return {name: state_digest(generator) for name, generator in self._generators.items()}

    def before_fetch(self) -> None:
        if self._batches < WATCHED_BATCHES:
            self._before = self._states()

    def after_fetch(self, fetch: Fetch) -> dict[str, Any]:
        """Notes for this batch. "draws" maps each generator that was used to its state before and after."""
        self._batches += 1
        if self._batches > WATCHED_BATCHES:
            return {}
        draws = {
            name: [self._before[name], now]
            for name, now in self._states().items()
            if now != self._before[name]
        }
        return {"draws": draws} if draws else {}
