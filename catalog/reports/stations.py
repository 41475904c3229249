"""The register of stations, and the boxes of the files whose reports it places."""

from collections.abc import Collection, Sequence

from rainshed.catalog.database import Connection
from rainshed.catalog.datasets import mark_changed
from rainshed.catalog.reports.queries import carried
from rainshed.geography import Box, box_between, enclosing
from rainshed.rules.stations import Station

_FILES_AT_ONCE = 5000


def import_stations(connection: Connection, stations: Sequence[Station]) -> None:
    """Add or replace these. What BUFR says never overrides them."""
    connection.cursor().executemany(
        """
        INSERT INTO stations VALUES (%s, %s, %s, %s, %s, NULL) ON CONFLICT (station) DO UPDATE
        SET (latitude, longitude, altitude, name, learnt) =
            (excluded.latitude, excluded.longitude, excluded.altitude, excluded.name, NULL)
        """,
        sorted(stations, key=lambda station: station.id),
    )
    placed = connection.execute(
        """
        WITH placed AS (
            SELECT file_id, time, digest FROM observations
            WHERE latitude IS NULL AND station = ANY(%s)
        )
        SELECT file_id FROM placed
        UNION SELECT repeats.file_id FROM repeats JOIN placed USING (time, digest)
        """,
        [[station.id for station in stations]],
    )
    file_ids = sorted(row["file_id"] for row in placed)
    for first in range(0, len(file_ids), _FILES_AT_ONCE):
        _redraw(connection, file_ids[first : first + _FILES_AT_ONCE])


def observed_boxes(connection: Connection, file_ids: Collection[int]) -> dict[int, Box]:
    """For each of these files, the box of its observations, as far as their places are known."""
    rows = connection.execute(
        f"""
        SELECT carrier, min(y) AS south, max(y) AS north, min(x) AS west, max(x) AS east,
               min(x) FILTER (WHERE x >= 0) AS far_west, max(x) FILTER (WHERE x < 0) AS far_east
        FROM {carried("observations", "%(ids)s")} AS report
        LEFT JOIN stations USING (station),
        LATERAL (VALUES (coalesce(report.longitude, stations.longitude),
                         coalesce(report.latitude, stations.latitude))) AS place (x, y)
        WHERE x + y IS NOT NULL GROUP BY carrier
        """.encode(),
        {"ids": list(file_ids)},
    )
    boxes = {}
    for row in rows:
        west, east = row["west"], row["east"]
        if west < 0 <= east and row["far_east"] + 360 - row["far_west"] < east - west:
            west, east = row["far_west"], row["far_east"]  # Over the date line is narrower.
        boxes[row["carrier"]] = box_between(west, row["south"], east, row["north"])
    return boxes


def _redraw(connection: Connection, file_ids: Sequence[int]) -> None:
    boxes = observed_boxes(connection, file_ids)
    with connection.transaction():
        # A file of several datasets has more in it than these observations, so its box only grows.
        known = connection.execute(
            "SELECT * FROM files WHERE id = ANY(%s) ORDER BY id FOR NO KEY UPDATE", [list(boxes)]
        ).fetchall()
        for row in known:
            if row["also_in"] and row["west"] is not None:
                before = Box(*(row[edge] for edge in Box._fields))
                boxes[row["id"]] = enclosing([before, boxes[row["id"]]]) or before
        connection.cursor().executemany(
            "UPDATE files SET (west, south, east, north) = (%s, %s, %s, %s) WHERE id = %s",
            [(*box, file_id) for file_id, box in boxes.items()],
        )
        mark_changed(connection, {n for row in known for n in (row["dataset"], *row["also_in"])})
