"""The global attributes of ACDD 1.3 and of METAMOD, and the box that they claim."""

from collections.abc import Mapping
from typing import Any

from rainshed.decoders.cf.variables import as_text
from rainshed.findings import Finding
from rainshed.geography import Box, box_between
from rainshed.metadata import metadata_warning

HIGHLY_RECOMMENDED = ("title", "summary", "keywords", "Conventions")

_ACDD = """
    id naming_authority history source processing_level comment acknowledgement license
    standard_name_vocabulary date_created date_modified date_issued date_metadata_modified
    creator_name creator_email creator_url creator_type creator_institution institution project
    publisher_name publisher_email publisher_url publisher_type publisher_institution program
    contributor_name contributor_role product_version keywords_vocabulary platform
    platform_vocabulary instrument instrument_vocabulary cdm_data_type featureType metadata_link
    references geospatial_bounds geospatial_bounds_crs geospatial_bounds_vertical_crs
    geospatial_lat_min geospatial_lat_max geospatial_lat_units geospatial_lat_resolution
    geospatial_lon_min geospatial_lon_max geospatial_lon_units geospatial_lon_resolution
    geospatial_vertical_min geospatial_vertical_max geospatial_vertical_positive
    geospatial_vertical_units geospatial_vertical_resolution time_coverage_start
    time_coverage_end time_coverage_duration time_coverage_resolution
"""
_METAMOD = """
    abstract PI_name product_name project_name distribution_statement contact topiccategory
    activity_type area gcmd_keywords southernmost_latitude northernmost_latitude
    westernmost_longitude easternmost_longitude minimum_altitude maximum_altitude start_date
    stop_date software_version grid_projection latitude_resolution longitude_resolution
    field_type Platform_name operational_status quality_index
"""
_SPELLINGS = {
    name.lower(): name for name in (*HIGHLY_RECOMMENDED, *_ACDD.split(), *_METAMOD.split())
} | {"acknowledgment": "acknowledgement"}

_BOXES = (
    ("geospatial_lon_min", "geospatial_lat_min", "geospatial_lon_max", "geospatial_lat_max"),
    (
        "westernmost_longitude",
        "southernmost_latitude",
        "easternmost_longitude",
        "northernmost_latitude",
    ),
)


def discovery_attributes(attributes: Mapping[Any, Any]) -> dict[str, str]:
    """Return the ACDD and METAMOD attributes that are set, in their standard spelling."""
    return {
        spelling: value
        for name, attribute in attributes.items()
        if (spelling := _SPELLINGS.get(str(name).lower())) and (value := as_text(attribute))
    }


def stated_box(attributes: Mapping[str, str], faults: list[Finding]) -> Box | None:
    """Return the bounding box that the attributes state, if any. Adds to `faults`."""
    for names in _BOXES:
        if not any(name in attributes for name in names):
            continue
        try:
            west, south, east, north = (float(attributes.get(name, "")) for name in names)
        except ValueError:
            pass
        else:
            if -90 <= south <= north <= 90 and abs(west) <= 360 and abs(east) <= 360:
                return box_between(west, south, east, north)
        given = ", ".join(f"{name}={attributes.get(name, '')[:30]!r}" for name in names)
        faults.append(metadata_warning(f"These are not a box in degrees: {given}."))
    return None
