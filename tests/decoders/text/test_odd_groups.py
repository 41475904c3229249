"""Damaging, inserting or moving one group of a report changes at most that group's values."""

import random
from datetime import UTC, datetime

import pytest

from rainshed.decoders.text import metar, taf
from rainshed.decoders.text.collective import Collective

CASES = 1800
CHARACTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/?-"
# For each element: the values that it gives, and groups that state it.
ELEMENTS = {
    "wind": (
        {"wind_from_direction", "wind_speed", "wind_speed_of_gust"},
        ["21008KT", "VRB02MPS", "00000KT", "30025G40KT", None],
    ),
    "visibility": ({"visibility_in_air"}, ["9999", "0800", "10SM", "1/2SM", "1 1/2SM", None]),
    "runway": (set(), ["R24/1200", "R06L/0550V0800FT", None]),
    "weather": ({"weather"}, ["-RA", "+TSRA", "BR", "VCSH", None]),
    "low cloud": ({"clouds", "ceiling", "cloud_area_fraction"}, ["FEW005", "BKN012CB", None]),
    "high cloud": ({"clouds", "ceiling", "cloud_area_fraction"}, ["SCT100", "OVC080"]),
    "temperature": ({"air_temperature", "dew_point_temperature"}, ["18/12", "M05/M07"]),
    "pressure": ({"altimeter_setting"}, ["Q1013", "Q1000", "A3004", None]),
}
OF_A_TAF = ("wind", "visibility", "weather", "low cloud", "high cloud")
ENDINGS = ["", "NOSIG", "TEMPO 27015KT 3000 SN OVC002", "RMK AO2 TS OHD SLP119 P0002"]
ODD_GROUPS = ["XXXXX", "1/0SM", "?", "12", "1/2", "2108KT", "SM", "Q", "BKN", "M", "//", "123/45"]


def chosen(dice, names):
    groups = [(dice.choice(ELEMENTS[name][1]), ELEMENTS[name][0]) for name in names]
    return [(group, owns) for group, owns in groups if group]


def damaged(dice, group):
    at = dice.randrange(len(group))
    character = dice.choice(CHARACTERS)
    return group[:at] + dice.choice(["", character, character + group[at]]) + group[at + 1 :]


def altered(dice, groups, how):
    """Give the groups with one fault, and the values that may change through it."""
    texts = [group for group, _ in groups]
    at = dice.randrange(len(groups))
    if how == "insert":
        texts.insert(dice.randrange(len(texts) + 1), dice.choice(ODD_GROUPS))
        return texts, set()
    if how == "damage":
        texts[at] = damaged(dice, texts[at])
    else:
        texts.insert(dice.randrange(len(texts)), texts.pop(at))
    return texts, groups[at][1]


def read(module, *words):
    collective = Collective(" ".join(words), None, datetime(2024, 3, 5, 12, tzinfo=UTC))
    (report,) = module.read(collective)
    return report, list(collective.findings())


def differences(one, other):
    names = {name for name in one.keys() | other.keys() if one.get(name) != other.get(name)}
    return names - {"raw", "unparsed"}


@pytest.mark.parametrize("how", ["damage", "insert", "move"])
def test_one_odd_group_of_a_metar_costs_only_itself(how):
    dice = random.Random(how)

    def stated(texts, ending):
        report, _ = read(metar, "KAAA 051155Z", *texts, ending)
        return report.values | report.elements | {"weather": report.weather}

    for _ in range(CASES):
        groups, ending = chosen(dice, ELEMENTS), dice.choice(ENDINGS)
        texts, owns = altered(dice, groups, how)
        changed = differences(stated([g for g, _ in groups], ending), stated(texts, ending))
        # A moved group is still read. Only the order of the cloud layers can differ.
        assert changed <= (owns & {"clouds"} if how == "move" else owns), texts


CHANGES = {
    "0512/0612": ["TEMPO 0513/0515", "FM051600", "PROB30 TEMPO 0518/0521", "BECMG 0602/0604"],
    "051212": ["TEMPO 1315", "FM1600", "PROB30 TEMPO 1821", "BECMG 0204"],
}


@pytest.mark.parametrize("validity", CHANGES)
@pytest.mark.parametrize("how", ["damage", "insert", "move"])
def test_one_odd_group_of_a_taf_costs_only_itself(how, validity):
    dice = random.Random(how)
    heads = [f"KAAA 051100Z {validity}", *CHANGES[validity]]

    def periods(bodies):
        return read(taf, *(" ".join([h, *b]) for h, b in zip(heads, bodies, strict=True)))[
            0
        ].periods

    for _ in range(CASES // 6):
        groups = [chosen(dice, OF_A_TAF) for _ in heads]
        bodies = [[group for group, _ in each] for each in groups]
        before, at = periods(bodies), dice.randrange(len(heads))
        bodies[at], owns = altered(dice, groups[at], how)
        for number, (one, other) in enumerate(zip(before, periods(bodies), strict=True)):
            assert differences(one, other) <= (owns if number == at else set()), bodies[at]


@pytest.mark.parametrize("validity", CHANGES)
def test_a_damaged_change_group_leaves_the_other_periods_conditions_alone(validity):
    dice = random.Random(validity)
    for _ in range(CASES // 3):
        heads = [f"KAAA 051100Z {validity}", *CHANGES[validity]]
        bodies = [" ".join(group for group, _ in chosen(dice, OF_A_TAF)) for _ in heads]
        before, _ = read(taf, *map("{} {}".format, heads, bodies))
        at = dice.randrange(1, len(heads))
        words = heads[at].split()
        word = dice.randrange(len(words))
        words[word] = damaged(dice, words[word])
        heads[at] = " ".join(words)
        after, findings = read(taf, *map("{} {}".format, heads, bodies))
        others = list(after.periods)
        if len(others) == len(heads):
            del others[at]
        else:
            assert findings, after.raw
        del before.periods[at]
        for one, other in zip(before.periods, others, strict=True):
            assert differences(one, other) <= {"end"}, after.raw
