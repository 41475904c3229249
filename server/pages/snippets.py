"""The Python that pages offer for pasting into a notebook. Outside text is quoted as a literal."""

import json

from rainshed.catalog.index import Request, Row
from rainshed.rules.restrictions import current_restrictions
from rainshed.server.context import RequestContext

# Keywords that a snippet need not give: `retrieve` makes them axes, or the parameter implies them.
_OMITTED = ("step", "levelist", "number", "direction", "frequency", "paramid", "date", "time")
_MOST_FIELDS = 5000
_OF_REPORTS = {"bufr": "observations", "bulletin": "bulletins"}


def dataset_snippet(context: RequestContext, name: str, latest: Row, kind: str | None) -> str:
    """Return code that opens a dataset. `latest` is a current file of it, of `kind` if given."""
    if call := latest["kind"] == "grib" and _retrieve_call(context, name, latest):
        return _with_catalog(context, name, call)
    of_kind = f", kind={_literal(kind)}" if kind else ""
    listing = f'files = cat.files({_literal(name)}{of_kind}, status="stored", limit=10)'
    newest = 'newest = int(files["id"].iloc[-1])'
    return _with_catalog(context, name, listing, newest, _open_call(latest, "newest"))


def file_snippet(context: RequestContext, file: Row) -> str:
    return _with_catalog(context, file["dataset"], _open_call(file, file["id"]))


def _open_call(file: Row, which: str | int) -> str:
    call = "open"
    if file["kind"] in _OF_REPORTS:
        call = "observations" if file["variables"] else _OF_REPORTS[file["kind"]]
    return f"cat.{call}(file={which})"


def _retrieve_call(context: RequestContext, name: str, file: Row) -> str | None:
    """Return a call for one parameter of the latest run, with the keys that make it one array."""
    first = context.index.fields(Request({"dataset": [name]}, file_ids=[file["id"]], limit=1))
    if not first:
        return None
    wanted = {"dataset": [name], "param": [first[0]["key"]["param"]]}
    rows = context.index.fields(Request(wanted, latest=True, limit=_MOST_FIELDS))
    keys = [row["key"] for row in rows or first]
    chosen = {"dataset": name, "date": "latest", "param": keys[0]["param"]}
    for keyword in sorted({keyword for key in keys for keyword in key}, key="levtype".__ne__):
        value = keys[0].get(keyword, "")
        # Without its interval, an amount would be asked for from the start of the run.
        is_needed = keyword == "interval" and bool(value)
        differs = any(key.get(keyword, "") != value for key in keys)
        if keyword not in _OMITTED and (is_needed or differs):
            chosen[keyword] = value
            keys = [key for key in keys if key.get(keyword, "") == value]
    arguments = (
        f'**{{"class": {_literal(value)}}}'
        if keyword == "class"
        else f"{keyword}={_literal(value)}"
        for keyword, value in chosen.items()
    )
    return f"cat.retrieve({', '.join(arguments)})"


def _with_catalog(context: RequestContext, dataset: str, *lines: str) -> str:
    settings = context.settings
    restrictions = current_restrictions(settings)
    is_restricted = dataset.lower() in restrictions.with_successors(restrictions.restricted)
    hint = "  # with RAINSHED_TOKEN set" if is_restricted or not settings.server.is_open else ""
    opening = f"cat = Catalog({_literal(context.base)}){hint}"
    return "\n".join(["from rainshed.catalog import Catalog", "", opening, *lines])


def _literal(text: str) -> str:
    """Return a Python string in double quotes, which `repr` would not give.

    JSON's escapes are also Python's.
    """
    return json.dumps(text, ensure_ascii=False)
