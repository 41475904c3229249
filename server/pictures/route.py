"""The route that serves a file's picture."""

import asyncio
import hashlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Annotated

from fastapi import APIRouter, FastAPI, Path, Query, Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from rainshed.catalog.client.file_lookup import current_file
from rainshed.catalog.index import Row
from rainshed.errors import ServiceError
from rainshed.server.context import Reading, RequestContext

DRAWINGS_AT_ONCE = 2
_MOST_WAIT_SECONDS = 120
_VERSION = version("rainshed")


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    # Requests that wait for a slot hold no thread, so other routes go on.
    app.state.drawing_slots = asyncio.Semaphore(DRAWINGS_AT_ONCE)
    yield


router = APIRouter(tags=["Pictures"], lifespan=_lifespan)


@router.get(
    "/files/{file_id}/picture.png",
    response_class=Response,
    responses={200: {"content": {"image/png": {}}}, 304: {"description": "It has not changed"}},
)
async def file_picture(
    request: Request,
    context: Reading,
    file_id: Annotated[int, Path(ge=0, le=2**63 - 1, description="The file's id.")],
    variable: Annotated[
        str, Query(max_length=1000, description="What to draw, such as `t,levelist=500`.")
    ] = "",
) -> Response:
    """A map, a sweep, a series or a profile of one file."""
    file = await run_in_threadpool(current_file, context.index, file_id)
    known = request.headers.get("if-none-match", "")
    tag = _etag(repr([_VERSION, variable, *map(file.get, ("id", "finished", "current_items"))]))
    png = b""
    if tag not in known:
        png = await _draw_when_free(request, context, file, variable)
        if not file["url"]:  # A station's series also has what other files have brought.
            tag = _etag(png)
    headers = {"ETag": tag, "Cache-Control": "private, max-age=300"}
    if tag in known:
        return Response(status_code=304, headers=headers)
    return Response(png, media_type="image/png", headers=headers)


async def _draw_when_free(
    request: Request, context: RequestContext, file: Row, variable: str
) -> bytes:
    drawing_slots: asyncio.Semaphore = request.app.state.drawing_slots
    try:
        await asyncio.wait_for(drawing_slots.acquire(), _MOST_WAIT_SECONDS)
    except TimeoutError:
        raise ServiceError("Too many pictures are being drawn. Try again in a moment.") from None
    try:
        if await request.is_disconnected():
            raise ClientDisconnect
        return await run_in_threadpool(_draw, context, file["id"], variable)
    finally:
        drawing_slots.release()


def _draw(context: RequestContext, file_id: int, variable: str) -> bytes:
    from rainshed.server.pictures.drawing import picture

    return picture(context.catalog, current_file(context.catalog._index, file_id), variable)


def _etag(content: str | bytes) -> str:
    digest = hashlib.sha256(content.encode() if isinstance(content, str) else content)
    return f'"{digest.hexdigest()[:24]}"'
