"""A STAC item's assets: the file's arrays, raw copy, picture and XML records."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from rainshed.catalog.index import Request, Row
from rainshed.catalog.query.sql_conditions import WhereClause
from rainshed.catalog.query.sql_fields import fields_query
from rainshed.server.addresses import ServedRoots
from rainshed.server.context import RequestContext
from rainshed.store.sites import url_of

Json = dict[str, Any]

_ZARR, _NETCDF = "application/vnd.zarr; version=3", "application/netcdf"
_OF_KINDS = {"netcdf": _NETCDF, "grib": "application/grib", "bufr": "application/bufr"}
_MULTIHASH_OF_SHA256 = "1220"
_GROUP_COLUMNS = """
    DISTINCT file_id, runs.root, concat_ws('/', runs.path, groups.folder, part) AS path,
    groups.path AS "group",
    groups.grid ->> 'name' LIKE 'sh-%%' AS is_spectral
"""


def assets_of(context: RequestContext, files: Sequence[Row]) -> dict[int, dict[str, Json]]:
    groups = _grib_groups(context, [file["id"] for file in files if file["kind"] == "grib"])
    return {file["id"]: _assets(context.base, file, groups[file["id"]]) for file in files}


def records_at(url: str) -> dict[str, Json]:
    return {
        key: _asset(f"{url}/record.{suffix}", "application/xml", "metadata", title)
        for key, suffix, title in (("mm2", "xml", "MM2 record"), ("xmd", "xmd", "METAMOD record"))
    }


def _grib_groups(context: RequestContext, file_ids: list[int]) -> dict[int, list[Row]]:
    groups: dict[int, list[Row]] = defaultdict(list)
    if file_ids:
        where, roots = WhereClause(), ServedRoots(context.base)
        query = fields_query(Request({}, file_ids=file_ids), _GROUP_COLUMNS, where)
        for row in context.database.rows(f"{query} ORDER BY 1, 3, 4", where.parameters):
            groups[row["file_id"]].append(row | {"url": url_of(roots[row["root"]], row["path"])})
    return groups


def _assets(base: str, file: Row, groups: Sequence[Row]) -> dict[str, Json]:
    page = f"{base}/files/{file['id']}"
    names = [variable["name"] for variable in file["variables"]]
    data = []
    if groups:
        data = [_arrays(row["url"], row["group"]) for row in groups]
    elif file["url"] and (file["kind"] == "image" or file["indexed"]):
        data = [_asset(file["url"], _media_type(file), "data", file["name"])]
    elif file["url"]:
        inner = dict.fromkeys(name.rpartition("/")[0] for name in names) or {"": None}
        data = [_arrays(file["url"], group) for group in inner]
    assets = {f"data-{place}" if place > 1 else "data": each for place, each in enumerate(data, 1)}
    if file["raw"]:
        assets["raw"] = _asset(file["raw"], _media_type(file), "source", "As sent")
        assets["raw"]["file:size"] = file["size"]
        assets["raw"]["file:checksum"] = _MULTIHASH_OF_SHA256 + file["checksum"]
    # Decided from the row alone, since opening each store would make a page slow.
    has_values = any(not name.startswith("features/") for name in names) or file["kind"] == "image"
    if has_values and not (groups and all(row["is_spectral"] for row in groups)):
        assets["thumbnail"] = _asset(f"{page}/picture.png", "image/png", "thumbnail", "Picture")
    return assets | records_at(page)


def _arrays(url: str, group: str) -> Json:
    is_zarr = url.endswith(".zarr")
    options = {"engine": "zarr", "consolidated": True} if is_zarr else {"engine": "h5netcdf"}
    asset = _asset(url, _ZARR if is_zarr else _NETCDF, "data", group or "Arrays")
    return asset | {"xarray:open_kwargs": options | ({"group": group} if group else {})}


def _asset(href: str, media_type: str, role: str, title: str) -> Json:
    return {"href": href, "type": media_type, "title": title, "roles": [role]}


def _media_type(file: Row) -> str:
    """Return the media type of the file as it arrived."""
    if file["name"].lower().endswith((".gz", ".bz2")):
        return "application/gzip" if file["name"].lower().endswith("gz") else "application/x-bzip2"
    if file["kind"] == "image" and "format" in file["attributes"]:
        return f"image/{file['attributes']['format'].lower()}"
    return _OF_KINDS.get(file["kind"], "application/octet-stream")
