"""Level 1: each dataset's metadata, derived from the files that hold its current data."""

from collections.abc import Collection

from psycopg.types.json import Jsonb

from rainshed.catalog.database import Connection, Row, one
from rainshed.geography import Box, enclosing

DATASET_COLUMNS = (
    *("name", "title", "kinds", "files", "items", "size"),
    *("start", "end", "west", "south", "east", "north", "variables", "attributes", "updated"),
)

# Attributes that say something of one file only.
_OF_ONE_FILE = "^(id|history|date_.*|st(art|op)_date|time_coverage_.*|geospatial_.*|.*most_l.*)$"


def in_dataset(name: str) -> str:
    """SQL that is true of the files of a dataset; `name` is itself SQL."""
    return (
        f"(files.dataset = {name} OR (files.also_in <> '{{}}' AND files.also_in @> ARRAY[{name}]))"
    )


def mark_changed(connection: Connection, names: Collection[str]) -> None:
    if names:
        connection.execute(
            "INSERT INTO datasets (name) SELECT unnest(%s::text[])"
            " ON CONFLICT (name) DO UPDATE SET changes = datasets.changes + 1",
            [sorted(names)],
        )


def refresh_datasets(connection: Connection) -> None:
    """Keep the derived metadata of each dataset that has changed, so that readers need not."""
    for row in connection.execute("SELECT name, changes FROM datasets WHERE derived < changes"):
        derived = derive(connection, row["name"])
        connection.execute(
            """
            UPDATE datasets SET derived = %(changes)s, kinds = %(kinds)s, files = %(files)s,
                items = %(items)s, size = %(size)s, start_time = %(start_time)s,
                end_time = %(end_time)s, west = %(west)s, south = %(south)s, east = %(east)s,
                north = %(north)s, variables = %(variables)s, attributes = %(attributes)s,
                updated = %(updated)s
            WHERE name = %(name)s AND derived < %(changes)s
            """,
            row
            | derived
            | {column: Jsonb(derived[column]) for column in ("variables", "attributes")},
        )


def derive(connection: Connection, name: str) -> Row:
    """The derived columns of one dataset. Keywords add up; other attributes are the latest's."""
    row = one(
        connection.execute(
            f"""
            WITH current AS MATERIALIZED (
                SELECT files.*, size FROM files JOIN products ON products.id = product_id
                WHERE {in_dataset("%(name)s::text")} AND held > 0 AND finished IS NOT NULL
            )
            SELECT count(*) AS files, sum(held) AS items, sum(size)::bigint AS size,
                min(start_time) AS start_time, max(end_time) AS end_time, max(finished) AS updated,
                array_agg(DISTINCT kind) AS kinds,
                array_agg(DISTINCT attributes ->> 'keywords') AS keywords,
                jsonb_agg(DISTINCT jsonb_build_array(west, south, east, north))
                    FILTER (WHERE west IS NOT NULL) AS boxes,
                (SELECT coalesce(jsonb_agg(DISTINCT variable), '[]')
                 FROM (SELECT DISTINCT variables FROM current) AS lists,
                      jsonb_array_elements(lists.variables) AS variable) AS variables,
                (SELECT coalesce(
                    jsonb_object_agg(key, value ORDER BY end_time NULLS FIRST, id), '{{}}')
                 FROM current, jsonb_each(attributes) WHERE key !~ %(of_one_file)s) AS attributes
            FROM current
            """,
            {"name": name, "of_one_file": _OF_ONE_FILE},
        )
    )
    lists = [text.split(",") for text in row.pop("keywords") or () if text]
    if keywords := sorted({word.strip() for words in lists for word in words} - {""}):
        row["attributes"]["keywords"] = ", ".join(keywords)
    row["variables"].sort(key=lambda variable: variable["name"])
    box = enclosing(Box(*map(float, edges)) for edges in row.pop("boxes") or ())
    return row | dict(zip(Box._fields, box or (None,) * 4, strict=True))
