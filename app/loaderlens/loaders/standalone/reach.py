from typing import Any


def samplers_and_datasets(loader: Any) -> list[Any]:
    """A loader's samplers and datasets, with those that they wrap."""
    found: list[Any] = []
    waiting = [loader.batch_sampler, loader.sampler, loader.dataset]
    for item in waiting:
        if item is not None and not any(item is other for other in found):
            found.append(item)
            held = getattr(item, "__dict__", {})
            waiting += [held.get("batch_sampler"), held.get("sampler"), held.get("dataset")]
            if isinstance(held.get("datasets"), (list, tuple)):
                waiting += held["datasets"]
    return found


def set_epoch(loader: Any, epoch: int) -> None:
    for item in samplers_and_datasets(loader):
        if callable(getattr(item, "set_epoch", None)):
            item.set_epoch(epoch)
