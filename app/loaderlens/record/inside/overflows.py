"""Which steps a fused optimizer skipped. The loss scaler never asks the GPU for that, and hands it a flag instead."""

from collections import deque
from typing import Any

from torch import Tensor
from torch.amp import GradScaler

from loaderlens.record.inside.losses import Losses


def overflow_flags(scaler: GradScaler, optimizer: Any) -> tuple[Tensor, ...]:
    """One for each device, from the scaler's `step` until its `update`."""
    return tuple(scaler._found_inf_per_device(optimizer).values())


class Overflows:
    """The flags are read as losses are, so they too arrive later."""

    def __init__(self) -> None:
        self._flags = Losses()
        self._steps: deque[int] = deque()

    def add(self, flags: tuple[Tensor, ...], step: int) -> None:
        for flag in flags:
            self._steps.append(step)
            self._flags.add((flag,), None)

    def take(self, wait: bool) -> list[int]:
        """The steps that have now proved to be skipped."""
        if not self._steps:
            return []
        arrived = [(self._steps.popleft(), flag) for flag in self._flags.take(wait)]
        return [step for step, flag in arrived if flag]
