"""Hourly counts, bytes and latency of products, for this site and those that report to it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from typing import Annotated

from psycopg.types.json import Jsonb
from pydantic import AwareDatetime, BaseModel, Field

from rainshed.config.relay import SITE_NAME
from rainshed.config.sections import Feed
from rainshed.db.database import Connection, Database, Row, as_json, one
from rainshed.errors import AccessError
from rainshed.feed_types import feed_mask

MOST_BINS = 5000

_PAGE = 50_000
_COLUMNS = "hour, source, feed, origin, products, bytes, total_latency, most_latency"
_BINS_OF_PRODUCTS = """
    SELECT %(site)s::text, date_trunc('hour', created), entered, feed,
        CASE WHEN origin ~ %(name)s THEN origin ELSE entered END,
        count(*), sum(size)::bigint, sum(latency), max(latency)
    FROM products, coalesce(nullif(source, ''), %(site)s) AS entered,
        date_part('epoch', received - created) AS latency
    WHERE NOT is_local AND (source <> '' OR NOT EXISTS (
        SELECT FROM files WHERE product_id = products.id AND (
            status = 'duplicate' AND kind IS NULL OR root LIKE 'repository:%%'
            OR findings @> '[{"check": "packaging"}]')))
"""

Name = Annotated[str, Field(pattern=SITE_NAME)]
Count = Annotated[int, Field(ge=0, lt=2**53)]
Latency = Annotated[float, Field(ge=-1e18, le=1e18)]


class Bin(BaseModel):
    """The totals of the products that were created in one hour, for one source, feed and origin."""

    hour: AwareDatetime
    source: Name
    feed: Feed
    origin: Name
    products: Annotated[Count, Field(ge=1)]
    bytes: Count
    total_latency: Latency
    most_latency: Latency


class Upstream(BaseModel):
    peer: Name
    feed: Feed
    pattern: str = Field(max_length=2000, pattern=r"^[^\x00]*$")


class StatisticsReport(BaseModel):
    """A site's statistics. Each bin replaces the one with its key, so a repeat does no harm."""

    site: Name
    upstreams: list[Upstream] = Field(max_length=1000)
    bins: list[Bin] = Field(max_length=MOST_BINS)


def count_arrivals(connection: Connection, site: str) -> None:
    """Bring this site's bins up to date. An origin that is a path or a URL counts as its source."""
    while True:
        with connection.transaction():
            cursor = one(
                connection.execute(
                    "SELECT position, (SELECT coalesce(max(id), 0) FROM products) AS last"
                    " FROM cursors WHERE reader = 'bins' FOR UPDATE"
                )
            )
            if cursor["position"] >= cursor["last"]:
                return
            last = min(cursor["last"], cursor["position"] + _PAGE)
            connection.execute(
                f"""
                INSERT INTO bins AS old (site, {_COLUMNS})
                {_BINS_OF_PRODUCTS} AND id > %(after)s AND id <= %(last)s GROUP BY 2, 3, 4, 5
                ON CONFLICT (hour, site, source, feed, origin) DO UPDATE SET
                    products = old.products + excluded.products, bytes = old.bytes + excluded.bytes,
                    total_latency = old.total_latency + excluded.total_latency,
                    most_latency = greatest(old.most_latency, excluded.most_latency),
                    updated = excluded.updated
                """,
                {"site": site, "name": SITE_NAME, "after": cursor["position"], "last": last},
            )
            connection.execute("UPDATE cursors SET position = %s WHERE reader = 'bins'", [last])


def visible_bins(database: Database, site: str, hours: Collection[datetime]) -> list[Row]:
    """Count this site's products of these hours anew, leaving out those that have a hidden file.

    The stored bins cannot be used, since they do not tell datasets apart.
    """
    query = f"""
        SELECT * FROM (
            {_BINS_OF_PRODUCTS} AND created >= %(first)s
              AND date_trunc('hour', created) = ANY(%(hours)s)
              AND (SELECT nullif(count(*), 0) FROM files WHERE product_id = products.id)
                = (SELECT count(*) FROM rainshed.files WHERE product_id = products.id)
            GROUP BY 2, 3, 4, 5
        ) AS bins (site, {_COLUMNS}) ORDER BY hour, feed, origin
    """
    values = {"site": site, "name": SITE_NAME, "hours": list(hours)}
    return database.rows(query, values | {"first": min(hours)}) if hours else []


def hours_with_waiting_files(database: Database) -> set[datetime]:
    query = """
        SELECT DISTINCT date_trunc('hour', created) AS hour FROM products WHERE id IN (
            SELECT product_id FROM jobs WHERE consumer = 'ingest' UNION ALL SELECT id FROM products
            WHERE id > (SELECT position FROM cursors WHERE reader = 'router'))
    """
    return {row["hour"] for row in database.rows(query)}


