"""What may be drawn of a file, and which of those things a person has asked for.

A subject is a name and perhaps some conditions, as in `t,levelist=500` or `tas,time=3`.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING

import xarray as xr

from rainshed.catalog.client.file_lookup import current_file
from rainshed.catalog.index import ReportSearch, Request, Row
from rainshed.catalog.requests import KEYWORDS
from rainshed.decoders.cf.variables import attribute_text, own_variables, referenced_names
from rainshed.errors import DataLostError, NotFoundError, RequestError, ServiceError
from rainshed.reports import QUANTITIES

if TYPE_CHECKING:
    from rainshed.catalog import Catalog

MOST_CHOICES = 500
MOST_REPORTS = 20_000
IMAGE, SOUNDING = "image", "sounding"

_FAVOURITES = ("DBZH", "2t", "air_temperature", "sea_water_temperature", "temp_mean", "tdry")
_SUPPORTING = ("qc", "dqf", "flag", "flags", "quality", "id", "index", "offset", "time", "bounds")
_PLACES = ("lat", "latitude", "lon", "longitude", "alt", "altitude", "elevation")


def choices(catalog: "Catalog", file_id: int) -> list[str]:
    """List the values that a picture's `variable` may have. The first is the default."""
    try:
        file = current_file(catalog._index, file_id)
        if file["kind"] == IMAGE:
            return [IMAGE]
        if fields := fields_of(catalog, file):
            return _field_choices(fields)
        if not file["url"]:
            return _report_choices(catalog, file)
        return list(arrays_of(catalog.open(file=file["id"])))[:MOST_CHOICES]
    except (NotFoundError, DataLostError, ServiceError, OSError):
        return []  # Asking for the picture gives the reason.


def fields_of(catalog: "Catalog", file: Row) -> dict[str, Row]:
    """Return a file's GRIB fields, labelled by parameter and by the keys in which they differ."""
    by_param = defaultdict(list)
    for field in catalog._index.fields(Request({}, file_ids=[file["id"]])) if file["url"] else ():
        by_param[field["key"]["param"]].append(field)
    labelled = {}
    for param in sorted(by_param, key=lambda name: name not in _FAVOURITES):
        fields = by_param[param]
        differing = [k for k in KEYWORDS if len({field["key"].get(k) for field in fields}) > 1]
        for field in fields:
            conditions = [f"{k}={field['key'][k]}" for k in differing if k in field["key"]]
            labelled[",".join([param, *conditions])] = field
    return labelled


def is_spectral(field: Row) -> bool:
    return str(field["key"].get("grid")).startswith("sh-")


def arrays_of(tree: xr.DataTree) -> dict[str, xr.DataArray]:
    """Return the numeric arrays other than bounds, with the likeliest to be wanted first."""
    arrays = {}
    for node in tree.subtree:
        bounds = referenced_names(own_variables(node), "bounds", "climatology")
        for name, array in node.to_dataset().data_vars.items():
            if array.dtype.kind in "biuf" and array.ndim and array.size and name not in bounds:
                arrays[f"{node.path}/{name}".lstrip("/")] = array

    def unlikeliness(path: str) -> tuple[bool, bool, bool, int]:
        array = arrays[path]
        name, standard_name = str(array.name), attribute_text(array.variable, "standard_name")
        words = name.lower().split("_")
        return (
            array.size == 1,
            words[0] in _SUPPORTING or words[-1] in (*_SUPPORTING, *_PLACES),
            name not in _FAVOURITES and standard_name not in _FAVOURITES,
            -min(sum(size > 1 for size in array.shape), 2),
        )

    return {path: arrays[path] for path in sorted(arrays, key=unlikeliness)}


def observations_of(catalog: "Catalog", file: Row, *, profiles: bool = False) -> list[Row]:
    search = ReportSearch(file_id=file["id"], limit=MOST_REPORTS, profiles=profiles)
    return catalog._index.reports("observations", search)


def quantities_in(reports: Sequence[Row]) -> list[str]:
    """List the quantities that any of the reports has, with `sounding` first if there is one."""
    names = [name for name in QUANTITIES if any(row[name] is not None for row in reports)]
    names.sort(key=lambda name: name == "altitude")
    return [SOUNDING] * any(row["kind"] == SOUNDING for row in reports) + names


def parse_subject(subject: str | None, names: Collection[str]) -> tuple[str, dict[str, str]]:
    """Split a subject into one of `names` and the conditions that follow it."""
    if not names:
        raise NotFoundError("it holds nothing that can be drawn. Open it with Catalog instead.")
    subject = (subject or "").strip()
    if subject in names:
        return subject, {}
    asked, *conditions = (part.strip() for part in subject.split(","))
    found = [asked] if asked in names else [name for name in names if _matches(name, asked)]
    if not found:
        raise NotFoundError(f"it has no {asked!r} to draw. Choose among {format_choices(names)}.")
    pairs = [condition.partition("=") for condition in conditions if condition]
    if not all(equals for _, equals, _ in pairs):
        raise RequestError(f"{subject!r} is not understood. Write it as in t,levelist=500.")
    return found[0], {key.strip(): value.strip() for key, _, value in pairs}


def format_choices(names: Iterable[str], most: int = 12) -> str:
    distinct = list(dict.fromkeys(names))
    return "; ".join(distinct[:most]) + (" and others" if len(distinct) > most else "")


def _matches(name: str, asked: str) -> bool:
    return not asked or asked.lower() in (name.lower(), name.lower().rpartition("/")[2])


def _field_choices(fields: dict[str, Row]) -> list[str]:
    labels = [label for label, field in fields.items() if not is_spectral(field)]
    if len(labels) > MOST_CHOICES:
        labels = list(dict.fromkeys(fields[label]["key"]["param"] for label in labels))
    return labels[:MOST_CHOICES]


def _report_choices(catalog: "Catalog", file: Row) -> list[str]:
    reports = observations_of(catalog, file)
    if not (names := quantities_in(reports)):
        return []
    first = names[0]
    having = (r for r in reports if r["kind"] == first or r.get(first) is not None)
    stations = sorted({row["station"] for row in having if row["station"]})
    each = [f"{first},station={station}" for station in stations] if len(stations) > 1 else []
    return [*names, *each][:MOST_CHOICES]
