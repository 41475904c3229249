"""From a request to its fields, where what the user means is not quite what the keys say."""

from collections import defaultdict
from dataclasses import replace

from rainshed.catalog.index import Index, Request, Row

# Keywords whose values may have capitals, so that only the catalogue knows their spelling.
_OF_MIXED_CASE = ("dataset", "model", "levtype", "product")
# MARS calls these `sfc` too.
_SINGLE_LEVELS = ("heightAboveGround", "meanSea", "entireAtmosphere", "nominalTop")
# Of fields that differ only in `type`, a request that names none gets the first of these.
_TYPE_RANKS = {None: 0, "fc": 0, "ia": 1, "an": 2}


def with_untyped_forecasts(request: Request) -> Request:
    """Let `type=fc` find the fields with no type, since outside MARS only an analysis has one."""
    if "fc" not in (types := request.values.get("type", ())):
        return request
    return replace(request, values=request.values | {"type": [*types, ""]})


def matching(index: Index, request: Request) -> tuple[Request, list[Row]]:
    """If a request in capitals finds nothing, it is tried as the catalogue spells it."""
    request = with_untyped_forecasts(request)
    if rows := _fields(index, request):
        return request, rows
    values = dict(request.values)
    for keyword in _OF_MIXED_CASE:
        if any(value.isupper() for value in values.get(keyword, ())):
            known = index.values_of(keyword, Request({}))
            spelt = {value.lower(): value for value in known}
            values[keyword] = [
                v if v in known else spelt.get(v.lower(), v) for v in values[keyword]
            ]
    respelt = replace(request, values=values)
    return respelt, [] if respelt == request else _fields(index, respelt)


def unambiguous(request: Request, rows: list[Row]) -> list[Row]:
    """Unless they are asked for, leave out the fields that have a more usual counterpart.

    Those are repeats, variants, analyses beside a forecast, and the rivals of pressure levels.
    """
    if "levtype" not in request.values:
        isobaric = {row["key"]["param"] for row in rows if row["key"]["levtype"] == "pl"}
        rows = [r for r in rows if r["key"]["levtype"] == "pl" or r["key"]["param"] not in isobaric]
    if "repeat" not in request.values:
        rows = [row for row in rows if "repeat" not in row["key"]] or rows
    if "variant" not in request.values:
        usual = {_series(row) for row in rows if "variant" not in row["key"]}
        rows = [row for row in rows if "variant" not in row["key"] or _series(row) not in usual]
    return rows if "type" in request.values else _without_analyses(rows)


def _series(row: Row) -> tuple[str, ...]:
    return tuple(row["key"][keyword] for keyword in ("dataset", "date", "time", "param"))


def _without_analyses(rows: list[Row]) -> list[Row]:
    """Leave out each analysis that has a forecast with the same key."""
    if len({row["key"].get("type") for row in rows}) == 1:
        return rows
    rivals = defaultdict(list)
    for row in rows:
        if (rank := _TYPE_RANKS.get(row["key"].get("type"))) is not None:
            rivals[frozenset((row["key"] | {"type": ""}).items())].append((rank, row["id"]))
    lesser = {id_ for each in rivals.values() for rank, id_ in each if rank > min(each)[0]}
    return [row for row in rows if row["id"] not in lesser]


def _fields(index: Index, request: Request) -> list[Row]:
    """`levtype=sfc,param=2t/msl` finds what it does in MARS, but `t` is never taken at 80 m."""
    if request.values.get("levtype") != ["sfc"] or "param" not in request.values:
        return index.fields(request)
    wider = request.values | {"levtype": ["sfc", *_SINGLE_LEVELS]}
    rows = index.fields(replace(request, values=wider))
    on_the_ground = {row["key"]["param"] for row in rows if row["key"]["levtype"] == "sfc"}

    def is_meant(key: dict[str, str]) -> bool:
        if key["param"] in on_the_ground:
            return key["levtype"] == "sfc"
        return key["levtype"] != "heightAboveGround" or key.get("levelist", "") in key["param"]

    return [row for row in rows if is_meant(row["key"])]
