"""The substitutions of LDM and Sarracenia in paths and commands.

A template is parsed once, and text taken from a product is never parsed as a template. Each piece
of the result records whether it came from the product.
"""

import re
import socket
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from functools import cached_property
from typing import NamedTuple

from rainshed.errors import RuleError
from rainshed.headings import Heading, heading_in_identifier, resolve_day_time, time_in_name
from rainshed.product import Product
from rainshed.rules.routing.patterns import Pattern

_GROUP = r"\\(?P<digit>\d)|\\\((?P<number>\d{1,3})\)"
_OF_BOTH = (
    r"\((?P<day>(?:\\\d|\\\(\d{1,3}\)|%[a-z]|\d){1,2}):(?P<selector>[A-Za-z]*)\)"
    rf"|(?P<sequence>\(seq\))|{_GROUP}|\\(?P<escaped>[\\&])|(?P<clock>%[-_0^]?[EO]?[A-Za-z%])"
)
LDM = re.compile(rf"{_OF_BOTH}|(?P<whole>&)")
OURS = re.compile(rf"\$\{{(?P<variable>[^}}]*)\}}|{_OF_BOTH}")

_PLACEHOLDER = re.compile(r"\$\{\w+\}|\$[A-Z][A-Z0-9_]+|@[A-Z][A-Z0-9_]+@")
_SELECTORS = {"yyyy": "%Y", "yy": "%y", "mm": "%m", "mmm": "%b", "dd": "%d", "ddd": "%j"}
_SELECTORS |= {"hh": "%H"}
_CLOCKS = {"YYYYMMDD": "%Y%m%d", "YYYY": "%Y", "MM": "%m", "DD": "%d", "JJJ": "%j", "HH": "%H"}
_RECEPTION = {"RYYYY": "%Y", "RMM": "%m", "RDD": "%d", "RHH": "%H", "RMN": "%M", "RSS": "%S"}
_SHIFT = r"(?P<shift>[-+]\d{1,4}[smhdw])"
_SHIFTED_CLOCK = re.compile(rf"(?P<name>{'|'.join(_CLOCKS)}){_SHIFT}?")
_SHIFTED_FORMAT = re.compile(rf"(?:%o{_SHIFT})?(?P<format>%.*)")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
# Where each stands in `TTAAii CCCC YYGGgg BBB`.
_HEADING_FIELDS = {
    "T1": slice(0, 1),
    "T2": slice(1, 2),
    "A1": slice(2, 3),
    "A2": slice(3, 4),
    "ii": slice(4, 6),
    "CCCC": slice(7, 11),
    "YY": slice(12, 14),
    "GG": slice(14, 16),
    "Gg": slice(16, 18),
    "BBB": slice(19, 22),
}


class Match:
    """A product, when it was `received`, and the pattern that it matched in the text `subject`."""

    def __init__(
        self, product: Product, received: datetime, pattern: Pattern, subject: str
    ) -> None:
        self.product = product
        self.received = received
        self.pattern = pattern
        self._subject = subject

    def group(self, number: int) -> str:
        return self._groups[number] if number < len(self._groups) else ""

    @cached_property
    def heading(self) -> Heading | None:
        return heading_in_identifier(self.product.identifier)

    @cached_property
    def _groups(self) -> list[str]:
        return self.pattern.groups(self._subject) or []


class Piece(NamedTuple):
    """Part of an expanded template. It `is_outside` if its text came from the product."""

    text: str
    is_outside: bool = False


_Part = Piece | Callable[[Match], Piece]


