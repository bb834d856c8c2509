"""Guesses whether a loader is for training or evaluation."""

import re
from typing import Literal

import numpy as np

from loaderlens.traces.model import LoaderTrace

EVAL_WORDS = {"val", "valid", "validation", "validate", "test", "testing", "eval", "evaluation", "dev"}
TRAIN_WORDS = {"train", "training", "fit"}


def assign_role(loader: LoaderTrace, given: Literal["train", "eval"] | None) -> None:
    # A recorded loader's name is a place in a file, so it brings the names that speak of its role apart.
    name = loader.info.facts.get("role_hint", loader.name)
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?=loader|dataloader|set\b)", " ", name)
    words = set(re.findall(r"[a-z]+", spaced.lower().replace("data", " ")))
    if given:
        loader.role, loader.role_from = given, "setting"
    elif bool(words & EVAL_WORDS) != bool(words & TRAIN_WORDS):
        loader.role, loader.role_from = "eval" if words & EVAL_WORDS else "train", "name"
    else:
        loader.role, loader.role_from = "train" if is_shuffled(loader) else "eval", "order"


def is_shuffled(loader: LoaderTrace) -> bool:
    """As the sampler declares it, else whether two passes came in different orders."""
    declared = loader.info.sampler.get("shuffled")
    if declared is not None:
        return bool(declared)
    orders = [epoch.batches.ids[epoch.batches.rank_span(loader.ranks[0])] for epoch in loader.epochs]
    orders = [order for order in orders if len(order)]
    return len(orders) > 1 and not np.array_equal(orders[0][: len(orders[1])], orders[1][: len(orders[0])])
