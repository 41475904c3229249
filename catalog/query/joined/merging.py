"""Merging the rows of a dataset, a run or a series of files that is at several sites."""

from collections.abc import Iterable, Sequence
from operator import itemgetter

from rainshed.catalog.index import Row
from rainshed.catalog.tables.files import SUBJECTS
from rainshed.geography import Box, enclosing
from rainshed.grouping import grouped


def merged_datasets(rows: Iterable[Row]) -> list[Row]:
    by_name = grouped(rows, lambda row: row["name"])
    return [_dataset(by_name[name]) for name in sorted(by_name)]


def merged_runs(rows: Iterable[Row]) -> list[Row]:
    """Merge the rows of each run. The site with the most fields says if it is complete."""
    runs = [
        max(alike, key=lambda row: row["fields"]) | {"fields": sum(r["fields"] for r in alike)}
        for alike in grouped(rows, lambda row: (row["dataset"], row["time"])).values()
    ]
    return sorted(runs, key=lambda row: (row["dataset"], row["time"] is None, row["time"]))


def latest_files(rows: Iterable[Row]) -> list[Row]:
    series = grouped(rows, itemgetter("dataset", *SUBJECTS)).values()
    return [max(files, key=lambda row: (bool(row["start"]), row["start"])) for files in series]


def _dataset(rows: Sequence[Row]) -> Row:
    if len(rows) == 1:
        return rows[0]
    edges = ([row[edge] for edge in Box._fields] for row in rows)
    box = enclosing(Box(*each) for each in edges if None not in each)
    variables = {each["name"]: each for row in reversed(rows) for each in row["variables"]}
    attributes = {k: value for row in reversed(rows) for k, value in row["attributes"].items()}
    return {
        **rows[0],
        **{count: sum(row[count] or 0 for row in rows) for count in ("files", "items", "size")},
        **{
            time: edge((row[time] for row in rows if row[time]), default=None)
            for time, edge in (("start", min), ("end", max), ("updated", max))
        },
        **dict(zip(Box._fields, box or (None,) * 4, strict=True)),
        "kinds": sorted({kind for row in rows for kind in row["kinds"]}),
        "variables": [variables[name] for name in sorted(variables)],
        "attributes": attributes,
        "title": attributes.get("title"),
    }
