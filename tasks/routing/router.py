"""Following the log of products, and turning each into the jobs that the table asks for."""

from collections.abc import Sequence

from rainshed.catalog.database import Connection
from rainshed.catalog.lanes import Fired, add_work
from rainshed.catalog.routing import Unrouted, pass_by, start_ingest, unrouted
from rainshed.product import Status
from rainshed.rules.routing.actions import Ingest
from rainshed.tasks.routing.routes import CurrentRoutes


def route_page(connection: Connection, current: CurrentRoutes) -> bool:
    """Route some of the products that wait for it. False if none did."""
    with unrouted(connection) as page:
        # After the page is read, so that a product inserted after an edit gets the new table.
        routes = current.refreshed()
        current.require_in_force(connection)
        if page is None:
            return False
        work: list[Fired] = []
        ways: dict[int, list[Ingest]] = {}
        passed: dict[Status, list[int]] = {Status.ROUTED: [], Status.UNMATCHED: []}
        for file in page:
            fired = routes.fired(file.arrived)
            work += fired if routes.table.entries else []
            if ingests := _ways_to_ingest(file, fired):
                ways[file.file_id] = ingests
            else:
                passed[Status.ROUTED if fired else Status.UNMATCHED].append(file.file_id)
        start_ingest(connection, ways)
        for status, file_ids in passed.items():
            pass_by(connection, file_ids, status)
        add_work(connection, work, routes.is_complete)
    return True


def route_all(connection: Connection, current: CurrentRoutes) -> None:
    while route_page(connection, current):
        pass


def _ways_to_ingest(file: Unrouted, fired: Sequence[Fired]) -> list[Ingest]:
    """Once for each dataset that an entry names. One given with the file overrides them all."""
    ingests = [each.action for each in fired if isinstance(each.action, Ingest)]
    if not ingests and not file.is_handed_in:
        return []
    decoder = next((ingest.decoder for ingest in ingests if ingest.decoder), None)
    ways: dict[str, Ingest] = {}
    for ingest in ingests:
        if ingest.dataset and not file.given_dataset:
            ways.setdefault(ingest.dataset, Ingest(ingest.decoder or decoder, ingest.dataset))
    return list(ways.values()) or [Ingest(decoder, file.given_dataset)]
