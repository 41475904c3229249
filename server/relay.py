"""The routes by which other sites take this one's products, push theirs, and report."""

import time
from collections.abc import Iterator
from datetime import timedelta
from typing import Annotated, Any

import anyio.from_thread
from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import AwareDatetime, BaseModel, Field
from starlette.concurrency import run_in_threadpool

from rainshed.catalog.safeguards.tokens import relaying_tokens
from rainshed.config.sections import Feed
from rainshed.db.products import PRODUCTS_CHANNEL
from rainshed.errors import AccessError
from rainshed.feeds.relay.link_table import Link, site_name
from rainshed.feeds.relay.links import PushResponse
from rainshed.feeds.relay.parcels import MEDIA_TYPE, RELAY, ManifestEntry, ResumePoint, SiteName
from rainshed.feeds.relay.receiving import Receiver
from rainshed.feeds.relay.sending import Sender
from rainshed.feeds.relay.statistics import StatisticsReport, take_report
from rainshed.names import storable
from rainshed.rules.relay import FeedSelection, permission_to_push, permission_to_take
from rainshed.server.context import Relaying, RequestContext
from rainshed.server.listener import wait_for_event
from rainshed.store.roots import open_root

router = APIRouter(prefix=RELAY, tags=["Relay"])

# How often to look again while a product waits to be decoded, and so may yet prove restricted.
_POLL_SECONDS = 0.2
_PARCEL: dict[str, Any] = {
    "content": {MEDIA_TYPE: {"schema": {"type": "string", "format": "binary"}}}
}


class LinkQuery(BaseModel):
    site: SiteName = Field(description="The caller's name.")
    feed: Feed = Field("ANY", description="Feed types, as in LDM.")
    pattern: str = Field("", max_length=2000, description="Searched for in the identifier.")

    def link(self, context: RequestContext, *, is_outward: bool) -> Link:
        via = f"{self.site}, with the token {context.caller.require('relay').name},"
        return Link(via, is_outward, self.feed, storable(self.pattern))


class ProductsQuery(LinkQuery, ResumePoint):
    backlog_minutes: float = Field(60, ge=0, le=10**7, description="Where a new link starts.")
    start: AwareDatetime | None = Field(None, description="With end: past products.")
    end: AwareDatetime | None = None
    wait: float = Field(0, ge=0, le=60, description="Seconds to wait for a product.")


@router.get("/products", response_class=Response, responses={200: _PARCEL})
async def products(context: Relaying, asked: Annotated[ProductsQuery, Query()]) -> Response:
    """The next parcel after a position in this site's log, sent as soon as there is one."""
    deadline = time.monotonic() + asked.wait
    resume_point = ResumePoint.model_validate(asked, from_attributes=True)
    sender = await run_in_threadpool(_sender, context, asked, await _site_name(context))
    while True:
        news = context.host.listener.next_notification(PRODUCTS_CHANNEL)
        parcel = await run_in_threadpool(sender.parcel, resume_point)
        # A new link gets its position at once, or an outage would move its start.
        left = 0 if context.host.listener.is_stopping else deadline - time.monotonic()
        if parcel.is_news or not resume_point.log_position or left <= 0:
            break
        resume_point = resume_point.model_copy(update=parcel.manifest.log_position._asdict())
        await wait_for_event(news, min(left, _POLL_SECONDS) if context.caller.hidden else left)
    manifest = parcel.manifest
    if any(entry.is_large for entry in manifest.entries):
        # With a length, neither end has to frame the blocks as chunks.
        length = len(manifest.line()) + manifest.entries[0].size - manifest.offset
        return StreamingResponse(parcel.blocks, 200, {"Content-Length": str(length)}, MEDIA_TYPE)
    return Response(b"".join(parcel.blocks), media_type=MEDIA_TYPE)


@router.get("/place")
async def place(context: Relaying, asked: Annotated[LinkQuery, Query()]) -> ResumePoint:
    """How far the caller has pushed."""
    name = await _site_name(context)
    return await run_in_threadpool(lambda: _receiver(context, asked, name).resume_point())


@router.post("/products", openapi_extra={"requestBody": _PARCEL})
async def push(
    context: Relaying, request: Request, asked: Annotated[LinkQuery, Query()]
) -> PushResponse:
    """Take a parcel. The answer comes once it is durable, and names what was not accepted."""
    name, body = await _site_name(context), request.stream()

    async def next_block() -> bytes | None:
        with anyio.fail_after(120):
            return await anext(body, None)

    def blocks() -> Iterator[bytes]:
        while (block := anyio.from_thread.run(next_block)) is not None:
            yield block

    def take() -> PushResponse:
        receiver = _receiver(context, asked, name)
        refused = receiver.take(blocks()).misses
        return PushResponse(resume_point=receiver.resume_point(), refused=refused)

    return await anyio.to_thread.run_sync(take, limiter=context.host.pushes)


@router.post("/statistics", status_code=204)
def report(context: Relaying, report: StatisticsReport) -> None:
    """Take a site's hourly bins and its upstreams."""
    with context.unfiltered_database.session() as connection:
        name = site_name(context.settings, connection)
        take_report(connection, report, context.caller.require("relay").name, name)


async def _site_name(context: RequestContext) -> str:
    def look_up() -> str:
        with context.unfiltered_database.session() as connection:
            return site_name(context.settings, connection)

    return context.settings.relay.name or await run_in_threadpool(look_up)


def _sender(context: RequestContext, asked: ProductsQuery, name: str) -> Sender:
    selection = FeedSelection(asked.feed, storable(asked.pattern))
    token = context.caller.require("relay").name
    permit = permission_to_take(
        context.settings, token, relaying_tokens(context.unfiltered_database)
    )
    if not any(entry.covers(asked.feed) for entry in permit.entries):
        raise AccessError(f"This token may take nothing of {asked.feed}. Ask the operator.")
    return Sender(
        context.unfiltered_database,
        open_root(context.settings.roots["raw"]),
        name,
        asked.link(context, is_outward=True),
        lambda feed, identifier: selection.has(feed, identifier) and permit.has(feed, identifier),
        timedelta(minutes=asked.backlog_minutes),
        lambda: context.refreshed().caller.hidden,
        (asked.start, asked.end) if asked.start and asked.end else None,
    )


def _receiver(context: RequestContext, asked: LinkQuery, name: str) -> Receiver:
    token = context.caller.require("relay")
    permit = permission_to_push(context.settings, token.name)
    if not permit.entries:
        raise AccessError(f"The token {token.name} may push nothing until [[accept]] names it.")

    def refusal(entry: ManifestEntry) -> str | None:
        if not permit.has(entry.feed, entry.identifier):
            return f"no [[accept]] entry of {name} lets the token push it"
        if (entry.dataset or token.datasets) and not context.caller.may_write(entry.dataset or ""):
            return f"the token may not write to its dataset at {name}"
        return None

    link = asked.link(context, is_outward=False)
    return Receiver(context.settings, context.unfiltered_database, name, link, refusal=refusal)
