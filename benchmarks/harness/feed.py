"""Synthetic text bulletins of about 300 bytes, each unlike any other."""

import random
from collections.abc import Iterable
from datetime import datetime
from itertools import product
from string import ascii_uppercase
from typing import NamedTuple

STATIONS = ["K" + "".join(letters) for letters in product(ascii_uppercase, repeat=3)]
_WORDS = "rain wind front ridge trough fog snow tonight north south likely light heavy coast"


class Bulletin(NamedTuple):
    content: bytes
    observations: int = 0
    forecasts: int = 0
    warnings: int = 0


def mixed(number: int, time: datetime) -> Bulletin:
    """Of every 20: eight of METARs, three of SYNOPs, three of TAFs, a warning and five of prose."""
    dice, stamp, turn = random.Random(number), f"{time:%d%H%M}", number % 20
    stations = dice.sample(STATIONS, 4)
    if turn < 8:
        return metars(stations, time, dice)
    if turn < 11:
        reports = [_synop(dice) for _ in range(4)]
        return Bulletin(_framed(f"SMUS01 KWBC {stamp}", [f"AAXX {stamp[:4]}1", *reports]), 4)
    if turn < 14:
        reports = [_taf(station, time, dice) for station in stations[:2]]
        return Bulletin(_framed(f"FTUS80 KWBC {stamp}", ["TAF", *reports]), forecasts=2)
    prose = [" ".join(dice.choices(_WORDS.split(), k=11)) for _ in range(4)]
    if turn < 19:
        return Bulletin(_framed(f"FXUS63 {stations[0]} {stamp}", ["AFDXXX", *prose]))
    span = f"{time:%y%m%dT%H%M}Z-{time:%y%m%dT%H}59Z"
    lines = ["TORXXX", f"IAC127-{stamp}-", f"/O.NEW.{stations[0]}.TO.W.{number % 9999:04}.{span}/"]
    lines += [*prose[:2], "LAT...LON 4200 9300 4200 9250 4250 9250", "$$"]
    return Bulletin(_framed(f"WFUS53 {stations[0]} {stamp}", lines), warnings=1)


def metars(stations: Iterable[str], time: datetime, dice: random.Random) -> Bulletin:
    reports = [
        f"{station} {time:%d%H%M}Z {_wind(dice)} 10SM BKN0{dice.randint(10, 99)} "
        f"{dice.randint(15, 30)}/{dice.randint(0, 14):02} A{dice.randint(2950, 3050)} "
        f"RMK AO2 SLP{dice.randint(100, 299)}="
        for station in stations
    ]
    return Bulletin(_framed(f"SAUS70 KWBC {time:%d%H%M}", ["METAR", *reports]), len(reports))


def _synop(dice: random.Random) -> str:
    return (
        f"{dice.randint(70001, 74999)} 12970 5{dice.randint(1, 36):02}{dice.randint(1, 20):02} "
        f"10{dice.randint(150, 300)} 20{dice.randint(100, 149)} 39{dice.randint(800, 999)} "
        f"40{dice.randint(100, 299)} 52012 60001 85500="
    )


def _taf(station: str, time: datetime, dice: random.Random) -> str:
    hour, day = f"{time:%d%H}", f"{time:%d}"
    return (
        f"{station} {time:%d%H%M}Z {hour}/{day}24 {_wind(dice)} P6SM SCT040 "
        f"TEMPO {hour}/{day}24 3SM -RA BKN015 FM{day}2359 {_wind(dice)} P6SM OVC030="
    )


def _wind(dice: random.Random) -> str:
    return f"{dice.randint(1, 36):02}0{dice.randint(3, 25):02}KT"


def _framed(heading: str, lines: list[str]) -> bytes:
    return "\r\r\n".join(["\x01", "001 ", heading, *lines, "\x03"]).encode()
