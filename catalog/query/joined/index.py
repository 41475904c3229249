"""The `Index` that combines this site's answers with those of its remote stores."""

import logging
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from typing import Any

from rainshed.catalog.index import (
    FieldAddress,
    Index,
    Request,
    Row,
    Search,
    StoredGroup,
    run_time_of,
)
from rainshed.catalog.query.joined.members import IDS_PER_SITE, RemoteSite
from rainshed.catalog.query.joined.merging import latest_files, merged_datasets, merged_runs
from rainshed.catalog.query.sql_conditions import file_conditions
from rainshed.catalog.query.sql_index import SqlIndex
from rainshed.config.settings import Settings
from rainshed.db.database import Database
from rainshed.errors import RuleError
from rainshed.grouping import grouped
from rainshed.rules.remote_stores import other_sites
from rainshed.rules.stores import Store, load_stores, with_run

_MOST_OF_ONE_NAME = 20

_log = logging.getLogger(__name__)


def index_of(settings: Settings, database: Database) -> SqlIndex:
    """Return the site's index: a JoinedIndex if it has remote stores, or else a SqlIndex."""
    try:
        if other_sites(composition := load_stores(settings)):
            return JoinedIndex(settings, database, composition)
    except RuleError as error:
        _log.warning("%s Until then, no remote store is asked.", error)
    return SqlIndex(database, settings.roots)


