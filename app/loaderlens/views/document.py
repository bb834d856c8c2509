"""The JSON document of a Trace."""

import json
from dataclasses import asdict
from typing import Any

import numpy as np
from pydantic_core import PydanticSerializationError, to_json

from loaderlens.analysis.checks import findings, review
from loaderlens.analysis.coverage import coverage
from loaderlens.analysis.padding import PaddedField, padded_fields, padding_share, row_shapes
from loaderlens.traces.batches import FULL, SIZE, START, UNKNOWN, Batches, Flag
from loaderlens.traces.model import Epoch, LoaderTrace, Trace


def as_json(document: Any) -> bytes:
    try:
        return to_json(document, inf_nan_mode="null", fallback=str)
    except PydanticSerializationError:  # lone surrogates, as in a file name that is not UTF-8
        text = json.dumps(document, ensure_ascii=False, default=str)
        return to_json(json.loads(text.encode(errors="replace")), inf_nan_mode="null")


def trace_document(trace: Trace, with_batches: bool = True) -> dict[str, Any]:
    return {
        "source": trace.source,
        "settings": trace.facts.get("settings", trace.settings),
        **({"data": trace.facts["data"]} if "data" in trace.facts else {}),
        "loaders": [_loader(loader, with_batches) for loader in trace.loaders],
        "findings": [asdict(finding) for finding in findings(trace)],
        "passed": [remark._asdict() for remark in review(trace).passed],
        "unchecked": [remark._asdict() for remark in review(trace).unchecked],
        "caveats": trace.facts.get("caveats", []),
        "incomplete": trace.facts.get("incomplete", False),
        "missing_ranks": trace.facts.get("missing_ranks", []),
        "failure": asdict(trace.failure) if trace.failure else None,
    }


def _loader(loader: LoaderTrace, with_batches: bool) -> dict[str, Any]:
    return {
        "name": loader.name,
        "dataset_size": loader.dataset_size,
        "identity": loader.identity,
        "identity_note": loader.identity_note or None,
        "role": loader.role,
        "role_from": loader.role_from,
        "label": loader.fields["label"],
        "settings": loader.info.settings,
        "epochs": [
            epoch_counts(loader, epoch)
            | ({"batches": batch_documents(loader, epoch)} if with_batches else {})
            for epoch in loader.epochs
        ],
    }


def epoch_counts(loader: LoaderTrace, epoch: Epoch) -> dict[str, Any]:
    seen = coverage(loader, epoch)
    return {
        "complete": epoch.complete,
        "batch_count": len(epoch.batches),
        "delivered": seen.delivered,
        "unique": seen.unique,
        "missing": seen.missing,
        "missing_ids": None if seen.missing_ids is None else loader.public_ids(seen.missing_ids),
        "repeated_ids": None if seen.repeated_ids is None else loader.public_ids(seen.repeated_ids),
        "padding_share": padding_share(loader, epoch),
        "passes": [
            {"rank": one.rank, "status": one.status, "len": one.declared_batches, **one.facts}
            for one in epoch.passes
        ],
    }


def batch_documents(loader: LoaderTrace, epoch: Epoch) -> list[dict[str, Any]]:
    batches = epoch.batches
    ids = loader.public_ids(batches.ids)
    labels = None if batches.labels is None else batches.labels.tolist()
    fields = [
        {field.name: {"shape": list(field.shape), "dtype": field.dtype} for field in layout.fields} or None
        for layout in batches.layouts
    ]
    bounds = batches.offsets.tolist()
    columns = (column.tolist() for column in (batches.rank, batches.worker, batches.layout_index))
    documents = [
        {
            "rank": rank,
            "worker": None if worker == UNKNOWN else worker,
            "ids": ids[first:end],
            "labels": None if labels is None else labels[first:end],
            "lengths": None,
            "padded_to": None,
            "fields": fields[layout],
        }
        for first, end, rank, worker, layout in zip(bounds, bounds[1:], *columns)
    ]
    for batch in np.flatnonzero(batches.flags & Flag.ROWS_UNMATCHED).tolist():
        documents[batch]["rows_matched"] = False
    for position, field in enumerate(padded_fields(loader)):
        if field.name in batches.extents:
            _add_masks(documents, batches, field, main=position == 0)
    return documents


def _add_masks(documents: list[dict[str, Any]], batches: Batches, field: PaddedField, main: bool) -> None:
    extents, rooms = batches.extents[field.name], row_shapes(batches, field.name)
    starts, sizes = extents[:, START].tolist(), extents[:, SIZE].tolist()
    axis = min(field.axis, extents.shape[2] - 1)
    lengths = extents[:, SIZE, axis].tolist()
    cut = set(batches.batch_of(np.flatnonzero((extents[:, FULL] > extents[:, SIZE]).any(axis=1))).tolist())
    for batch in np.flatnonzero(rooms.all(axis=1)).tolist():
        document, span, layout = documents[batch], batches.span(batch), batches.layout(batch)
        padding = layout.padding_of(field.name)
        assert padding is not None
        document.setdefault("masks", {})[field.name] = {
            "shape": list(layout.shape_of(field.name)),
            "value": field.value if padding.value is None else padding.value,
            "batch_axis": padding.batch_axis,
            "evidence": padding.evidence,
            "start": starts[span],
            "size": sizes[span],
            **({"size_before_cut": extents[span, FULL].tolist()} if batch in cut else {}),
        }
        if main:
            document["lengths"] = lengths[span]
            document["padded_to"] = None if padding.batch_axis is None else int(rooms[batch, axis])
