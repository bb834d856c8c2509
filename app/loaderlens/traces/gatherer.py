"""Gathers one pass's batches into columns as they arrive."""

from loaderlens.traces.batches import Batches, BatchRecord
from loaderlens.traces.packed import unpacked, worker_of

RECORDS_PER_BLOCK = 256


class Gatherer:
    def __init__(self, rank: int) -> None:
        self._rank = rank
        self._blocks: list[Batches] = []
        self._records: list[BatchRecord] = []
        self._models: dict[int, BatchRecord] = {}  # by worker: what its packed records are like

    def add(self, batches: BatchRecord | bytes | Batches) -> None:
        if isinstance(batches, Batches):
            self.blocks().append(batches)
            return
        if isinstance(batches, bytes):
            batches = unpacked(batches, self._models[worker_of(batches)])
        self._models[batches.worker] = batches
        self._records.append(batches)
        if len(self._records) >= RECORDS_PER_BLOCK:
            self.blocks()

    def blocks(self) -> list[Batches]:
        if self._records:
            self._blocks.append(Batches.of_records(self._records, self._rank))
            self._records = []
        return self._blocks