class JoinedIndex(SqlIndex):
    """An `Index` over several sites. Reports, events and arrivals come from this site alone.

    Other sites answer only for what they hold themselves, so no query can loop between sites.
    """

    def __init__(self, settings: Settings, database: Database, composition: Store) -> None:
        super().__init__(database, settings.roots)
        self._settings = settings
        self._composition = composition
        self._own = SqlIndex(database, settings.roots)
        self._members = {
            url: RemoteSite(number, site, composition, database)
            for number, (url, site) in enumerate(other_sites(composition).items(), 1)
        }

    def __reduce__(self) -> tuple[Any, ...]:
        return index_of, (self._settings, self._database)

    def datasets(self, search: Search) -> list[Row]:
        theirs = [row for member in self._members.values() for row in member.datasets(search)]
        return merged_datasets([*self._own.datasets(search), *theirs])

    def files(self, search: Search, limit: int | None = None) -> list[Row]:
        """List files. Other sites' files appear only in a search by id, or for current data."""
        if search.ids is None and not (search.current or search.latest):
            return self._own.files(search, limit)
        unpaged = replace(search, before=None)
        rows = self._own.files(unpaged)
        for member in self._members.values():
            if search.ids is None:
                rows += member.files(unpaged)
            elif ids := member.own_ids(search.ids):
                rows += member.files(replace(unpaged, ids=ids))
        if search.ids is None:
            rows = self._winners(rows, _file_identity, lambda row: {"dataset": row["dataset"]})
        rows = sorted(latest_files(rows) if search.latest else rows, key=lambda row: row["id"])
        rows = [row for row in rows if search.before is None or row["id"] < search.before]
        return rows if limit is None else rows[max(0, len(rows) - limit) :]

    def holder_of(self, file: int | str) -> int | None:
        """Return the id of the file that holds this one's data.

        A file whose data is at several sites is its own holder. See `parts_elsewhere`.
        """
        if isinstance(file, int) and file >= IDS_PER_SITE:
            for index, offset, (id,) in self._by_site([file]):
                return (holder := index.holder_of(id)) and holder + offset
            return None
        own = self._own.holder_of(file)
        where = file_conditions(Search(ids=[file]) if isinstance(file, int) else Search(name=file))
        sent = self._database.rows(
            f"""
            SELECT id FROM files WHERE {where} AND id >= {where.value(own or 0)}
              AND EXISTS (SELECT FROM consignments WHERE file_id = files.id AND their_ids <> '{{}}')
            ORDER BY id DESC LIMIT {_MOST_OF_ONE_NAME}
            """,
            where.parameters,
        )
        for row in sent:
            if parts := self._parts_elsewhere([row["id"]]):
                return parts[0] if len(parts) == 1 and row["id"] != own else int(row["id"])
        if own or isinstance(file, int):
            return own
        named = Search(name=file, current=True)
        found = (row["id"] for member in self._members.values() for row in member.files(named, 1))
        return next(found, None)

    def parts_elsewhere(self, file_id: int) -> list[Row]:
        """Return the files at other sites that hold the parts of this file that were sent."""
        parts = self._parts_elsewhere([file_id])
        return self.files(Search(ids=parts)) if parts else []

    def outlines(self, ids: Collection[int]) -> list[Row]:
        return [
            row | {"id": row["id"] + offset}
            for index, offset, its in self._by_site(ids)
            for row in index.outlines(its)
        ]

    def fields(self, request: Request) -> list[Row]:
        """List fields. Pages are cut from the full answer, as two sites may hold the same key."""
        unpaged = replace(self._at_latest(request), after=None, limit=None)
        own, theirs = self._divided(unpaged)
        rows = self._own.fields(own) if own else []
        rows += [row for member, asked in theirs for row in member.fields(asked)]
        rows = self._winners(rows, lambda row: frozenset(row["key"].items()), lambda r: r["key"])
        rows.sort(key=_place)
        if after := request.after:
            rows = [row for row in rows if _place(row) > (after.file_id, after.position)]
        return rows[: request.limit]

    def values_of(self, keyword: str, request: Request) -> list[str]:
        own, theirs = self._divided(self._at_latest(request))
        values = self._own.values_of(keyword, own) if own else []
        values += [value for member, asked in theirs for value in member.values_of(keyword, asked)]
        return list(dict.fromkeys(values))

    def groups(self, ids: Collection[int]) -> dict[int, StoredGroup]:
        return {
            id + offset: group
            for index, offset, its in self._by_site(ids)
            for id, group in index.groups(its).items()
        }

    def generations(self, ids: Collection[int]) -> dict[int, int]:
        return {
            id + offset: generation
            for index, offset, its in self._by_site(ids)
            for id, generation in index.generations(its).items()
        }

    def are_current(self, fields: Collection[FieldAddress]) -> bool:
        return all(
            index.are_current(
                [f._replace(group_id=id) for f in fields if (id := f.group_id - offset) in its]
            )
            for index, offset, its in self._by_site({field.group_id for field in fields})
        )

    def runs(self, search: Search) -> list[Row]:
        theirs = [row for member in self._members.values() for row in member.runs(search)]
        return merged_runs([*self._own.runs(search), *theirs])

    def missing(self, dataset: str, time: datetime) -> list[str] | None:
        search = Search(dataset=dataset, start=time, end=time)
        holders: list[tuple[Index, list[Row]]] = [(self._own, self._own.runs(search))]
        holders += [(m.index, runs) for m in self._members.values() if (runs := m.runs(search))]
        index, _ = max(holders, key=lambda holder: sum(run["fields"] for run in holder[1]))
        return index.missing(dataset, time)

    def _by_site(self, ids: Iterable[int]) -> Iterator[tuple[Index, int, list[int]]]:
        """Yield each site that owns any of these ids, with its offset and its own ids for them."""
        ids = list(ids)
        if own := [id for id in ids if id < IDS_PER_SITE]:
            yield self._own, 0, own
        for member in self._members.values():
            if its := member.own_ids(ids):
                yield member.index, member.offset, its

    def _parts_elsewhere(self, file_ids: Collection[int]) -> list[int]:
        rows = self._database.rows(
            "SELECT root, unnest(their_ids) AS id FROM consignments"
            " WHERE file_id = ANY(%s::bigint[]) AND root = ANY(%s) ORDER BY consignments.id",
            [list(file_ids), list(self._members)],
        )
        holders = (self.holder_of(row["id"] + self._members[row["root"]].offset) for row in rows)
        return list(dict.fromkeys(filter(None, holders)))

    def _divided(self, request: Request) -> tuple[Request | None, list[tuple[RemoteSite, Request]]]:
        """Split a request into this site's and each other site's, using each site's own ids."""
        members = list(self._members.values())
        if (id := request.field_id) is not None:
            theirs = [(m, replace(request, field_id=n)) for m in members for n in m.own_ids([id])]
            return None if theirs else request, theirs
        if request.file_ids is None:
            return request, [(member, request) for member in members]
        ids = {*request.file_ids, *self._parts_elsewhere(request.file_ids)}
        return request, [
            (member, replace(request, file_ids=its))
            for member in members
            if (its := member.own_ids(ids))
        ]

    def _at_latest(self, request: Request) -> Request:
        if not request.latest:
            return request
        if after := request.after:
            return request.at_run((after.date, after.time))
        own, theirs = self._divided(replace(request, limit=None))
        moments = [*map(run_time_of, self._own.fields(replace(own, limit=1)))] if own else []
        moments += [moment for member, asked in theirs for moment in member.latest(asked)]
        return request.at_run(max(moments, default=None))

    def _winners(
        self,
        rows: list[Row],
        identity: Callable[[Row], Hashable],
        key_of: Callable[[Row], dict[str, str]],
    ) -> list[Row]:
        """Keep one of each set of rows with the same identity.

        It is the first, which is this site's, unless this site no longer stores such keys.
        """
        if len({row["id"] // IDS_PER_SITE for row in rows}) < 2:
            return rows
        return [
            rivals[len(rivals) > 1 and self._is_left_over(rivals[0]["id"], key_of(rivals[0]))]
            for rivals in grouped(rows, identity).values()
        ]

    def _is_left_over(self, id: int, key: dict[str, str]) -> bool:
        roots = self._composition.ranked(with_run(key, ()), "")
        return id < IDS_PER_SITE and self._members.keys() >= set(roots)


def _place(field: Row) -> tuple[int, int]:
    return field["file_id"], field["position"]


def _file_identity(file: Row) -> Hashable:
    """Return what identifies a file across sites. GRIB files of one name are all distinct."""
    is_whole = file["url"] and file["kind"] != "grib"
    return (file["dataset"], file["name"]) if is_whole else file["id"]
