"""Waiting for the outcomes of files, and of the files that they are unpacked or joined into."""

from collections.abc import Collection, Iterable

from rainshed.catalog.tables.files import FILES_QUERY
from rainshed.db import site_state
from rainshed.db.database import Database, Row
from rainshed.product import Status
from rainshed.routing.tables import joins
from rainshed.routing.tables.action_queues import jobs_in

_PAGE = 2000


class OutcomeTracker:
    """Tracks some files, and their archive members or joined products, until each has an outcome.

    `remaining` has the ids of the files that have no outcome yet, and `seen` of all so far.
    """

    def __init__(self, database: Database, file_ids: Iterable[int]) -> None:
        self._database = database
        self.remaining = set(file_ids)
        self.seen = set(self.remaining)

    @property
    def oldest(self) -> list[int]:
        """The ids of the oldest remaining files. Workers take those first."""
        return sorted(self.remaining)[:_PAGE]

    def finished(self, given_up: Collection[int] = ()) -> list[Row]:
        """Return the rows of FILES_QUERY that have gained an outcome, and of those given up on."""
        rows = self._database.rows(
            f"{FILES_QUERY} WHERE files.id = ANY(%s)"
            " AND (files.status <> 'waiting' OR files.id = ANY(%s)) ORDER BY files.id",
            [self.oldest, list(given_up)],
        )
        self.remaining -= {row["id"] for row in rows}
        if inputs := [r["id"] for r in rows if r["status"] in (Status.UNPACKED, Status.JOINED)]:
            outputs = self._outputs_of(inputs) - self.seen
            self.remaining |= outputs
            self.seen |= outputs
        if not rows:
            self._join_partial()
        return rows

    def failing(self, failures: int) -> list[int]:
        """Return the files that have failed this often through no fault of their own."""
        return self._parts_failing(failures) + site_state.stuck_files(
            self._database, self.oldest, failures
        )

    def postponed(self) -> list[int]:
        """Return the files that were put back for later, and the parts that nobody will join."""
        query = "SELECT file_id FROM jobs WHERE file_id = ANY(%s) AND last_fault IS NOT NULL"
        rows = self._database.rows(f"{query} AND due > now()", [self.oldest])
        is_routing = site_state.count_running(self._database, site_state.ACTIONS)
        return [row["file_id"] for row in rows] + self._parts_failing(1 if is_routing else 0)

    def is_replacing(self) -> bool:
        """Tell whether a partial product is about to be deleted in favour of one of the files."""
        query = """
            SELECT FROM withdrawals JOIN files ON files.product_id = successor_id
            WHERE files.id = ANY(%s) AND due < now() + interval '2 seconds' LIMIT 1
        """
        return bool(self._database.rows(query, [list(self.seen)]))

    def _parts_failing(self, failures: int) -> list[int]:
        query = f"""
            SELECT files.id FROM files JOIN jobs USING (product_id)
            WHERE files.id = ANY(%s) AND consumer = 'collection' AND action ->> 'ingests' = 'true'
              AND ({jobs_in("jobs.lane", "failures - strikes", 1)}) >= %s
        """
        return [row["id"] for row in self._database.rows(query, [self.oldest, failures])]

    def _outputs_of(self, file_ids: list[int]) -> set[int]:
        rows = self._database.rows(
            """
            SELECT id FROM files WHERE product_id = ANY(ARRAY(
                SELECT unnest(made) FROM files JOIN lineage ON taken @> ARRAY[product_id]
                WHERE id = ANY(%(ids)s) AND status = 'unpacked' AND is_unpacking
                UNION SELECT made.product_id
                FROM files JOIN files AS made ON made.id = files.other_id
                WHERE files.id = ANY(%(ids)s) AND files.status = 'joined'))
            """,
            {"ids": file_ids},
        )
        return {row["id"] for row in rows}

    def _join_partial(self) -> None:
        """Join incomplete products once the workers are done, as no more parts will come."""
        with self._database.session() as connection:
            if not joins.queues_of(connection, self.oldest):
                return
            query = """
                SELECT FROM files WHERE id = ANY(%s) AND (
                    EXISTS (SELECT FROM jobs WHERE file_id = files.id)
                    OR product_id > (SELECT position FROM cursors WHERE reader = 'router'))
                LIMIT 1
            """
            if not connection.execute(query, [list(self.remaining)]).rowcount:
                joins.join_within(connection, joins.queues_of(connection, self.remaining), 0)