class Template:
    """A path or an argument with substitutions. `highest_group` is the last group that it uses."""

    def __init__(self, text: str, syntax: re.Pattern[str] = OURS) -> None:
        self.text = text
        self.highest_group = 0
        self._parts: list[_Part] = []
        end = 0
        for token in syntax.finditer(text):
            self._parts += [Piece(text[end : token.start()]), self._part(token.groupdict())]
            end = token.end()
        self._parts = [part for part in (*self._parts, Piece(text[end:])) if part != Piece("")]

    @property
    def is_fixed_at_first(self) -> bool:
        """Whether the template starts with literal text."""
        return not self._parts or isinstance(self._parts[0], Piece)

    @property
    def fixed_text(self) -> str | None:
        """The result, if it is the same for every product."""
        pieces = [part for part in self._parts if isinstance(part, Piece)]
        return joined(pieces) if len(pieces) == len(self._parts) else None

    def pieces(self, match: Match) -> list[Piece]:
        return [part if isinstance(part, Piece) else part(match) for part in self._parts]

    def expand(self, match: Match) -> str:
        return joined(self.pieces(match))

    def _part(self, token: dict[str, str | None]) -> _Part:
        if (variable := token.get("variable")) is not None:
            return self._group(int(variable)) if variable.isdecimal() else _variable(variable)
        if token["day"]:
            day, selector = Template(token["day"], LDM), token["selector"] or ""
            self.highest_group = max(self.highest_group, day.highest_group)
            return lambda match: _dated(day.expand(match), selector, match.product.created)
        if token["sequence"]:
            return lambda match: Piece(str(match.product.sequence))
        if escaped := token["escaped"]:
            return Piece(escaped)
        if clock := token["clock"]:
            return lambda match: Piece(_formatted(match.product.created, clock))
        return self._group(int(token["digit"] or token["number"] or 0))

    def _group(self, number: int) -> _Part:
        self.highest_group = max(self.highest_group, number)
        return lambda match: Piece(match.group(number), True)


def placeholder_warnings(word: str) -> list[str]:
    """Warn of each variable in a word of LDM's, which an installer or a shell was to fill in."""
    return [
        f"{found} was never filled in. Write its value instead."
        for found in _PLACEHOLDER.findall(word)
    ]


def joined(pieces: Sequence[Piece]) -> str:
    return "".join([piece.text for piece in pieces])


def _formatted(time: datetime, format: str) -> str:
    # The C library would take the time for a local one.
    return str(int(time.timestamp())) if format == "%s" else time.strftime(format)


def _dated(day: str, selector: str, created: datetime) -> Piece:
    """Expand LDM's `(DD:sel)`: a part of the latest date with that day, up to tomorrow."""
    if not re.fullmatch("[0-9]{2}", day):
        return Piece(f"({day}:{selector})", True)
    if int(day) > 31:
        return Piece(selector)
    date = resolve_day_time(f"{day}{created:%H}", created) if int(day) else created
    return Piece(date.strftime(_SELECTORS.get(selector.lower(), "")).lower())


def _variable(name: str) -> _Part:
    if clock := _SHIFTED_CLOCK.fullmatch(name) or _SHIFTED_FORMAT.fullmatch(name):
        format = clock.groupdict().get("format") or _CLOCKS[clock["name"]]
        amount = clock["shift"] or "0s"
        shift = timedelta(seconds=int(amount[:-1]) * _SECONDS[amount[-1]])
        return lambda match: Piece(_formatted(match.received + shift, format))
    if name in _RECEPTION:
        return lambda match: Piece(
            (time_in_name(match.product.name) or match.received).strftime(_RECEPTION[name])
        )
    if name in _HEADING_FIELDS:
        return lambda match: Piece(
            _heading_text(match.heading)[_HEADING_FIELDS[name]].strip(), True
        )
    if name == "name":
        return lambda match: Piece(match.product.file_name, True)
    if name in ("identifier", "feed"):
        return lambda match: Piece(getattr(match.product, name), True)
    if name == "HOSTNAME":
        return Piece(socket.gethostname())
    known = ", ".join([*_CLOCKS, *_HEADING_FIELDS, *_RECEPTION, "HOSTNAME, name, identifier, feed"])
    raise RuleError(f"${{{name}}} is not a substitution. Use a group's number, or one of {known}.")


def _heading_text(heading: Heading | None) -> str:
    if not heading:
        return "XXXXXX XXXX XXXXXX"
    return f"{heading.designator:<6} {heading.centre} {heading.stamp} {heading.indicator or ''}"
