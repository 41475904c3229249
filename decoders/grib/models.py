"""Which model made a field: the dataset's name, and the keywords that keep runs apart."""

from rainshed.decoders.grib.handle import Handle
from rainshed.fields import Key

# By centre: each model's generating processes. The first stands for them all in the key, so
# that a run whose analysis has a process of its own stays one run.
_PROCESSES: dict[int, dict[str, tuple[int, ...]]] = {
    # NCEP Office Note 388, table A.
    7: {
        "gfs": (96, 81),
        "gdas": (82,),
        "hrrr": (83,),
        "nam": (84,),
        "rtofs": (85,),
        "cfs": (98,),
        "nbm": (104,),
        "rap": (105,),
        "gefs": (107,),
        "lamp": (108,),
        "rtma": (109,),
        "sref": (113,),
        "naefs": (114,),
        "urma": (118,),
        "href": (132,),
        "rrfs": (134,),
        "hafs": (135,),
        "narr": (140,),
        "ccpa": (184,),
        "cfsr": (199,),
        "aqm": (211,),
    },
    8: {"ndfd": (0,)},
    54: {"rdps": (36,), "gdps": (47,)},
    78: {"icon": (1,), "icon-eu": (2,), "icon-d2": (11,)},
    255: {"synthetic-forecast": (254,)},
}
_MODELS = {
    (centre, process): (name, processes[0])
    for centre, models in _PROCESSES.items()
    for name, processes in models.items()
    for process in processes
}

# By MARS class. ECMWF's process changes with each model cycle, and even within one run.
_CLASSES = {
    "od": "ifs",
    "ai": "aifs",
    "ea": "era5",
    "ei": "era-interim",
    "e4": "era40",
    "mc": "cams",
    "c3": "c3s-seasonal",
    "s2": "s2s",
    "ti": "tigge",
}
MODEL_NAMES = frozenset({name for name, _ in _MODELS.values()} | {*_CLASSES.values(), "mrms"})
_MARS_KEYWORDS = ("class", "stream", "expver", "domain", "origin", "system", "method", "model")

NCEP, ECMWF = 7, 98
_MRMS_CENTRE, _MRMS_DISCIPLINE = 161, 209
MISSING_CODES = (255, 65535)


def model_key(handle: Handle) -> Key:
    """Return `dataset`, and the keywords that tell models apart even if that is renamed."""
    code = handle.code("centre")
    centre = str(code) if code in MISSING_CODES else (handle.word("centre") or str(code)).lower()
    mars = {
        keyword: value
        for keyword in (*_MARS_KEYWORDS, "type")
        if (value := handle.word(f"mars.{keyword}"))
    }
    if mars_class := mars.get("class"):
        name = _CLASSES.get(mars_class)
        # Other centres label their own operations "od" too.
        if name is None or (mars_class == "od" and code != ECMWF):
            name = f"{centre}-{mars_class}".lower()
        return {"dataset": name, "centre": centre} | mars
    if code == _MRMS_CENTRE and handle.integer("discipline") == _MRMS_DISCIPLINE:
        return {"dataset": "mrms", "centre": centre}

    process = handle.integer("generatingProcessIdentifier")
    process = 255 if process is None else process
    if (code, process) in _MODELS:
        name, process = _MODELS[code, process]
        return {"dataset": name, "centre": centre, "process": str(process)}
    key = {"dataset": f"{centre}-{process}", "centre": centre, "process": str(process)}
    if (subcentre := handle.integer("subCentre")) and subcentre not in MISSING_CODES:
        key["subcentre"] = str(subcentre)
    return key


def is_known_model(handle: Handle) -> bool:
    """Tell whether the centre and the generating process are those of a model that has a name."""
    return (handle.code("centre"), handle.integer("generatingProcessIdentifier")) in _MODELS
