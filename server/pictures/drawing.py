"""Drawing a file's picture, for the server and for `rainshed plot`."""

import io
import re
from collections.abc import Mapping

import numpy as np
import xarray as xr

from rainshed.catalog import Catalog
from rainshed.catalog.index import Row
from rainshed.catalog.tables.files import SUBJECTS
from rainshed.decoders.cf.variables import attribute_text, own_variables
from rainshed.errors import DataLostError, NotFoundError, RequestError
from rainshed.server.pictures import subjects
from rainshed.server.pictures.arrays import ArrayPlot
from rainshed.server.pictures.canvas import WIDTH, Canvas, moment, span
from rainshed.server.pictures.stations import draw_reports
from rainshed.server.pictures.sweeps import draw_rings
from rainshed.store.sites import filesystem_of

_LEVEL_TYPES = {"pl": "", "sfc": "surface", "ml": "model level", "pt": "theta", "none": ""}
_IN_TITLES = ("statistic", "ensemble", "product", "number", "direction", "frequency")


def picture(catalog: Catalog, file: Row, subject: str | None = None) -> bytes:
    """Return a PNG of a current file. `subject` is one of its `choices`."""
    try:
        if file["kind"] == subjects.IMAGE:
            subjects.parse_subject(subject, [subjects.IMAGE])
            return _thumbnail(file["url"])
        with np.errstate(all="ignore"):
            return draw_file(catalog, file, subject).png()
    except RequestError as error:
        raise type(error)(f"{file['name']} is not drawn: {error}") from None
    except (ValueError, TypeError, OverflowError, IndexError) as error:
        raise RequestError(
            f"{file['name']} is not drawn: its values or coordinates do not allow it "
            f"({str(error)[:200]}). Try another variable, or open it with Catalog."
        ) from error


def draw_file(catalog: Catalog, file: Row, subject: str | None = None) -> Canvas:
    canvas = Canvas(file["name"])
    if fields := subjects.fields_of(catalog, file):
        _draw_field(canvas, catalog, _chosen_field(fields, subject))
    elif file["url"]:
        _draw_array(canvas, catalog.open(file=file["id"]), file, subject)
    else:
        draw_reports(canvas, catalog, file, subject)
    return canvas


def _chosen_field(fields: Mapping[str, Row], subject: str | None) -> Row:
    gridded = {label: field for label, field in fields.items() if not subjects.is_spectral(field)}
    if not gridded:
        raise NotFoundError("it holds spherical harmonics. Transform them to a grid first.")
    if subject in gridded:
        return gridded[subject]
    params = dict.fromkeys(field["key"]["param"] for field in gridded.values())
    param, conditions = subjects.parse_subject(subject, params)
    named = {label: field for label, field in gridded.items() if field["key"]["param"] == param}
    for field in named.values():
        if all(field["key"].get(k.lower(), "").lower() == v.lower() for k, v in conditions.items()):
            return field
    raise NotFoundError(
        f"no field of it is {subject!r}. Choose among {subjects.format_choices(named)}."
    )


def _draw_field(canvas: Canvas, catalog: Catalog, field: Row) -> None:
    array, key = catalog.read(field["id"]), field["key"]
    level = _LEVEL_TYPES.get(key.get("levtype", "none"), key.get("levtype"))
    if "levelist" in key:
        level = f"{level} {key['levelist']} {attribute_text(array.variable, 'level_units')}"
    is_unitless = array.attrs.get("level_units") == "1"
    canvas.details += [
        level.strip().removesuffix(" 1" if is_unitless else ""),
        *(f"{keyword} {key[keyword]}" for keyword in _IN_TITLES if keyword in key),
        f"valid {moment(field['valid_time'])}",
        re.sub(r"(?<=\d)$", " h", f"step {key['step']}") if "step" in key else "",
    ]
    ArrayPlot(canvas, array, {}).draw(is_grid=True)


def _draw_array(canvas: Canvas, tree: xr.DataTree, file: Row, subject: str | None) -> None:
    arrays = subjects.arrays_of(tree)
    path, indexes = subjects.parse_subject(subject, arrays)
    node = tree[path.rpartition("/")[0] or "/"]
    assert isinstance(node, xr.DataTree)
    # A swath's positions may be in a group beside it. The nearest of one name counts.
    others: dict[str, xr.Variable] = {}
    beside = [group for group in tree.subtree if "geo" in (group.name or "").lower()]
    for group in (*beside, *reversed(node.parents), node):
        others |= own_variables(group)
    canvas.details += [file[name] for name in SUBJECTS if len(file[name] or "") < 30]
    scene = ArrayPlot(canvas, arrays[path], others)
    scene.choose(indexes)
    scene.draw(is_grid=file["kind"] == "grib")
    if not scene.shows_time:
        canvas.details.append(span([file["start"], file["end"]]))
    if file["kind"] == "nexrad3" and {"x", "y"} <= arrays[path].coords.keys():
        draw_rings(canvas, canvas.axes.get_xlim()[1], 0.001)


def _thumbnail(url: str) -> bytes:
    """Return an image's first frame as a PNG, scaled down if it is large."""
    from PIL import Image

    png = io.BytesIO()
    files, path = filesystem_of(url)
    try:
        with files.open(path) as stream, Image.open(stream) as image:
            image.thumbnail((WIDTH, WIDTH))
            image.convert("RGBA" if image.has_transparency_data else "RGB").save(png, "PNG")
    except FileNotFoundError:
        raise DataLostError("The image has gone from its store. Send it again.") from None
    return png.getvalue()
