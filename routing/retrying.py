"""Retrying actions with the current table, in which the operator may have corrected an entry."""

from collections.abc import Sequence

from rainshed.db.database import Connection
from rainshed.routing.routes import Routes
from rainshed.routing.tables import action_queues
from rainshed.routing.tables.action_queues import FiredAction
from rainshed.routing.tables.deliveries import ProductActions, reopen_failures
from rainshed.rules.routing.actions import Ingest, NoOp, RunFilter


def retry_actions(connection: Connection, routes: Routes, file_ids: Sequence[int] | None) -> int:
    """Queue the failed actions and those in blocked queues again, and return their number."""
    count = 0
    for page in reopen_failures(connection, file_ids, routes.is_complete):
        again: list[FiredAction] = []
        outdated: list[int] = []
        for product in page:
            count += len(product.failed) + len(product.stuck)
            current = routes.fired(product.arrived)
            gone = {
                id: job
                for id, job in product.stuck.items()
                if not _is_among(job, current) and not _is_of_ingest(job)
            }
            outdated += gone
            failed = [each for each in product.failed if not _is_of_ingest(each)]
            again += _replacements([*failed, *gone.values()], product, current)
        action_queues.delete_jobs(connection, outdated)
        action_queues.queue_actions(connection, again, routes.is_complete)
    return count


def _replacements(
    old: Sequence[FiredAction], product: ProductActions, current: Sequence[FiredAction]
) -> list[FiredAction]:
    """Return the current table's actions that replace some failed ones.

    Entries move and change, so a replacement is any action of the same kind that has not been done
    or queued.
    """
    kinds = {each.action.kind for each in old}
    successors = [
        each
        for each in current
        if not isinstance(each.action, Ingest)
        and not _is_among(each, [*product.others, *product.stuck.values()])
        and kinds & {each.action.kind, "noop"}
    ]
    ended = [
        FiredAction(o.product_id, o.entry, NoOp(f"no entry asks any more to {o.action}"))
        for o in old
    ]
    return successors or ended


def _is_of_ingest(fired: FiredAction) -> bool:
    """Tell whether an action collects a chunk or a tile for ingest, which is retried as a file."""
    return isinstance(fired.action, RunFilter) and fired.action.ingests


def _is_among(fired: FiredAction, others: Sequence[FiredAction]) -> bool:
    return any(other.action == fired.action for other in others)
