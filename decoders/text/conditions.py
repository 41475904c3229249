"""The conditions that a METAR or a period of a TAF states, gathered from its groups."""

from collections.abc import Sequence
from math import isclose
from typing import Any, NamedTuple

from rainshed.decoders.text.groups import GROUP_ORDER, CodeGroup, GroupKind

# The most of the sky that each word allows.
_OKTAS = {"CLR": 0, "NCD": 0, "FEW": 2, "SCT": 4, "BKN": 7, "OVC": 8, "VV": 8}
_STATED_ONCE = (GroupKind.WIND, GroupKind.VISIBILITY, GroupKind.TEMPERATURE, GroupKind.PRESSURE)
# One pressure in hectopascals and in inches differs by less than this, through rounding.
_ROUNDING = 0.002


class Weather(NamedTuple):
    """The weather that a set of groups states.

    `unread` has the groups that are unreadable, or that contradict one in its proper place.
    """

    values: dict[str, float]
    weather: str | None
    elements: dict[str, Any]
    unread: list[str]


def combine_groups(groups: Sequence[CodeGroup]) -> Weather:
    """Combine groups, which may be in any order, into the conditions that they state."""
    by_kind: dict[GroupKind, list[CodeGroup]] = {}
    for group in groups:
        by_kind.setdefault(group.kind, []).append(group)
    unread = [group.text for group in by_kind.get(GroupKind.UNREADABLE, ())]
    values: dict[str, float] = {}
    # Before 2004, a lowest visibility with its direction stood in place of the prevailing one.
    if directional := by_kind.get(GroupKind.DIRECTIONAL_VISIBILITY):
        values |= directional[0].values
    for kind in _STATED_ONCE:
        if rivals := by_kind.get(kind):
            chosen = rivals[0]
            if len(rivals) > 1:
                chosen = _best_placed(rivals, groups)
                unread += (each.text for each in rivals if _contradicts(each, chosen, groups))
            values |= chosen.values

    elements: dict[str, Any] = {}
    if layers := [dict(group.values) for group in by_kind.get(GroupKind.CLOUD, ())]:
        elements["clouds"] = layers
        known = (layer for layer in layers if layer["cover"] in _OKTAS)
        if oktas := [layer.get("oktas", _OKTAS[layer["cover"]]) for layer in known]:
            values["cloud_area_fraction"] = max(oktas) / 8
        bases = [layer["base"] for layer in layers if _OKTAS.get(layer["cover"], 0) > 4]
        if ceilings := [base for base in bases if base is not None]:
            elements["ceiling"] = min(ceilings)
    weather = " ".join(group.values["weather"] for group in by_kind.get(GroupKind.WEATHER, ()))
    return Weather(values, weather or None, elements, unread)


def _best_placed(rivals: Sequence[CodeGroup], groups: Sequence[CodeGroup]) -> CodeGroup:
    """Choose among groups of one kind. A damaged group may have taken the form of another."""
    rank = GROUP_ORDER[rivals[0].kind]
    ranks = [GROUP_ORDER.get(group.kind, rank) for group in groups]
    candidates = [each for each in rivals if not _is_lowest_visibility(each, rivals[0])]
    if rivals[0].kind is GroupKind.VISIBILITY and GROUP_ORDER[GroupKind.WIND] not in ranks:
        candidates.reverse()  # The first may be what is left of the wind.

    def misplacement(group: CodeGroup) -> tuple[bool, int, int]:
        at = groups.index(group)
        crossed = sum(r > rank for r in ranks[:at]) + sum(r < rank for r in ranks[at:])
        return not group.values, crossed, -len(group.values)

    return min(candidates, key=misplacement)


def _is_lowest_visibility(group: CodeGroup, prevailing: CodeGroup) -> bool:
    """Tell whether a group is an automatic station's lowest visibility, as in `9999 4000`."""
    return (
        group.kind is GroupKind.VISIBILITY
        and group.text.isdigit()
        and prevailing.text[:4].isdigit()
        and group.values["visibility_in_air"] < prevailing.values["visibility_in_air"]
    )


def _contradicts(group: CodeGroup, chosen: CodeGroup, groups: Sequence[CodeGroup]) -> bool:
    if _is_lowest_visibility(group, chosen):
        return groups.index(group) != groups.index(chosen) + 1
    return not all(
        name in chosen.values and isclose(value, chosen.values[name], rel_tol=_ROUNDING)
        for name, value in group.values.items()
    )
