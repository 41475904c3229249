"""Parsing LDM's ldmd.conf: REQUEST, ALLOW, ACCEPT, EXEC and INCLUDE."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

from rainshed.config.ldm import LDM_PORT
from rainshed.config.settings import Settings
from rainshed.errors import RuleError
from rainshed.feed_types import checked_feed, feed_mask
from rainshed.findings import Finding, SourceLocation
from rainshed.rules.files import collecting_faults, read_rule_file
from rainshed.rules.ldm.exec_entries import PqactRun, pqact_run
from rainshed.rules.routing.patterns import Pattern, posix, without_leading_wildcards

LDMD_CONF = "ldmd.conf"

_LONGEST_PATTERN = 255
_DEEPEST_INCLUDE = 20
_TOKEN = re.compile(r'(?P<comment>#.*)|"(?P<quoted>(?:[^"\\\n]|\\.)*)"|(?:\\"|[^"\s])+|(?P<open>")')
# Only a command may run over several lines, so that any other open quotation is found on its own.
_QUOTED_COMMAND = re.compile(r'^EXEC[ \t]+"(?:[^"\\]|\\.)*+"', re.I | re.M | re.S)
_ADDRESS = re.compile(r"(?P<host>[A-Za-z0-9][\w.-]{0,118})(?::(?P<port>\d{1,5}))?", re.ASCII)
# The words that follow each keyword. Those in brackets are optional.
_FORMS = {
    "REQUEST": "feedtype pattern host [ignored]",
    "POLL": "feedtype pattern host [ignored]",
    "ALLOW": "feedtype hostPattern [okPattern] [notPattern]",
    "ACCEPT": "feedtype pattern hostPattern",
    "EXEC": '"command"',
    "INCLUDE": "path",
}
_OF_LDM7 = ("RECEIVE", "MULTICAST")


class RequestEntry(NamedTuple):
    feed: int
    pattern: str
    host: str
    port: int

    @property
    def address(self) -> str:
        return self.host if self.port == LDM_PORT else f"{self.host}:{self.port}"


class Permit(NamedTuple):
    """An ALLOW or an ACCEPT."""

    feed: int
    hosts: Pattern
    pattern: str = ""
    unless: str | None = None


@dataclass
class LdmConfig:
    """The entries of an ldmd.conf and of the `files` that it includes, in order."""

    requests: list[RequestEntry] = field(default_factory=list)
    allows: list[Permit] = field(default_factory=list)
    accepts: list[Permit] = field(default_factory=list)
    pqacts: list[PqactRun] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)

    @property
    def listens(self) -> bool:
        return bool(self.allows or self.accepts)

    def like(self, request: RequestEntry) -> list[RequestEntry]:
        """Return the REQUESTs for the same products, to any upstream."""
        wanted = request.feed, request.pattern
        return [each for each in self.requests if (each.feed, each.pattern) == wanted]

    def checked(self) -> Self:
        """Return this, or raise RuleError if it has errors."""
        if errors := [each for each in self.findings if each.severity == "error"]:
            raise RuleError("\n".join(map(str, errors)))
        return self


def load_ldm_config(settings: Settings) -> LdmConfig:
    """Read the site's ldmd.conf, which may be a link. Without one, there are no entries."""
    file = settings.rules / LDMD_CONF
    return read_ldm_config(file) if os.path.lexists(file) else LdmConfig()


def read_ldm_config(file: Path) -> LdmConfig:
    """Read a file and those that it includes. Errors are put in `findings`, and not raised."""
    config = LdmConfig()
    with collecting_faults(SourceLocation(file), config.findings):
        _include(config, file, 0)
    return config


def parse_address(address: str) -> tuple[str, int]:
    """Split `host[:port]`."""
    found = _ADDRESS.fullmatch(address)
    if not found or not 0 < (port := int(found["port"] or LDM_PORT)) < 2**16:
        raise RuleError(f"{address} is not a host. Write its name or address, and then any :port.")
    return found["host"].lower(), port


