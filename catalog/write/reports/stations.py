"""Importing stations and zones, which also places the files that are already stored."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rainshed.catalog.write.reports.boxes import update_boxes
from rainshed.db.database import Connection
from rainshed.rules.places.stations import Station

if TYPE_CHECKING:
    from rainshed.rules.places.zones import Zone

_CARRIERS = """
    WITH placed AS ({})
    SELECT file_id FROM placed
    UNION SELECT repeats.file_id FROM repeats JOIN placed USING (time, digest)
"""


def import_stations(connection: Connection, stations: Sequence[Station]) -> None:
    """Add or replace these stations. Neither BUFR nor the packaged lists override them."""
    connection.cursor().executemany(
        """
        INSERT INTO stations VALUES (%s, %s, %s, %s, %s, NULL) ON CONFLICT (station) DO UPDATE
        SET (latitude, longitude, altitude, name, learnt) =
            (excluded.latitude, excluded.longitude, excluded.altitude, excluded.name, NULL)
        """,
        sorted(stations, key=lambda station: station.id),
    )
    reports = """
        SELECT file_id, time, digest FROM observations
        WHERE latitude IS NULL AND station = ANY(%(ids)s)
        UNION ALL SELECT file_id, time, digest FROM forecasts WHERE station = ANY(%(ids)s)
    """
    files = connection.execute(_CARRIERS.format(reports), {"ids": [each.id for each in stations]})
    update_boxes(connection, [row["file_id"] for row in files])


def import_zones(connection: Connection, zones: Sequence["Zone"]) -> None:
    """Add or replace the outlines of these zones."""
    _store_zones(connection, zones)
    reports = "SELECT file_id, time, digest FROM statements WHERE polygon IS NULL"
    files = connection.execute(_CARRIERS.format(reports))
    update_boxes(connection, [row["file_id"] for row in files])


def _store_zones(connection: Connection, zones: Sequence["Zone"]) -> None:
    """Add these zones. Each replaces the edition of its date or, if it has none, every edition."""
    with connection.transaction(), connection.cursor() as cursor:
        cursor.execute("LOCK zones IN SHARE ROW EXCLUSIVE MODE")
        cursor.executemany(
            """
            WITH replaced AS (
                DELETE FROM zones WHERE zone = %(zone)s AND (kind = 'fire') = (%(kind)s = 'fire')
                    AND (%(since)s::timestamptz IS NULL OR valid_from = %(since)s)
            )
            INSERT INTO zones (zone, kind, valid_from, name, west, south, east, north)
            VALUES (%(zone)s, %(kind)s, %(since)s, %(name)s,
                %(west)s, %(south)s, %(east)s, %(north)s)
            RETURNING id
            """,
            [
                {"zone": zone.code, "kind": zone.kind, "since": zone.valid_from, "name": zone.name}
                | zone.box()._asdict()
                for zone in zones
            ],
            returning=True,
        )
        ids = [row["id"] for _ in cursor.results() for row in cursor]
        with cursor.copy("COPY zone_rings FROM STDIN") as copy:
            for id, zone in zip(ids, zones, strict=True):
                for number, part in enumerate(zone.parts):
                    for ring in part:
                        corners = ",".join(f"({x:.6f},{y:.6f})" for x, y in ring.tolist())
                        copy.write_row((id, number, f"({corners})"))
        cursor.execute("ANALYZE zones, zone_rings")
