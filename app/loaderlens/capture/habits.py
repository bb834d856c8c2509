"""What the recorder remembers, from pass to pass, of the loaders that one line of a script makes."""

from dataclasses import dataclass, field
from typing import Any

from loaderlens.capture.budget import BUDGET

WATCHED_BATCHES = 4  # the first of a pass, in which random draws and changes to stored data are looked for
FIRST_PASSES = 4  # a peek, a sanity check and two epochs to compare
COMPARED_PASSES = 2  # once so many went on past their watched batches, the rest of those are not owed
TELLING_PASSES = 8  # over one dataset. The first batches of later ones seldom show anything new
LONG_PASS = 256  # batches, beside which the first few cost little


@dataclass
class Habits:
    """A worker has a copy of its own."""

    passes: int = 0
    longer_passes: int = 0  # than their watched batches
    dataset: int | None = None  # a token for the latest pass's
    passes_over_it: int = 0
    batches: int = 0  # of the latest pass
    packers: dict[int, Any] = field(default_factory=dict)  # those that only copy, by their rows
    # What a glance goes by:
    hides_losses: bool = False  # the collate left samples out, and the batch's shape did not show it
    label: str | None = None
    is_plain: bool | None = None  # None until a batch is described
    reorders: bool = False
    leaves: int = 0
    leaf_types: list[type] | None = None  # where the latest batch's entries were its leaves
    loss_leaves: list[int] | None = None  # those that have always had a label for just the tokens with loss
    row_axes: list[tuple[int, int]] | None = None  # each leaf and axis that has always counted the rows

    def begin_pass(self, dataset: int) -> None:
        if dataset != self.dataset:
            self.dataset, self.passes_over_it, self.packers = dataset, 0, {}
        self.longer_passes += self.batches > WATCHED_BATCHES
        self.passes += 1
        self.passes_over_it += 1

    @property
    def is_worth_watching(self) -> bool:
        """Whether to describe this pass's first batches, which show what loading draws from and changes."""
        is_owed = self.passes <= FIRST_PASSES and self.longer_passes < COMPARED_PASSES
        if is_owed or self.is_plain is None:
            return True
        if self.batches >= LONG_PASS:
            return BUDGET.allows_debt()
        return self.passes_over_it <= TELLING_PASSES and BUDGET.allows()
