"""Tells apart fields that agree in model, parameter, level, member and time.

A usual field gets none of these keywords, so that its key stays as short as it can be.
"""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from rainshed.decoders.grib.handle import Handle, decimal_text
from rainshed.decoders.grib.models import MISSING_CODES, NCEP, is_known_model
from rainshed.fields import Key

# These have no forecast from which their analysis could differ.
_ONLY_ANALYSES = ("rtma", "urma", "ccpa", "mrms")
# Code tables 1.4 and 4.3, GRIB1's table 5, and NCEP's table A.
_ANALYSIS_DATA, _FORECAST_DATA, _MIXED_DATA = 0, 1, 2
_ANALYSIS, _INITIALISATION, _FORECAST = 0, 1, 2
_INITIALISED_ANALYSIS = 1
_GFS_ANALYSIS = 81

# Code table 1.3. NWS, the Met Office, Rome, MRMS and MeteoSwiss give usual products these too.
_STATUSES = {1: "test", 2: "research"}
_STATUS_SAYS_NOTHING = (8, 74, 80, 161, 215)
_WITHOUT_SUBCENTRE = ("gfs", "gdas", "hrrr", "nam", "rap")
_HIGH_RESOLUTION_CONTROL = 0

# MARS keywords that some streams need, and that no other part of the key stands for.
_MARS_KEYWORDS = (
    *("anoffset", "offsetdate", "offsettime", "expoffset", "obscutoff", "leadtime", "opttime"),
    *("dataset", "activity", "experiment", "generation", "realization", "resolution", "georef"),
    *("configuration", "forcing", "diagnostic", "coeffindex", "quantile", "reference"),
    *("ident", "instrument", "obstype", "product", "section", "range", "latitude", "longitude"),
    *("sort", "timerepres", "landtype", "aerosolbinnumber"),
)
# Keys of GRIB2's rarer product templates and of ECMWF's local sections, with the word for each.
_NUMBERED = {
    "dateOfAnalysis": "analysed",
    "timeOfAnalysis": "at",
    "dateOfForecast": "forecast",
    "timeOfForecast": "at",
    "clusterIdentifier": "cluster",
    "inputOriginatingCentre": "centre",
    "inputProcessIdentifier": "process",
    "typeOfPostProcessing": "postprocessing",
    "typeOfReferenceDataset": "reference",
    "typeOfRelationToReferenceDataset": "relation",
    "spatialVicinityType": "vicinity",
    "spatialVicinityValue": "of",
    "spatialVicinityProcessing": "by",
    "temporalVicinityTowardsPast": "past",
    "temporalVicinityTowardsFuture": "future",
    "randomFieldNumber": "random",
    "spatioTemporalScaleNumber": "scale",
    "typeOfTile": "tile",
    "categoryType": "category",
    "codeFigure": "code",
    "siteId": "site",
    "scenarioOrigin": "scenario",
    "transportModelUsed": "transport",
    "verificationScore": "score",
    "typeOfAuxiliaryInformation": "auxiliary",
}
_SCALED = {"SpatialScale": "length", "TemporalScale": "duration"}

_ANALYSIS_NAME = re.compile(r"(?:[._]|grb2?[a-z]?)anl(?![a-z])")
_ANALYSIS_WORD = re.compile(r"(?<![a-z])an(?:l|a|al|aly[sz][a-z]*)?(?![a-z])")
_FORECAST_NAME = re.compile(r"f000?(?![0-9])")
_GDAS_NAME = re.compile(r"(?<![a-z])(?:gdas(?:wave)?|fnl)(?![a-z])")
# By dataset: the run that NCEP's data assimilation makes under the same codes.
_GDAS = {"gfs": {"dataset": "gdas", "process": "82"}, "kwbc-11": {"dataset": "gdaswave"}}
# NCEP's products that differ in their files' names, and the variant that each name stands for.
_NAMED_VARIANTS = {
    re.compile(r"2dvarges"): "first-guess",
    re.compile(r"rtma\w*_ru\."): "rapid-update",
    re.compile(r"aqm\..*_bc\."): "bias-corrected",
    re.compile(r"hiresw\..*mem2"): "member2",
    # CFS: its members after the first, and monthly means of one hour of the day.
    re.compile(r"\w\.0([2-4])\.[0-9]{10}\."): r"member\1",
    re.compile(r"\.avrg\.grib\.([0-9]{2})z\."): r"hour\1",
}


