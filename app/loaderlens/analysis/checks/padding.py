"""pad-collision and padding-waste."""

import math
from collections import Counter, defaultdict

import numpy as np

from loaderlens.analysis.checks import scope
from loaderlens.analysis.checks.finding import Outcomes, Unchecked, Verdict
from loaderlens.analysis.content import noted
from loaderlens.analysis.padding import main_field, padded_fields, row_shapes, waste
from loaderlens.traces.batches import SIZE
from loaderlens.traces.model import Epoch, LoaderTrace, Trace
from loaderlens.views.words import count, field_name, percent, value_text

MOST = 0.5
UNAVOIDABLE = 0.65  # padding to the longest of a shuffled batch often comes to more than half
COUNTED = ("hidden", "exposed", "lookalikes", "hidden_lookalikes", "hidden_lookalikes_after_shown")
MASK_BY_LENGTH = """\
lengths = torch.tensor([len(tokens) for tokens in samples])
mask = torch.arange(input_ids.shape[1]) < lengths[:, None]  # by length, never by value
labels = input_ids.masked_fill(~mask, -100)"""
PAD_TO_LONGEST = """\
# in the collate function, not the dataset; with a tokenizer, padding="longest"
pad_sequence(samples, batch_first=True)"""
GROUP_BY_LENGTH = """\
order = sorted(range(len(lengths)), key=lambda i: lengths[i] * random.uniform(0.9, 1.1))
batches = [order[i : i + batch_size] for i in range(0, len(order), batch_size)]
random.shuffle(batches)  # yield these from a batch sampler's __iter__"""


def is_padded(trace: Trace, loader: LoaderTrace) -> bool:
    return bool(padded_fields(loader) or noted(loader, "trailing")) or not scope.was_loaded(loader)


def pad_collision(trace: Trace, loader: LoaderTrace) -> Outcomes:
    if not scope.was_loaded(loader):
        yield scope.NOT_LOADED
        return
    epoch = max(loader.epochs, key=lambda epoch: len(epoch.batches))
    totals: dict[tuple[str, str, str], Counter[str]] = defaultdict(Counter)
    places: dict[tuple[str, str, str], list[int]] = defaultdict(list)
    for batch, note in epoch.batches.notes.items():
        for claim in note.get("claims", ()):
            key = (claim["field"], claim["by"], claim["kind"])
            totals[key].update({name: claim[name] for name in COUNTED})
            places[key] += [int(epoch.batches.offsets[batch]) + row for row in claim["rows"]]
    colliding = [key for key, total in totals.items() if _hides_by_value(key[2], total)]
    exposing = [key for key, total in totals.items() if _shows_padding(key, total, epoch)]
    fields = {field.name: field for field in padded_fields(loader)}
    for key in (colliding or exposing)[:1]:
        name, value = field_name(key[0]), value_text(fields[key[0]].value) if key[0] in fields else "?"
        by = " and ".join(field_name(other[1]) for other in colliding or exposing if other[0] == key[0])
        yield Verdict(
            "error" if colliding else "warning",
            f"{count(totals[key]['hidden_lookalikes'], 'real value')} of {name} in {count(len(places[key]), 'sample')} "
            f"equal the pad value {value}, and are hidden by {by}."
            if colliding
            else f"{count(totals[key]['exposed'], 'padded slot')} of {name} are marked as real by {by}.",
            f"The mask is made by comparing with {value}, which is also a real value, such as the end-of-text token."
            if colliding
            else f"The mask is made by comparing with a value other than {value}, or not from the lengths.",
            MASK_BY_LENGTH,
            epoch.batches.ids[places[key]],
            "padding",
            epoch,
        )
    if colliding or exposing:
        return
    if erased := [note["erased"] for note in epoch.batches.notes.values() if "erased" in note]:
        first = erased[0]
        yield Verdict(
            "error",
            f"In the first {count(len(erased), 'batch')}, all {sum(one['count'] for one in erased):,} real values of "
            f"{field_name(first['field'])} that equal the pad value {first['value']} are hidden by {field_name(first['by'])}.",
            f"The padding is found by comparing with {first['value']}, which is also a real value.",
            MASK_BY_LENGTH,
            page="padding",
            epoch=epoch,
        )
        return
    paddings = [one for layout in epoch.batches.layouts for one in layout.paddings if one.field in fields]
    if not totals and not any(one.own_mask or one.value == -100 for one in paddings):
        yield Unchecked("the batch carries no mask, so how the model finds the padding cannot be seen")
    elif all(one.evidence in ("mask", "lengths", "pad_value") for one in paddings) and not totals:
        yield Unchecked("the data was padded before the loader, so its mask is all that there is to go by")


