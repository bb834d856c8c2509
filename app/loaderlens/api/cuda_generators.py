"""Puts CUDA's random generators back, without starting CUDA."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def preserved_cuda_generators() -> Iterator[None]:
    if torch.cuda.is_initialized():
        states = torch.cuda.get_rng_state_all()
        try:
            yield
        finally:
            torch.cuda.set_rng_state_all(states)
        return
    # Until CUDA starts, torch only keeps the latest calls that seed it.
    tracker = torch.cuda._lazy_seed_tracker
    kept, seedings = vars(tracker).copy(), list(filter(None, tracker.get_calls()))
    try:
        yield
    finally:
        vars(tracker).update(kept)
        if torch.cuda.is_initialized():
            torch.cuda.seed_all()  # as it starts when nothing seeds it
            for seed, _ in seedings:
                seed()
