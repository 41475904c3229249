"""Sending kept products through the current table again, as `pqact -o` does."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rainshed.db.database import Connection
from rainshed.db.queue import requeue
from rainshed.errors import RequestError
from rainshed.product import Status
from rainshed.routing.router import ingests_among
from rainshed.routing.routes import Routes
from rainshed.routing.tables.action_queues import FiredAction, queue_actions
from rainshed.routing.tables.kept import KeptProduct, LogSearch, end_of_routed
from rainshed.routing.tables.unrouted import filters_fired_for, start_ingest
from rainshed.rules.routing.actions import Ingest, NoOp, RunFilter
from rainshed.wording import listed


class Replayed(NamedTuple):
    """A product and its actions. One whose raw copy has gone gets none of them."""

    kept: KeptProduct
    actions: list[FiredAction]


def replay(
    connection: Connection, routes: Routes, search: LogSearch, route: str | None, *, dry_run: bool
) -> Iterator[Replayed]:
    """Queue the actions of one `route`, of one table or of all, a page of products at a time.

    Products that the router has yet to reach are left to it. That includes what the replayed
    filters make, so a replay always ends.
    """
    names = {entry.place.brief for entry in routes.table.entries}
    chosen = {name for name in names if route in (None, name, name.partition(":")[0])}
    if route and not chosen:
        tables = listed(sorted({name.partition(":")[0] for name in names})) or "there are none"
        raise RequestError(
            f"No route starts at {route}. Give a table's name ({tables}), or that and the line of "
            "an entry, as `rainshed route --id` shows it."
        )
    for page in search.pages(connection, end_of_routed(connection)):
        replayed = []
        for kept in page:
            fired = [
                each for each in routes.fired(kept.arrived) if not route or each.entry in chosen
            ]
            if actions := _still_to_do(connection, kept, fired, is_chosen=bool(route)):
                replayed.append(Replayed(kept, actions))
        if not dry_run:
            _queue(connection, routes, [each for each in replayed if each.kept.has_bytes])
        yield from replayed


def _still_to_do(
    connection: Connection, kept: KeptProduct, fired: Sequence[FiredAction], *, is_chosen: bool
) -> list[FiredAction]:
    """Leave out a second decoding and, unless its route was chosen, a second run of a filter.

    What a filter made the first time is in the log, and so is replayed itself.
    """

    def is_needed(each: FiredAction) -> bool:
        match each.action:
            case Ingest():
                return kept.status in (Status.ROUTED, Status.UNMATCHED)
            case RunFilter(name=name):
                return is_chosen or name not in filters_fired_for(connection, kept.arrived.id)
            case NoOp(is_fault=is_fault):
                return is_fault
        return True

    return list(filter(is_needed, fired))


def _queue(connection: Connection, routes: Routes, replayed: Sequence[Replayed]) -> None:
    ingests = {
        kept.file_id: ingests_among(actions, kept.given_dataset)
        for kept, actions in replayed
        if any(isinstance(each.action, Ingest) for each in actions)
    }
    with connection.transaction():
        start_ingest(connection, ingests)
        requeue(connection, ingests)
        fired = [each for _, actions in replayed for each in actions if each.entry]
        queue_actions(connection, fired, routes.is_complete)
