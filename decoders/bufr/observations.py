"""Turns one message into an observation for each subset."""

from datetime import datetime

from rainshed.decoders.bufr import identity
from rainshed.decoders.bufr.handle import BufrHandle, EccodesError
from rainshed.decoders.bufr.messages import BufrMessage
from rainshed.decoders.bufr.profiles import read_profile
from rainshed.decoders.bufr.quantities import observed_values
from rainshed.decoders.bufr.subsets import Subset, read_subsets
from rainshed.decoders.bufr.tables import MissingTableError
from rainshed.decoders.contract import KEPT, Source
from rainshed.errors import BadInputError
from rainshed.findings import Finding
from rainshed.reports import Observation

_MADE_FROM_THE_SURFACE = (identity.LAND, identity.SEA, identity.SOUNDING, identity.OCEAN)
_TABLES = 11
_UNSTATED = 255


def read_observations(message: BufrMessage, source: Source) -> list[Observation | Finding]:
    """Return an observation for each subset of a message, and any findings.

    The text of a BadInputError continues a sentence that starts with the message's label.
    """
    if not message.subsets:
        return [Finding("warn", "empty", f"{message.label} has no subsets")]
    # NOAAPort's MOS and soundings use NOAA's own tables, or carry them. Its profilers use old ones.
    is_from_noaa = bool(source.heading and source.heading.centre.startswith("K"))
    try:
        with BufrHandle(message.data) as handle:
            # Tables that are newer than ecCodes are no quirk of NOAA's: an upgrade reads the data.
            latest = handle.integer("masterTablesVersionNumberLatest")
            is_from_noaa &= not latest < handle.integer("masterTablesVersionNumber") < _UNSTATED
            if is_from_noaa and handle.integer("dataCategory") == _TABLES:
                return [Finding("warn", KEPT, f"{message.label} holds BUFR tables, and no data")]
            return _read(message, handle, source)
    except MissingTableError as error:
        if not is_from_noaa:
            raise
        return [Finding("warn", KEPT, f"{message.label} {error.problem}")]
    except EccodesError as error:
        raise BadInputError(
            f"is corrupt: its data do not fit its descriptors ({error})",
            remedy="send the file again",
        ) from error


def _read(message: BufrMessage, handle: BufrHandle, source: Source) -> list[Observation | Finding]:
    category = handle.integer("dataCategory")
    typical = identity.typical_time(handle, source.received)
    correction = max(
        source.heading.correction if source.heading else 0, handle.integer("updateSequenceNumber")
    )
    items: list[Observation | Finding] = [
        _observation(subset, category, time, correction)
        for subset in read_subsets(message, handle)
        if (time := identity.own_time(subset) or typical)
    ]
    if timeless := message.subsets - len(items):
        cause = f"has no possible time in section 1, nor in {timeless:,} of its subsets"
        remedy = "ask its sender to correct it"
        items.append(Finding("quarantine", "message", f"{message.label} {cause}", remedy=remedy))
    return items


def _observation(subset: Subset, category: int, time: datetime, correction: int) -> Observation:
    elements = subset.elements()
    kind = identity.kind_of(category, elements)
    station = identity.station_of(elements)
    latitude, longitude = identity.position_of(elements)
    is_surface = category in _MADE_FROM_THE_SURFACE
    values = observed_values(subset, is_surface)
    profile = read_profile(subset, values.get("altitude")) if kind == "sounding" else None
    if profile:
        values = observed_values(subset, is_surface, leaving=profile.positions) | profile.surface
        elements = {name: value for name, value in elements.items() if name not in profile.held}
    return Observation(
        dataset=f"bufr-{kind}",
        station=station,
        time=time,
        kind=kind,
        format="bufr",
        values=values,
        latitude=latitude,
        longitude=longitude,
        station_name=identity.name_of(elements),
        correction=correction,
        elements=elements,
        profile=profile.columns if profile else None,
    )
