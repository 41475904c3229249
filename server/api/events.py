"""Waits for events without holding a thread or a database session."""

from starlette.concurrency import run_in_threadpool

from rainshed.catalog.index import Row
from rainshed.db.events import EVENTS_CHANNEL, events_after_checked
from rainshed.server.addresses import ServedRoots
from rainshed.server.api.paging import Page
from rainshed.server.context import RequestContext
from rainshed.server.listener import wait_for_event
from rainshed.store.sites import is_on_a_site, url_of

LONGEST_WAIT_SECONDS = 60


async def events_page(context: RequestContext, after: int, wait: float) -> Page:
    """Return the events after a cursor. If there are none, wait up to `wait` seconds for some."""
    news = context.host.listener.next_notification(EVENTS_CHANNEL)
    events = await run_in_threadpool(_events, context, after)
    if not events and wait:
        await wait_for_event(news, wait)
        events = await run_in_threadpool(lambda: _events(context.refreshed(), after))
    return Page(events)


def _events(context: RequestContext, after: int) -> list[Row]:
    with context.database.session() as connection:
        events = events_after_checked(connection, after)
        roots = connection.execute("SELECT name, url FROM roots").fetchall() if events else []
    places = {row["url"]: row["name"] for row in roots}
    places |= {url: name for name, url in context.settings.roots.items()}
    for payload in (event["payload"] for event in events):
        if (url := payload.get("url")) and not is_on_a_site(url):
            payload["url"] = _served_url(url, places, ServedRoots(context.base))
        for key in payload.keys() & {"reason", "message"}:
            payload[key] = context.without_paths(payload[key])
    return events


def _served_url(url: str, places: dict[str, str], served: ServedRoots) -> str | None:
    """Convert the storage path in an event to the URL at which this server offers it."""
    place = max((place for place in places if url.startswith(f"{place}/")), key=len, default=None)
    return place and url_of(served[places[place]], url.removeprefix(f"{place}/"))