def header_variant(handle: Handle, model: Key) -> Key:
    """Return `refdate` and `variant`, as far as the headers give them."""
    key = {}
    is_reforecast = any(map(handle.has, ("mars.hdate", "mars.refdate", "modelVersionDate")))
    if is_reforecast and (date := handle.integer("referenceDate")):
        key["refdate"] = str(date)
    words = [*(() if "class" in model else _of_production(handle, model)), *_of_product(handle)]
    return key | ({"variant": "_".join(words)} if words else {})


def with_origin(key: Key, handle: Handle, file_name: str) -> Key:
    """Add `type` to an analysis, and what only the file's name tells. MARS keys need neither."""
    if "class" in key:
        return key
    name = PurePosixPath(file_name).name.lower()
    if key["step"] == "0" and (kind := _analysis_type(key, handle, name)):
        key = key | {"type": kind}
    if key["centre"] != "kwbc":
        return key
    words = [key["variant"]] if "variant" in key else []
    if _GDAS_NAME.search(name):
        key = key | _GDAS.get(key["dataset"], {})
        words += [] if key["dataset"].startswith("gdas") else ["gdas"]
    for pattern, word in _NAMED_VARIANTS.items():
        if found := pattern.search(name):
            words.append(found.expand(word))
    return key | {"variant": "_".join(words)} if words else key


def _analysis_type(key: Key, handle: Handle, name: str) -> str | None:
    """Return MARS's word for an analysis or an initialised one, or None for a forecast."""
    if key["dataset"] in _ONLY_ANALYSES:
        return None
    if _ANALYSIS_NAME.search(name):
        return "an"
    if key["centre"] == "kwbc" and _FORECAST_NAME.search(name):
        return None
    process, data = map(handle.integer, ("typeOfGeneratingProcess", "typeOfProcessedData"))
    if handle.edition == 1:
        is_initialised = handle.integer("timeRangeIndicator") == _INITIALISED_ANALYSIS
        process, data = _INITIALISATION if is_initialised else None, None
    is_gfs = key["dataset"] == "gfs" and process != _FORECAST
    if is_gfs and handle.integer("generatingProcessIdentifier") == _GFS_ANALYSIS:
        return "an"
    # An analysis among forecast products is the state from which the forecast starts.
    if process == _INITIALISATION or (process == _ANALYSIS and data == _FORECAST_DATA):
        return "ia"
    if data == _ANALYSIS_DATA:
        return "an"
    # Where analyses and forecasts are declared to be one product, the analysis is its first step.
    is_own_product = data != _MIXED_DATA or _ANALYSIS_WORD.search(name)
    return "an" if process == _ANALYSIS and is_own_product else None


def _of_production(handle: Handle, model: Key) -> Iterator[str]:
    """Yield the words that mark a parallel run, or one by another office or process."""
    centre, is_known = handle.code("centre"), is_known_model(handle)
    subcentre = handle.integer("subCentre")
    if model["dataset"] in _WITHOUT_SUBCENTRE and subcentre not in (None, 0, *MISSING_CODES):
        yield f"subcentre{subcentre}"
    if handle.edition == 1:
        return
    status = _STATUSES.get(handle.code("productionStatusOfProcessedData"))
    if status and centre not in _STATUS_SAYS_NOTHING and (is_known or centre != NCEP):
        yield status
    background = handle.integer("backgroundProcess")
    usual = (None, 0, *MISSING_CODES, handle.integer("generatingProcessIdentifier"))
    if is_known and background not in usual:
        yield f"background{background}"
    control = handle.integer("typeOfEnsembleForecast")
    if model["dataset"] == "gefs" and control == _HIGH_RESOLUTION_CONTROL:
        yield "high-resolution"


def _of_product(handle: Handle) -> Iterator[str]:
    for keyword in _MARS_KEYWORDS if handle.has("mars.class") else ():
        if value := handle.word(f"mars.{keyword}"):
            yield f"{keyword}-{value}".lower()
    for name, word in _NUMBERED.items():
        if numbers := handle.integers(name):
            yield word + "-".join(map(str, numbers))
    for name, word in _SCALED.items():
        if (size := handle.scaled(name)) is not None:
            yield f"{word}{decimal_text(size)}"
