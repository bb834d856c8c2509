"""Holds the targets that a cross-entropy really got against the tokens that the model embedded, once for each loader.

Both are read from the loss's graph, so it does not matter what the loop or the model did to the batch on the way.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from loaderlens.capture.arrays import count_distinct
from loaderlens.model.batches import Array
from loaderlens.model.model_fit import ModelFit
from loaderlens.model.tokens.real_cells import commonest, last_true, without_earlier_padding
from loaderlens.record.inside.loss_graph import (
    UNREDUCED,
    kind_of,
    on_host,
    readers_of,
    saved_integers,
    saved_tensor,
)

MIN_COMPARED = 16
MIN_ROWS = 4
MOST_ROWS = 0.75  # the longest of a batch may lack their last token
AGREEING = 0.98  # masked-language inputs agree with far fewer of their labels
NEAR = 6  # nodes from the loss to the last layer, or from the embedding to the first
MOVING = ("Cat", "Slice", "Roll", "ConstantPad", "CopySlices", "Flip", "Index")
LAYERS = ("Addmm", "Mm")
MASKING = ("Mul", "Index", "Where", "Masked", "Dot")


def with_targets(fit: ModelFit, loss: Any, readers: dict[Any, Any]) -> ModelFit:
    """`loss` is the node of the only cross-entropy in this graph."""
    is_masked = loss._saved_reduction == UNREDUCED and _leads_to(loss, readers, MASKING)
    if is_masked:
        fit = replace(fit, scores_padding=False)
    embedded = {}
    for node in readers:
        if kind_of(node).startswith("EmbeddingBackward"):
            ids = saved_integers(node, "indices")
            if ids is not None and ids.ndim == 2 and _are_texts(ids):
                embedded[node] = ids
    targets = saved_integers(loss, "target") if embedded else None
    if targets is None:
        return fit

    fit = replace(
        fit, start_doubled=any(_opens_twice(ids) or _opens_twice(ids.T) for ids in embedded.values())
    )
    tables = [(node, *pair) for node, ids in embedded.items() for pair in _side_by_side(ids, targets)]
    ahead = [_places_ahead(ids, wanted, fit.ignore_index) for _, ids, wanted in tables]
    if 1 in ahead:
        chosen = ahead.index(1)
    elif len(embedded) == 1 and tables:
        chosen = next((place for place, found in enumerate(ahead) if found is not None), 0)
    else:
        return fit
    node, ids, wanted = tables[chosen]
    fit = replace(fit, ignores_start=bool((ids[:, 0] == fit.ignore_index).any()))
    is_moved = _leads_to(node, readers, MOVING) or _scores_are_moved(loss, wanted.shape == ids.shape)
    is_autoencoder = ahead[chosen] == 0 and node not in readers_of([loss], stop_at_copies=True)
    if not is_moved and not is_autoencoder:
        fit = replace(fit, targets_ahead=ahead[chosen])
    if fit.targets_ahead == 1:
        fit = _with_scored(fit, loss, readers, ids, wanted)
    if loss._saved_reduction != UNREDUCED and saved_integers(loss, "weight") is None:
        fit = replace(fit, scores_padding=_scores_padding(ids, wanted, fit.ignore_index))
    return fit


def _opens_twice(ids: Array) -> bool:
    """Whether every row begins with one token twice, and has it nowhere else. Left padding has many lengths."""
    if ids.shape[1] < MIN_ROWS or not (ids[:, :2] == ids[0, 0]).all():
        return False
    is_it = ids[:, 2:] == ids[0, 0]
    recurs = (is_it[:, :-1] & ~is_it[:, 1:]).any(axis=1)  # and not only as padding
    return bool(not is_it[:, 0].any() and recurs.mean() < 0.5)


def _with_scored(fit: ModelFit, loss: Any, readers: dict[Any, Any], ids: Array, targets: Array) -> ModelFit:
    """Adds which of the next tokens count, going by the ignored index and by a mask that the losses are multiplied with."""
    scored = targets != fit.ignore_index
    if loss._saved_reduction == UNREDUCED:
        mask = _mask_on(loss, readers)
        if mask is None or mask.shape not in (scored.shape, (scored.size,)) or not ids.flags.c_contiguous:
            return fit
        scored &= mask.reshape(scored.shape)
    elif saved_tensor(loss, "weight") is None:
        has_next = _real(ids)[:, :-1] & _real(ids)[:, 1:]
        fit = replace(fit, scores_every_token=bool(scored[:, : has_next.shape[1]][has_next].all()))
    rows, last = np.arange(len(ids)), last_true(_real(ids))
    if len(ids) < MIN_ROWS or last.min() < 2:
        return fit
    end, _ = commonest(ids[rows, last])
    skipped = (ids[rows, last] == end) & ~scored[rows, last - 1] & scored[rows, last - 2]
    # A chat template may put a line break after its end token.
    follows_a_marker = commonest(ids[rows, last - 1])[1] >= MOST_ROWS * len(ids)
    return replace(fit, skips_end=bool(skipped.mean() >= MOST_ROWS and not follows_a_marker))


def _mask_on(loss: Any, readers: dict[Any, Any]) -> Array | None:
    node: Any = readers.get(loss)
    while kind_of(node).startswith(("View", "Reshape", "Squeeze")):
        node = readers.get(node)
    if not kind_of(node).startswith("MulBackward0"):
        return None
    takes_losses_first = node.next_functions[0][0] is not None
    mask = on_host(saved_tensor(node, "other" if takes_losses_first else "self"))
    if mask is None:
        return None
    return np.asarray(mask.bool().numpy())


def _leads_to(node: Any, readers: dict[Any, Any], kinds: tuple[str, ...]) -> bool:
    for _ in range(NEAR):
        node = readers.get(node)
        if kind_of(node).startswith(LAYERS):
            break
        if kind_of(node).startswith(kinds):
            return True
    return False


def _scores_are_moved(loss: Any, are_as_wide: bool) -> bool:
    """Whether a score may stand at another place than its token. Dropping each row's last one moves none."""
    node = loss
    for _ in range(2 * NEAR):
        sources = node.next_functions[kind_of(node).startswith("Addmm") :]  # its bias comes first
        node = sources[0][0] if sources else None
        kind = kind_of(node)
        if node is None or kind.startswith("Embedding"):
            break
        if kind.startswith("Slice"):
            is_whole = node._saved_start in (0, None) and node._saved_end in (2**63 - 1, None)
            if not is_whole and (are_as_wide or node._saved_start not in (0, None)):
                return True
        elif kind.startswith(MOVING):
            return True
    return False


