"""The steps that every file goes through, in order. Each has a module of its own name.

The sixth step, `notify`, reports to Prefect, so only the flow in `flows/ingest.py` runs it.
"""

from collections.abc import Callable

from rainshed.tasks.batch import Batch
from rainshed.tasks.decode import decode
from rainshed.tasks.fetch import fetch
from rainshed.tasks.record import record
from rainshed.tasks.store import store
from rainshed.tasks.validate import validate

Step = Callable[[Batch], Batch]

STEPS: tuple[Step, ...] = (fetch, decode, validate, store, record)


def run_steps(batch: Batch, wrap: Callable[[Step], Step] = lambda step: step) -> Batch:
    """Take a batch through the steps. The flow `ingest` wraps each in a Prefect task."""
    for step in STEPS:
        batch = wrap(step)(batch)
    return batch
