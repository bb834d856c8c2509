"""Traces a live object, for tests that would be slow through the pool."""

import loaderlens
from loaderlens.views.document import trace_document


def traced(loader, **given):
    """The Trace, and its one epoch as the JSON has it."""
    trace = loaderlens.trace(loader, epochs=1, **given)
    assert trace.failure is None, trace.failure
    return trace, trace_document(trace)["loaders"][0]["epochs"][0]
