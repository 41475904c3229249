"""A file's dataset and the attributes to find it by, where a convention gives them."""

import re

import xarray as xr

from rainshed.decoders.netcdf.tiles import Scene, scene_of
from rainshed.names import slug

# The scan mode is left out, as it changes from day to day within one product.
_GOES_NAME = re.compile(
    r"[A-Z]{2}_(?P<product>(?:ABI|GLM|SUVI|EXIS|SEIS|MAG)-[\w-]+?)(?:-M\d(?P<channel>C\d\d)?)?"
    r"_(?P<satellite>G\d\d)_s\d{13}"
)
_ABI_SCENE = re.compile(r"(ABI-.+?)(F|C|M1|M2)")
_SECTORS = {"F": "Full Disk", "C": "CONUS", "M1": "Mesoscale-1", "M2": "Mesoscale-2"}
_ARM_DATASTREAM = re.compile(r"[a-z]{3}\w+[A-Z]\d+\.[a-z0]\d")


def dataset_name(tree: xr.DataTree, file_name: str) -> str | None:
    """Return the dataset that the conventions of GOES, CMIP or ARM give a file, if any."""
    attributes = {str(name): str(value).strip() for name, value in tree.attrs.items()}
    name = _goes(attributes, file_name) or _cmip(attributes, tree) or _arm(attributes, file_name)
    if not name and (scene := _joined_scene(tree)):
        return scene.dataset
    return slug(name) if name else None


def catalogue_attributes(tree: xr.DataTree, file_name: str) -> dict[str, str]:
    """Return the platform, product, sector and channel of a GOES file, as far as they apply."""
    match = _goes_name(str(tree.attrs.get("dataset_name", "")).strip(), file_name)
    if not match and (joined := _joined_scene(tree)):
        place = {"platform": joined.satellite, "sector": joined.sector}
        return place | {"product": "SCMI", "channel": str(joined.channel)}
    if not match:
        return {}
    found = {"platform": f"GOES-{match['satellite'][1:]}", "product": match["product"]}
    if scene := _ABI_SCENE.fullmatch(match["product"]):
        found |= {"product": scene[1], "sector": _SECTORS[scene[2]]}
    if match["channel"]:
        found["channel"] = str(int(match["channel"][1:]))
    return found


def _joined_scene(tree: xr.DataTree) -> Scene | None:
    return None if "tile_row_offset" in tree.attrs else scene_of(tree)


def _goes_name(own_name: str, file_name: str) -> re.Match[str] | None:
    return _GOES_NAME.match(own_name) or _GOES_NAME.match(file_name)


def _goes(attributes: dict[str, str], file_name: str) -> str | None:
    """Return a name such as `ABI-L2-LSTM2-G16`. The product's name ends in its scene."""
    match = _goes_name(attributes.get("dataset_name", ""), file_name)
    return "-".join(filter(None, match.groups())) if match else None


def _cmip(attributes: dict[str, str], tree: xr.DataTree) -> str | None:
    """Return a name such as `tas.Amon.CanESM2.rcp85.r1i1p1`. CMIP6 adds the grid's label."""
    facets = ("variable_id", "table_id", "source_id", "experiment_id", "variant_label")
    if all(map(attributes.get, facets)):
        *leading, member = (attributes[facet] for facet in facets)
        if (start := attributes.get("sub_experiment_id", "none")) != "none":
            member = f"{start}-{member}"
        return ".".join(filter(None, [*leading, member, attributes.get("grid_label")]))

    table = re.match(r"Table (\w+)", attributes.get("table_id", ""))
    if not (table and tree.data_vars and {"model_id", "experiment_id"} <= attributes.keys()):
        return None
    # CMIP5 does not name its one variable, but only that one has these attributes.
    marks = {"cell_methods", "cell_measures", "associated_files"}
    variable = max(
        map(str, tree.data_vars),
        key=lambda name: (len(marks & tree[name].attrs.keys()), tree[name].size),
    )
    member = "r{}i{}p{}".format(
        *(
            attributes.get(name, "0")
            for name in ("realization", "initialization_method", "physics_version")
        )
    )
    model, experiment = attributes["model_id"], attributes["experiment_id"]
    return ".".join([variable, table[1], model, experiment, member])


def _arm(attributes: dict[str, str], file_name: str) -> str | None:
    """Return a name such as `sgpmetE13.b1`: site, instrument, facility and level."""
    claims = [attributes.get("datastream", ""), attributes.get("zeb_platform", "")]
    claims += re.findall(r"^(.+)\.\d{8}\.\d{6}\.", file_name)
    return next(filter(_ARM_DATASTREAM.fullmatch, claims), None)