def _are_texts(ids: Array) -> bool:
    """Positions are alike in every row or column, and token types have few values."""
    return count_distinct(ids) > 4 and bool((ids != ids[:1]).any() and (ids != ids[:, :1]).any())


def _side_by_side(ids: Array, targets: Array) -> Iterator[tuple[Array, Array]]:
    """Both with a row for each text, whichever axis is the batch. The targets may be one short."""
    first, second = ids.shape
    if targets.size in (ids.size, ids.size - first):
        yield ids, targets.reshape(first, -1)
    if targets.size in (ids.size, ids.size - second):
        yield ids.T, targets.reshape(-1, second).T


def _real(ids: Array) -> Array:
    return without_earlier_padding(ids, np.ones(ids.shape, bool), None)


def _places_ahead(ids: Array, targets: Array, ignored: int | None) -> int | None:
    real = _real(ids)
    for places in (1, 2, 0):
        width = min(ids.shape[1] - places, targets.shape[1])
        tokens, wanted = ids[:, places : places + width], targets[:, :width]
        compared = (wanted != ignored) & real[:, places : places + width]
        if compared.sum() >= MIN_COMPARED and (tokens == wanted)[compared].mean() >= AGREEING:
            return places
    if targets.shape == ids.shape and (targets[:, 1:] == ids[:, :-1])[real[:, 1:]].mean() >= AGREEING:
        return -1
    return None


def _scores_padding(ids: Array, targets: Array, ignored: int | None) -> bool | None:
    """Padding next to a text is left out, as it may stand for an end token."""
    padded = np.pad(~_real(ids), ((0, 0), (1, 1)), constant_values=True)
    is_deep = padded[:, :-2] & padded[:, 1:-1] & padded[:, 2:]
    there = targets[is_deep[:, : targets.shape[1]]]
    there_counted = there[there != ignored]
    if len(there) < 2 or count_distinct(there_counted) > 1:
        return None
    return 2 * len(there_counted) > len(there)
