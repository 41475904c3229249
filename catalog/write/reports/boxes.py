"""The bounding boxes of files whose reports are placed by their stations or zones."""

import time as clock
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from rainshed.catalog.query.reports.queries import carried
from rainshed.catalog.query.reports.zones import stored_outlines
from rainshed.catalog.tables.datasets import mark_changed
from rainshed.db.database import Connection
from rainshed.geography import Box, box_between, enclosing
from rainshed.rules.places.packaged_stations import LISTED_KINDS, edition, packaged_stations

_FILES_AT_ONCE = 1000

# `carrier` is the id of a file that brought the report.
_STATIONS = f"""
    SELECT carrier, min(y) AS south, max(y) AS north, min(x) AS west, max(x) AS east,
        min(x) FILTER (WHERE x >= 0) AS far_west, max(x) FILTER (WHERE x < 0) AS far_east,
        array_agg(DISTINCT station) FILTER (WHERE y IS NULL AND is_listed) AS unplaced
    FROM (
        SELECT carrier, station, longitude, latitude, kind = ANY(%(kinds)s) AS is_listed
        FROM {carried("observations", "%(ids)s")} AS report
        UNION ALL
        SELECT carrier, station, NULL, NULL, true FROM {carried("forecasts", "%(ids)s")} AS report
    ) AS report
    LEFT JOIN stations USING (station),
    LATERAL (VALUES (coalesce(report.longitude, stations.longitude),
                     coalesce(report.latitude, stations.latitude))) AS place (x, y)
    WHERE (x IS NULL) = (y IS NULL) GROUP BY carrier
""".encode()
_STATEMENTS = f"""
    SELECT carrier, time, phenomenon, zones, polygon
    FROM {carried("statements", "%(ids)s")} AS report
""".encode()


def report_boxes(connection: Connection, file_ids: Collection[int]) -> dict[int, Box]:
    """Return the box of each of these files' reports, as far as their places are known."""
    parts = defaultdict(list)
    for find in (_boxes_of_stations, _boxes_of_statements):
        for file_id, box in find(connection, list(file_ids)):
            parts[file_id].append(box)
    return {id: around for id, boxes in parts.items() if (around := enclosing(boxes))}


def update_boxes(connection: Connection, file_ids: Collection[int]) -> None:
    """Bring the boxes of these files up to date with the stations and zones."""
    ids = sorted(file_ids)
    for first in range(0, len(ids), _FILES_AT_ONCE):
        _update_page(connection, ids[first : first + _FILES_AT_ONCE])


def update_boxes_for_packaged_stations(connection: Connection, seconds: float) -> None:
    """Update the boxes of files that were stored before these station lists were installed.

    It stops after about `seconds`, and the next call goes on from there.
    """
    deadline = clock.monotonic() + seconds
    connection.execute(
        "INSERT INTO station_lists SELECT %(edition)s, coalesce(max(id) + 1, 0) FROM files"
        " HAVING NOT EXISTS (SELECT FROM station_lists WHERE edition = %(edition)s)"
        " ON CONFLICT DO NOTHING",
        {"edition": edition()},
    )
    query = "SELECT next_file FROM station_lists WHERE edition = %s AND next_file > 0"
    while clock.monotonic() < deadline and (
        row := connection.execute(query, [edition()]).fetchone()
    ):
        first = max(row["next_file"] - _FILES_AT_ONCE, 0)
        files = connection.execute(
            "SELECT id FROM files WHERE id >= %s AND id < %s AND reports > 0",
            [first, row["next_file"]],
        )
        update_boxes(connection, [file["id"] for file in files])
        connection.execute(
            "UPDATE station_lists SET next_file = %s WHERE edition = %s", [first, edition()]
        )


def _boxes_of_stations(connection: Connection, file_ids: list[int]) -> Iterator[tuple[int, Box]]:
    for row in connection.execute(_STATIONS, {"ids": file_ids, "kinds": list(LISTED_KINDS)}):
        if (west := row["west"]) is not None:
            east = row["east"]
            if west < 0 <= east and row["far_east"] + 360 - row["far_west"] < east - west:
                west, east = row["far_west"], row["far_east"]  # Over the date line is narrower.
            yield row["carrier"], box_between(west, row["south"], east, row["north"])
        for id in row["unplaced"] or ():
            if station := packaged_stations().get(id):
                x, y = station.longitude, station.latitude
                yield row["carrier"], Box(x, y, x, y)


def _boxes_of_statements(connection: Connection, file_ids: list[int]) -> Iterator[tuple[int, Box]]:
    statements = connection.execute(_STATEMENTS, {"ids": file_ids}).fetchall()
    codes = (zone for row in statements if not row["polygon"] for zone in row["zones"])
    outlines = stored_outlines(connection, codes)
    for row in statements:
        for x, y in row["polygon"] or ():
            yield row["carrier"], Box(x, y, x, y)
        for code in () if row["polygon"] else row["zones"]:
            for zone in outlines.of(code, row):
                yield row["carrier"], Box(*(zone[edge] for edge in Box._fields))


def _update_page(connection: Connection, file_ids: Sequence[int]) -> None:
    boxes = report_boxes(connection, file_ids)
    with connection.transaction():
        known = connection.execute(
            "SELECT * FROM files WHERE id = ANY(%s) ORDER BY id FOR NO KEY UPDATE", [list(boxes)]
        ).fetchall()
        changed = []
        for row in known:
            before, box = Box(*(row[edge] for edge in Box._fields)), boxes[row["id"]]
            # A file of several datasets has more in it than these reports, so its box only grows.
            if row["also_in"] and row["west"] is not None:
                box = enclosing([before, box]) or before
            if box != before:
                changed.append(row | box._asdict())
        connection.cursor().executemany(
            "UPDATE files SET (west, south, east, north) = (%s, %s, %s, %s) WHERE id = %s",
            [[row[column] for column in (*Box._fields, "id")] for row in changed],
        )
        mark_changed(connection, {n for row in changed for n in (row["dataset"], *row["also_in"])})
