"""Making a file's GRIB fields current: arrays first, then the rows that point to them."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from psycopg.types.json import Jsonb

from rainshed.catalog.database import Connection, Row
from rainshed.catalog.handover import Candidate, hand_over
from rainshed.catalog.placement import PlacedField
from rainshed.catalog.rooting import note_data_on
from rainshed.catalog.runs import Run
from rainshed.store.runs.axes import reference_time
from rainshed.store.runs.layout import Part
from rainshed.store.stores import Stores

_COLUMNS = "file_id, position, variable_id, cell, key, valid_time, part, slots, size"


def publish_fields(
    connection: Connection, stores: Stores, candidate: Candidate, runs: Sequence[Run]
) -> None:
    """`runs` has the run of each field, with its slot already allotted."""
    file_id, fields = candidate.job.file_id, candidate.fields
    rivals = _rivals(connection, file_id, fields, runs)
    later = {rival["number"]: rival["file_id"] for rival in rivals if rival["is_later"]}
    earlier = {r["id"]: r for r in rivals if r["number"] not in later}
    winners: dict[Run, list[PlacedField]] = defaultdict(list)
    for number, (field, run) in enumerate(zip(fields, runs, strict=True)):
        winners[run] += [] if number in later else [field]
    parts = {run: run.place(stores, placed) for run, placed in winners.items()}

    with connection.transaction():
        delete_field_rows(connection, list(earlier))
        _add_rows(connection, file_id, winners, parts)
        for run, placed in winners.items():
            times = [reference_time(field.key) for field in placed]
            connection.execute(
                """
                UPDATE runs SET updated = now(), settled = settled AND format = 'zarr',
                    size = size + %s,
                    first_time = least(first_time, %s), last_time = greatest(last_time, %s)
                WHERE id = %s
                """,
                [
                    sum(field.staged.size for field in placed),
                    *(edge(filter(None, times), default=None) for edge in (min, max)),
                    run.id,
                ],
            )
        note_data_on(connection, [run.root for run in winners])
        first_part = next(filter(None, parts[runs[0]]), None)
        hand_over(
            connection,
            candidate,
            runs[0].root,
            runs[0].layout.path + (f"/{first_part.file}" if first_part else ""),
            gained=len(fields) - len(later),
            taken_from=Counter(rival["file_id"] for rival in earlier.values()),
            lost_to=max(later.values(), default=None),
        )


def delete_field_rows(connection: Connection, ids: Sequence[int]) -> None:
    connection.execute(
        """
        WITH gone AS (DELETE FROM fields WHERE id = ANY(%s) RETURNING variable_id, size)
        UPDATE runs SET size = size - freed FROM (
            SELECT run_id, sum(size) AS freed FROM gone
            JOIN variables ON variables.id = variable_id JOIN groups ON groups.id = group_id
            GROUP BY run_id
        ) AS losses WHERE runs.id = run_id
        """,
        [ids],
    )


def _rivals(
    connection: Connection, file_id: int, fields: Sequence[PlacedField], runs: Sequence[Run]
) -> list[Row]:
    """The current fields in the same cells, and those with the same keys in other stores."""
    wanted = [
        {"number": n, "variable_id": run.locate(f.address)[1].id, "cell": f.address.cell}
        | {"key": f.key}
        for n, (f, run) in enumerate(zip(fields, runs, strict=True))
    ]
    return connection.execute(
        """
        SELECT number, rival.id, file_id, (SELECT rank FROM files WHERE id = file_id)
                                          > (SELECT rank FROM files WHERE id = %s) AS is_later
        FROM jsonb_to_recordset(%s)
            AS wanted (number integer, variable_id bigint, cell text[], key jsonb),
            LATERAL (
                SELECT id, file_id FROM fields
                WHERE variable_id = wanted.variable_id AND cell = wanted.cell
                UNION SELECT id, file_id FROM fields WHERE key = wanted.key
            ) AS rival
        """,
        [file_id, Jsonb(wanted)],
    ).fetchall()


def _add_rows(
    connection: Connection,
    file_id: int,
    winners: Mapping[Run, Sequence[PlacedField]],
    parts: Mapping[Run, Sequence[Part | None]],
) -> None:
    with connection.cursor().copy(f"COPY fields ({_COLUMNS}) FROM STDIN") as copy:
        for run, placed in winners.items():
            for field, part in zip(placed, parts[run], strict=True):
                where = (run.locate(field.address)[1].id, list(field.address.cell))
                what = (Jsonb(field.key), field.staged.valid_time)
                within = (part.file, list(part.slots)) if part else (None, None)
                copy.write_row(
                    [file_id, field.staged.position, *where, *what, *within, field.staged.size]
                )