def _hides_by_value(kind: str, total: Counter[str]) -> bool:
    """Comparing with the pad value hides every real value that equals it. Masking a prompt spares the answer's."""
    if not total["lookalikes"] or total["hidden_lookalikes"] < total["lookalikes"]:
        return False
    return (
        total["hidden"] == total["lookalikes"]
        if kind == "mask"
        else total["hidden_lookalikes_after_shown"] > 0
    )


def _shows_padding(key: tuple[str, str, str], total: Counter[str], epoch: Epoch) -> bool:
    if key[2] != "mask" or "attention" not in key[1] or total["hidden"]:
        return False
    measured = waste(epoch, key[0])
    return (
        0 < total["exposed"] == int(measured.slots.sum() - measured.real.sum()) > 2 * len(epoch.batches.ids)
    )


def _by_value(loader: LoaderTrace) -> Verdict | Unchecked:
    """Data that was padded before the loader, and has no mask."""
    runs = noted(loader, "trailing")
    name, value = field_name(runs[0]["field"]), runs[0]["value"]
    share = 1 - sum(one["real"] for one in runs) / sum(one["slots"] for one in runs)
    if share <= UNAVOIDABLE or len(runs) < 2:
        return Unchecked(f"{name} seems to have been padded before the loader; pad_value={value} measures it")
    return Verdict(
        "warning",
        f"In the first batches, {percent(share)} of the slots of {name} are runs of {value} at the ends of rows.",
        f"The data seems to have been padded to a fixed length before the loader. pad_value={value} measures it.",
        PAD_TO_LONGEST,
        page="padding",
        query={"pad_value": value},
    )


def padding_waste(trace: Trace, loader: LoaderTrace) -> Outcomes:
    field, epoch = main_field(loader), max(loader.epochs, key=lambda epoch: len(epoch.batches), default=None)
    share = waste(epoch, field.name).measured_share if field and epoch else None
    if field is None or epoch is None or share is None:
        yield _by_value(loader) if noted(loader, "trailing") else scope.NOT_LOADED
        return
    if share <= MOST:
        return
    batches, measured = epoch.batches, waste(epoch, field.name)
    rooms, filled = row_shapes(batches, field.name), np.flatnonzero(batches.sizes)
    longest = np.maximum.reduceat(batches.extents[field.name][:, SIZE], batches.offsets[filled])
    needed = int((longest.clip(0).prod(axis=1, dtype=np.int64) * batches.sizes[filled]).sum())
    fixed = not field.packed and needed < 0.7 * measured.slots.sum()
    layout = batches.layout(0)
    cells = {one.name: math.prod(one.shape) for one in layout.fields}
    # A few boxes beside a picture cost nothing, however they are padded.
    minor = 4 * cells.get(field.name, 0) < max(cells.values()) and field.name in cells
    verdict = Verdict(
        "warning" if (fixed or share > UNAVOIDABLE) and not minor else "note",
        f"{percent(share)} of the {int(measured.slots.sum()):,} slots of {field_name(field.name)} are padding.",
        "Short and long samples share batches, and each batch is as long as its longest.",
        GROUP_BY_LENGTH,
        page="padding",
        epoch=epoch,
    )
    if fixed:
        verdict.cause = (
            f"Batches are padded to {int(rooms[:, field.axis].max()):,}, beyond their longest sample. "
            f"Padding only that far would leave {percent(1 - int(measured.real.sum()) / max(needed, 1))}."
        )
        verdict.fix = PAD_TO_LONGEST
    elif not loader.info.stream and not loader.info.sampler["custom"] and len(loader.ranks) == 1:
        verdict.settings = {"sampler": "length"}
    yield verdict