def _include(config: LdmConfig, file: Path, depth: int) -> None:
    if depth > _DEEPEST_INCLUDE:
        raise RuleError(f"INCLUDE is nested over {_DEEPEST_INCLUDE} deep. Include fewer files.")
    if file.resolve() in map(Path.resolve, config.files):
        raise RuleError(f"{file} is included twice. Remove one INCLUDE.")
    config.files.append(file)
    if (text := read_rule_file(file)) is None:
        raise RuleError(f"There is no file {file}. Check the path.")
    for place, (keyword, *words) in _entries(text, file, config.findings):
        with collecting_faults(place, config.findings):
            if keyword in _OF_LDM7:
                config.findings.append(place.note(f"{keyword} is for LDM-7, and is not used."))
            elif keyword == "INCLUDE":
                (path,) = _checked(keyword, words)
                _include(config, file.resolve().parent / Path(path).expanduser(), depth + 1)
            else:
                _add(config, place, keyword, _checked(keyword, words))


def _entries(
    text: str, file: Path, findings: list[Finding]
) -> Iterator[tuple[SourceLocation, list[str]]]:
    """Yield the words of each entry, which runs on until a line starts with a keyword."""
    start, words = SourceLocation(file), list[str]()
    text = _QUOTED_COMMAND.sub(lambda found: _on_one_line(found[0]), text)
    for number, line in enumerate(text.split("\n"), 1):
        for index, token in enumerate(_TOKEN.finditer(line)):
            if token["comment"]:
                break
            if token["open"] or "\N{LEFT DOUBLE QUOTATION MARK}" in token[0]:
                message = 'A quotation is not closed, or has curly marks. Put it between two ".'
                findings.append(SourceLocation(file, number).error(message))
                break
            if (not index and token[0].upper() in (*_FORMS, *_OF_LDM7)) or not words:
                if words:
                    yield start, words
                start, words = SourceLocation(file, number), [token[0].upper()]
            else:
                quoted = token["quoted"]
                words.append(token[0] if quoted is None else re.sub(r"\\(.)", r"\1", quoted))
    if words:
        yield start, words


def _on_one_line(entry: str) -> str:
    """Join the lines of an entry, and keep the numbers of those that follow."""
    return re.sub(r"\\?\n", " ", entry) + "\n" * entry.count("\n")


def _checked(keyword: str, words: list[str]) -> list[str]:
    if keyword not in _FORMS:
        raise RuleError(f"{keyword} does not start an entry. Use {', '.join(_FORMS)}, or #.")
    form = _FORMS[keyword].split()
    if not sum("[" not in word for word in form) <= len(words) <= len(form):
        raise RuleError(
            f"{keyword} is followed by {' '.join(words[:8]) or 'nothing'}. Write `{keyword} "
            f"{_FORMS[keyword]}`, with quotes around a word that has spaces, and check the "
            "spelling of the next keyword."
        )
    return words


def _add(config: LdmConfig, place: SourceLocation, keyword: str, words: list[str]) -> None:
    if keyword == "EXEC":
        if run := pqact_run(words[0], config.files[0], place, config.findings):
            config.pqacts.append(run)
        return
    feed = feed_mask(checked_feed(words[0]))
    if keyword == "ALLOW":
        config.allows.append(Permit(feed, _hosts(words[1]), *map(_pattern, words[2:])))
    elif keyword == "ACCEPT":
        config.accepts.append(Permit(feed, _hosts(words[2]), _pattern(words[1])))
    else:
        request = RequestEntry(feed, _pattern(words[1]), *parse_address(words[2]))
        for earlier in config.requests:
            if earlier._replace(feed=feed) == request:
                request = request._replace(feed=(feed := feed & ~earlier.feed))
        config.requests += [request] if feed else []


def _pattern(text: str) -> str:
    if len(text.encode()) > _LONGEST_PATTERN:
        raise RuleError(f"A pattern is over {_LONGEST_PATTERN} bytes long. Split the entry.")
    posix(text)
    return without_leading_wildcards(text)


def _hosts(text: str) -> Pattern:
    return Pattern(text, f"(?i){posix(text).source.decode()}")
