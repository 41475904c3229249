"""The front page: finding datasets and files."""

from dataclasses import replace
from typing import Annotated, Any, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Request
from fastapi.responses import HTMLResponse

from rainshed.catalog.index import Search
from rainshed.catalog.requests import parse_search
from rainshed.errors import LimitError, RequestError
from rainshed.names import storable
from rainshed.product import Status
from rainshed.server.context import Reading, RequestContext
from rainshed.server.pages.footprints import world_map
from rainshed.server.rendering import page
from rainshed.server.stac.geometry import box_of

router = APIRouter(include_in_schema=False)

DATASETS_A_PAGE, FILES_A_PAGE = 20, 50
_FIELDS = ("text", "variable", "institution", "time", "bbox", "dataset", "status")
_LONGEST = 300


@router.get("/")
def search_page(
    request: Request,
    context: Reading,
    show: Literal["datasets", "files"] = "datasets",
    skip: Annotated[int, Query(ge=0)] = 0,
    before: Annotated[int | None, Query(ge=0, lt=2**63)] = None,
) -> HTMLResponse:
    form = {field: storable(request.query_params.get(field, "")).strip() for field in _FIELDS}
    if show == "datasets":
        form["status"] = ""
    faults = {field: fault for field in _FIELDS if (fault := _fault(field, form[field]))}
    given = {field: text for field, text in form.items() if text}

    def link(**changes: Any) -> str:
        return "?" + urlencode(given | {"show": show} | changes)

    found: dict[str, Any] = {"rows": [], "total": 0, "earlier": None, "later": None}
    search = Search() if faults else _parsed(given)
    try:
        if not faults and show == "files":
            found |= _files(context, search, before)
        elif not faults:
            found |= _datasets(context, search, skip)
    except LimitError as error:
        faults["text"] = str(error)
    return page(
        request,
        "search.html",
        status=422 if faults else 200,
        here="/",
        show=show,
        form=form,
        given=given,
        faults=faults,
        link=link,
        statuses=list(Status),
        map=world_map([box for row in found["rows"] if (box := box_of(row))]),
        sought=world_map([search.box] if search.box else []).boxes,
        **found,
    )


def _parsed(given: dict[str, str]) -> Search:
    arguments: dict[str, Any] = dict(given)
    if "bbox" in given:
        arguments["bbox"] = given["bbox"].strip("()[]").replace(",", " ").split()
    return parse_search(**arguments)


def _fault(field: str, text: str) -> str | None:
    if len(text) > _LONGEST:
        return f"This takes at most {_LONGEST} characters. Shorten it."
    try:
        _parsed({field: text} if text else {})
    except RequestError as error:
        if field == "bbox":  # Its own message quotes a list, which nobody typed.
            return f"{text!r} is not a box. Give west, south, east, north in degrees."
        return str(error)
    return None


def _datasets(context: RequestContext, search: Search, skip: int) -> dict[str, Any]:
    rows, end = context.index.datasets(search), skip + DATASETS_A_PAGE
    return {
        "rows": rows[skip:end],
        "total": len(rows),
        "earlier": {"skip": max(0, skip - DATASETS_A_PAGE)} if skip else None,
        "later": {"skip": end} if end < len(rows) else None,
    }


def _files(context: RequestContext, search: Search, before: int | None) -> dict[str, Any]:
    rows = context.index.files(replace(search, before=before), FILES_A_PAGE + 1)[::-1]
    return {
        "rows": rows[:FILES_A_PAGE],
        "earlier": None if before is None else {},
        "later": {"before": rows[-2]["id"]} if len(rows) > FILES_A_PAGE else None,
    }