def bins_since(database: Database, site: str, since: datetime | None) -> list[Row]:
    query = (
        f"SELECT {_COLUMNS}, updated FROM bins"
        " WHERE site = %s AND updated > coalesce(%s::timestamptz, '-infinity') ORDER BY updated"
    )
    return database.rows(query, [site, since])


def upstreams_of(database: Database) -> list[Row]:
    """Return the upstream links that were heard from in the last day, even if they are down now."""
    return database.rows(
        "SELECT DISTINCT peer, feed, pattern FROM links WHERE NOT is_outward"
        " AND name NOT LIKE 'from past %' AND seen > now() - interval '1 day' ORDER BY 1, 2, 3"
    )


def take_report(
    connection: Connection, report: StatisticsReport, token: str, this_site: str
) -> None:
    """Store another site's report. Raises AccessError if its name is ours or another token's."""
    given = report.model_dump()
    with connection.transaction():
        is_its_own = connection.execute(
            """
            INSERT INTO topology VALUES (%s, %s, %s)
            ON CONFLICT (site) DO UPDATE SET links = excluded.links, reported = now()
            WHERE topology.token = excluded.token
            """,
            [report.site, token, Jsonb(given["upstreams"])],
        ).rowcount
        if not is_its_own or report.site == this_site:
            raise AccessError(f"Another site is called {report.site} here. Change relay.name.")
        connection.execute(
            f"""
            INSERT INTO bins (site, {_COLUMNS})
            SELECT DISTINCT ON (hour, source, feed, origin) %s, {_COLUMNS}
            FROM jsonb_populate_recordset(NULL::bins, %s)
            ON CONFLICT (hour, site, source, feed, origin) DO UPDATE
            SET products = excluded.products, bytes = excluded.bytes, updated = excluded.updated,
                total_latency = excluded.total_latency, most_latency = excluded.most_latency
            """,
            [report.site, Jsonb(given["bins"], as_json)],
        )


def topology(database: Database, this_site: str) -> list[Row]:
    """Return a row for each link, in which `site` takes `feed` and `pattern` from `peer`."""
    rows = database.rows("SELECT site, links FROM topology ORDER BY site")
    rows.insert(0, {"site": this_site, "links": upstreams_of(database)})
    return [{"site": row["site"]} | link for row in rows for link in row["links"]]


def bins_between(database: Database, start: datetime, end: datetime | None) -> list[Row]:
    return database.rows(
        f"SELECT site, {_COLUMNS} FROM bins WHERE hour >= date_trunc('hour', %s)"
        " AND hour <= coalesce(%s::timestamptz, 'infinity') ORDER BY site, hour, feed, origin",
        [start, end],
    )


def deliveries(bins: Sequence[Row], links: Sequence[Row]) -> list[Row]:
    """Return a row of totals for each site and hour.

    `percent` is the share that the site got of what the sources had of the feeds it asks for. It is
    None unless a source reports here too.
    """
    totals: dict[tuple[str, datetime], list[Row]] = defaultdict(list)
    sent: dict[datetime, list[Row]] = defaultdict(list)
    for each in bins:
        totals[each["site"], each["hour"]].append(each)
        if each["site"] == each["source"]:
            sent[each["hour"]].append(each)
    rows = []
    for site in sorted({row["site"] for row in (*bins, *links)}):
        masks = _feeds_reaching(site, links)
        for hour in sorted({hour for _, hour in totals}):
            had = totals.get((site, hour), [])
            due = [b for b in sent[hour] if masks[b["source"]] & feed_mask(b["feed"])]
            if had or due:
                rows.append({"site": site, "hour": hour} | _summed(had) | _share(had, due))
    return rows


def _feeds_reaching(site: str, links: Sequence[Row]) -> dict[str, int]:
    """Return for each upstream site the feed types that all links on some path from it carry."""
    masks: dict[str, int] = defaultdict(int, {site: feed_mask("ANY")})
    frontier = [site]
    while frontier:
        below = frontier.pop()
        for link in (link for link in links if link["site"] == below):
            if more := masks[below] & feed_mask(link["feed"]) & ~masks[link["peer"]]:
                masks[link["peer"]] |= more
                frontier.append(link["peer"])
    return masks


def _summed(bins: Sequence[Row]) -> Row:
    products = sum(each["products"] for each in bins)
    return {
        "products": products,
        "bytes": sum(each["bytes"] for each in bins),
        "mean_latency": sum(each["total_latency"] for each in bins) / products if bins else None,
        "most_latency": max((each["most_latency"] for each in bins), default=None),
    }


def _share(had: Iterable[Row], due: Sequence[Row]) -> Row:
    """Return the expected count and the percentage delivered.

    It is capped at 100: reports come at different moments, so a site may seem to have more than its
    source.
    """
    counts = {(each["source"], each["feed"], each["origin"]): each["products"] for each in had}
    expected = sum(each["products"] for each in due)
    delivered = sum(
        min(each["products"], counts.get((each["source"], each["feed"], each["origin"]), 0))
        for each in due
    )
    return {"expected": expected or None, "percent": 100 * delivered / expected if due else None}
