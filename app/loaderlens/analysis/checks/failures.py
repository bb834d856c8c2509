"""collate-error, pickle-error and dataset-error: the loader raised."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from loaderlens.analysis.checks import fixes
from loaderlens.analysis.checks.finding import Outcomes, Unchecked, Verdict
from loaderlens.analysis.checks.scope import NOT_LOADED, pass_fact
from loaderlens.traces.messages import Failure
from loaderlens.traces.model import LoaderTrace, Trace
from loaderlens.views.words import failure_sentence

PAD = """\
def collate(samples):
    inputs, labels = zip(*samples)
    return pad_sequence(inputs, batch_first=True), torch.tensor(labels)  # or keep uneven fields as lists"""
TOP_LEVEL = """\
def collate(samples, pad_value):  # at the top level of a module
    ...

loader = DataLoader(dataset, collate_fn=functools.partial(collate, pad_value=0))
# and open files or connections on first use, not in __init__"""
ADVICE = {
    "pickle-error": (
        "Spawned workers get the dataset and the collate function by pickle, and all workers send batches by it. "
        "It cannot take a lambda, a local function or an open file.",
        TOP_LEVEL,
    ),
    "collate-error": (
        "The collate function cannot take what the dataset gives.",
        "batch = collate_fn([dataset[i] for i in indices])  # try it alone",
    ),
    "dataset-error": (
        "The dataset or the sampler raised.",
        "dataset[index]  # try it alone, outside the loader",
    ),
    "timeout": (
        "Loading made no progress: a lock, a slow source, or ranks that wait for one another.",
        "loader = DataLoader(dataset, num_workers=0)  # to see where it waits",
    ),
    "crash": (
        "A process died, most often for lack of memory or shared memory.",
        "loader = DataLoader(dataset, num_workers=0)  # to get a traceback",
    ),
    "memory": (
        "Loading took more memory than memory_limit allows.",
        "loader = DataLoader(dataset, num_workers=1, prefetch_factor=1)",
    ),
}


def raised(code: str) -> Callable[[Trace, LoaderTrace], Outcomes]:
    def check(trace: Trace, loader: LoaderTrace) -> Outcomes:
        failure = trace.failure
        own = (
            failure and failure.kind != "stopped" and (failure.loader or trace.loaders[0].name) == loader.name
        )
        if failure and own and code == (failure.kind if failure.kind.endswith("-error") else "dataset-error"):
            yield _verdict(trace, loader, failure)
        elif not loader.epochs or pass_fact(loader.epochs[0], "order_only"):
            yield NOT_LOADED
        elif not any(epoch.complete for epoch in loader.epochs) and code != "pickle-error":
            yield Unchecked("not every sample was loaded")
        elif code == "pickle-error" and loader.info.settings["start_method"] not in ("spawn", "forkserver"):
            yield Unchecked(
                "the workers may have been forked; start_method=spawn starts them as macOS and Windows do"
            )

    return check


def has_workers(trace: Trace, loader: LoaderTrace) -> bool:
    return bool(loader.info.settings["num_workers"]) or bool(
        trace.failure and trace.failure.kind == "pickle-error"
    )


def _verdict(trace: Trace, loader: LoaderTrace, failure: Failure) -> Verdict:
    verdict = Verdict("error", failure_sentence(trace, failure), *ADVICE[failure.kind])
    verdict.epoch = next((epoch for epoch in loader.epochs if epoch.number == failure.epoch), None)
    involved = failure.batch_ids if failure.sample is None else [failure.sample]
    if failure.mismatch and failure.mismatch["field"] is None:
        verdict.cause, verdict.fix = "The default collate cannot take None for a sample.", fixes.FILTER_FIRST
    elif failure.mismatch:
        verdict.cause, verdict.fix = "Only samples of one shape can be stacked.", PAD
        verdict.settings = {"collate": "pad"}
    elif failure.message.startswith("IndexError") and failure.kind == "dataset-error":
        verdict.cause = (
            "An index is out of range: __len__ counts too many, or the sampler was made for another dataset."
        )
    if failure.mismatch:
        shapes = failure.mismatch["shapes"]
        usual = Counter(shapes).most_common(1)[0][0]
        involved = [one for one, shape in zip(involved, shapes) if shape != usual]
    if loader.keys is None:
        verdict.ids = np.array([one for one in involved if isinstance(one, int)], np.int64)
    return verdict
