"""Unpacks a message into its subsets, with a call to ecCodes per element name, not per value."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from rainshed.decoders.bufr import limits, tables
from rainshed.decoders.bufr.handle import BufrHandle, Value
from rainshed.decoders.bufr.messages import BufrMessage
from rainshed.errors import BadInputError

_PERIOD_UNITS = {4021: "a", 4022: "mon", 4023: "d", 4024: "h", 4025: "min", 4026: "s"}
_PERIOD_UNITS |= {4073: "d", 4074: "h", 4075: "min", 4086: "s"}
_PRECIPITATION = 13011
# Wind in km/h or knots and dew point in Celsius, which ecCodes names as it does those in SI.
_NOT_SI = {11083, 11084, 11085, 11086, 12024}
_OF_SEVERAL_UNITS = {"timePeriod", "windSpeed", "maximumWindGustSpeed", "dewpointTemperature"}
# ecCodes gathers a name's values by recursion, a level for each.
_MAX_GATHERED = 20_000


@dataclass(frozen=True, slots=True)
class Subset:
    """The elements of one report in order, each followed by its attributes (`name->attribute`).

    `units` are by position, for names that do not imply them. A `timePeriod` that has none there
    is, if precipitation follows it, in `period_units`.
    """

    names: list[str]
    values: list[Value]
    units: dict[int, str]
    period_units: str | None

    def elements(self) -> dict[str, Any]:
        """Return the elements that have any value, by name: a scalar, or a list if repeated."""
        found: defaultdict[str, list[Value]] = defaultdict(list)
        for name, value in zip(self.names, self.values, strict=True):
            if "->" in name:
                # A bitmap may pass over some occurrences, and the two lists must stay in step.
                passed = len(found[name.partition("->")[0]]) - len(found[name]) - 1
                found[name] += [None] * passed
            found[name].append(value)
        for name in [name for name in found if "->" in name]:
            found[name] += [None] * (len(found[name.partition("->")[0]]) - len(found[name]))
        return {
            name: values if len(values) > 1 else values[0]
            for name, values in found.items()
            if values.count(None) < len(values)
        }


def read_subsets(message: BufrMessage, handle: BufrHandle) -> Iterator[Subset]:
    """Check a message against the limits, unpack it, and yield each subset."""
    limits.check_description(message)
    descriptors = tables.expand(message, handle)
    limits.check_values(message.subsets, len(descriptors))
    limits.check_replications(message, handle, descriptors)
    periods = _precipitation_period_units(descriptors)
    # Units make unpacking much slower, and the descriptors nearly always settle them.
    with_units = len(periods) > 1 or not _NOT_SI.isdisjoint(descriptors)
    handle.unpack(with_units)
    read = _compressed if message.is_compressed else _uncompressed
    for keys, names, values in read(handle, message.subsets):
        units = {
            index: handle.units(keys[index])
            for index, name in enumerate(names if with_units else ())
            if name in _OF_SEVERAL_UNITS
        }
        yield Subset(names, values, units, min(periods, default=None))


def _precipitation_period_units(descriptors: list[int]) -> set[str]:
    found, units = set(), None
    for descriptor in descriptors:
        units = _PERIOD_UNITS.get(descriptor, units)
        if descriptor == _PRECIPITATION and units:
            found.add(units)
    return found


_Row = tuple[list[str], list[str], list[Value]]


def _layouts(handle: BufrHandle) -> list[tuple[list[str], list[str]]]:
    """Return the keys and names of each subset. A compressed message has one layout for all."""
    layouts: list[tuple[list[str], list[str]]] = [([], [])]
    for key in handle.keys():  # noqa: SIM118
        if key == "subsetNumber":
            layouts.append(([], []))
        elif key[0] == "#" and (name := key[key.index("#", 1) + 1 :]) != "operator":
            layouts[-1][0].append(key)
            layouts[-1][1].append(name)
    return layouts[1:] or layouts


def _compressed(handle: BufrHandle, count: int) -> Iterator[_Row]:
    keys, names = _layouts(handle)[0]
    limits.check_values(count, len(keys))
    columns = [handle.values(key) for key in keys]
    if any(len(column) not in (1, count) for column in columns):
        raise BadInputError(
            "is corrupt: an element lacks some subsets", remedy="send the file again"
        )
    for row in range(count):
        yield keys, names, [column[row if len(column) > 1 else 0] for column in columns]


def _uncompressed(handle: BufrHandle, count: int) -> Iterator[_Row]:
    layouts = _layouts(handle)
    if len(layouts) != count:
        raise BadInputError(
            f"has {len(layouts):,} of its {count:,} subsets", remedy="send the file again"
        )
    keys_by_name = defaultdict(list)
    for keys, names in layouts:
        for key, name in zip(keys, names, strict=True):
            keys_by_name[name].append(key)
    queues = {name: iter(_gather(handle, name, keys)) for name, keys in keys_by_name.items()}
    for keys, names in layouts:
        yield keys, names, [next(queues[name]) for name in names]


def _gather(handle: BufrHandle, name: str, keys: list[str]) -> list[Value]:
    """Return the values of all these keys, which have this name."""
    if 1 < len(keys) <= _MAX_GATHERED and "->" not in name and not handle.is_text(keys[0]):
        values = handle.values(name)
        # There are more if the header has a key of the same name.
        if len(values) == len(keys):
            return values
    return [handle.values(key)[0] for key in keys]
