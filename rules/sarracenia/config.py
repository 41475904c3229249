"""Reading one of sr3's `subscribe/*.conf`, as far as it bears on what is taken."""

import os
import re
import socket
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from rainshed.config.brokers import BrokerSettings
from rainshed.errors import RuleError
from rainshed.findings import Finding, SourceLocation
from rainshed.rules.files import collecting_faults
from rainshed.rules.routing.patterns import Pattern
from rainshed.rules.sarracenia.credentials import Credentials
from rainshed.rules.sarracenia.files import DEFAULTS, SUBSCRIBE, lines_of, sr3_folder_of

ANONYMOUS = "anonymous"

_MOST_INCLUDES = 100
_MOST_EXPANDED = 10_000
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_TRUTHS = dict.fromkeys(("true", "yes", "on", "1", ""), True)
_TRUTHS |= dict.fromkeys(("false", "no", "off", "0", "none"), False)
# Options go by their names in lower case, less `_` and `-`.
_SYNONYMS = {"b": "broker", "ex": "exchange", "expiry": "expire", "get": "accept"}
_SYNONYMS |= {"c": "include", "config": "include", "qn": "queuename", "queue": "queuename"}
_SYNONYMS |= {"acceptunmatch": "acceptunmatched"}
_SYNONYMS |= dict.fromkeys(("cachebasis", "sdb", "suppressduplicatesbasis"), "nodupebasis")
_TEXTS = ("exchange", "exchangesuffix", "topicprefix", "queuename", "queueshare")
_VALUED = (
    *("broker", "subtopic", "topic", "accept", "reject", "expire", "include"),
    *("retryttl", "nodupebasis", "exchangesplit", *_TEXTS),
)
_MOST_EXCHANGES = 100
_PLACING = ("directory", "mirror", "strip", "flatten", "filename", "inflight", "rename")
_TUNING = (
    *("instance", "batch", "prefetch", "sleep", "debug", "timeout", "attempts", "durable", "log"),
    *("nodupe", "housekeeping", "perm", "chmod", "timecopy", "accel", "bufsize", "retry"),
    *("declare", "admin", "feeder", "statehost", "report"),
)


class Mask(NamedTuple):
    """An `accept` or `reject` line."""

    matches: Callable[[str], object]
    accepts: bool


class Binding(NamedTuple):
    """A subtopic, with the options set above it in the file. None stands for the default."""

    subtopic: str
    broker: BrokerSettings | None = None
    exchange: str | None = None
    suffix: str | None = None
    prefix: str | None = None
    queue: str | None = None


def mask(pattern: str, *, accepts: bool) -> Mask:
    """Compile a mask. As in sr3, the pattern is in Python's dialect and matches from the start."""
    try:
        compiled = re.compile(pattern)
    except (re.error, ValueError, OverflowError, RecursionError) as error:
        raise RuleError(f"The pattern {pattern} cannot be used: {error}. Rewrite it.") from None
    # No URL can make RE2 slow, but it lacks look-arounds, and reads these two in another way.
    if "{," not in pattern and "[:" not in pattern:
        with suppress(RuleError):
            return Mask(Pattern(pattern, f"^(?:{pattern})").groups, accepts)
    return Mask(compiled.match, accepts)


@dataclass
class Sr3Config:
    """The contents of one of sr3's files. `texts` has the last value of each plain option."""

    file: Path
    broker: BrokerSettings | None = None
    texts: dict[str, str] = field(default_factory=dict)
    bindings: list[Binding] = field(default_factory=list)
    masks: list[Mask] = field(default_factory=list)
    accepts_unmatched: bool = True
    accepts_wrong_size: bool = False
    expire_seconds: float | None = None
    retry_seconds: float | None = None
    split_exchanges: int = 0
    remarks: list[Finding] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    includes: int = 0

    def binding(self, subtopic: str) -> Binding:
        exchange, suffix, prefix, queue, _ = map(self.texts.get, _TEXTS)
        if prefix is not None:
            prefix = prefix.replace("/", ".") if _TRUTHS.get(prefix.lower(), True) else ""
        queue = queue and self.expanded(queue)
        return Binding(subtopic, self.broker, exchange, suffix, prefix, queue)

    def expanded(self, text: str) -> str:
        """Replace each `${NAME}` in the text with its value."""
        added = 0

        def value(found: re.Match[str]) -> str:
            nonlocal added
            added += len(piece := self._value_of(found[1]))
            if added > _MOST_EXPANDED:
                raise RuleError(
                    f"Its variables give over {_MOST_EXPANDED:,} characters. Use fewer."
                )
            return piece

        return re.sub(r"\$\{(\w+)\}", value, text)

    def _value_of(self, name: str) -> str:
        if name == "QUEUESHARE":
            share = self.texts.get("queueshare", "rainshed_${HOSTNAME}_${RAND8}")
            if "${QUEUESHARE}" in (share := share.replace("${QUEUESHARE}", "")):
                raise RuleError("queueShare is made of itself. Write it out.")
            return self.expanded(share)
        if name == "HOSTNAME":
            return socket.getfqdn()
        own = {
            "BROKER_USER": (self.broker and self.broker.user) or ANONYMOUS,
            "CONFIG": self.file.stem,
            "COMPONENT": SUBSCRIBE,
            "PROGRAM": SUBSCRIBE,
            "INSTANCE": "00",
            # It names a queue, which must be found again.
            "RAND8": f"{zlib.crc32(os.fsencode(socket.gethostname() + str(self.file))):08}"[-8:],
        }
        if (value := {**os.environ, **self.variables, **own}.get(name)) is None:
            raise RuleError(f"${{{name}}} has no value. Set that variable, or write it out.")
        return value


def read_config(file: Path) -> Sr3Config:
    """Read a file, and put its errors in the remarks. With no subtopic it takes all, as in sr3."""
    config, defaults = Sr3Config(file), sr3_folder_of(file) / DEFAULTS
    for each in (defaults, file) if defaults.exists() else (file,):
        with collecting_faults(SourceLocation(each), config.remarks):
            _read(config, each)
    with collecting_faults(SourceLocation(file), config.remarks):
        config.bindings = config.bindings or [config.binding("#")]
    return config


def _broker_at(url: str) -> BrokerSettings | None:
    with suppress(ValidationError):
        if (broker := BrokerSettings(url=url)).protocol == "amqp":
            return broker
    return None


def _read(config: Sr3Config, file: Path) -> None:
    named: set[str] = set()
    for place, (word, *values) in lines_of(file):
        option = word.lower().replace("_", "").replace("-", "")
        option = _SYNONYMS.get(option, option)
        with collecting_faults(place, config.remarks):
            if not _apply(config, option, values, file) and option not in named:
                named.add(option)
                config.remarks.append(_ignored(place, word, option))


def _apply(config: Sr3Config, option: str, values: list[str], file: Path) -> bool:
    """Apply one option to the config. Return False if the option is not supported."""
    value = values[0] if values else ""
    if option == "acceptunmatched":
        config.accepts_unmatched = _truth("acceptUnmatched", value)
    elif option == "acceptsizewrong":
        config.accepts_wrong_size = _truth("acceptSizeWrong", value)
    elif option == "declare" and value in ("env", "envvar", "var", "value") and values[1:]:
        name, _, text = values[1].partition("=")
        config.variables[name] = config.expanded(text)
    elif option not in _VALUED:
        return False
    elif not value:
        raise RuleError(f"{option} has no value. Give it one, or remove the line.")
    elif option == "include":
        _include(config, config.expanded(value), file)
    elif option == "broker":
        if not (broker := _broker_at(config.expanded(value))):
            raise RuleError("Sarracenia is read over AMQP only. Write `broker amqps://user@host/`.")
        config.broker = Credentials(config.file).completing(broker)
    elif option in ("subtopic", "topic"):
        binding = config.binding(config.expanded(value))
        config.bindings.append(binding._replace(prefix="") if option == "topic" else binding)
    elif option in ("accept", "reject"):
        config.masks.append(mask(config.expanded(value), accepts=option == "accept"))
    elif option == "expire":
        config.expire_seconds = _seconds(value)
    elif option == "retryttl":
        config.retry_seconds = _seconds(value)
    elif option == "exchangesplit":
        config.split_exchanges = _exchange_count(value)
    else:  # A queue's name is expanded last, since it holds the broker's user.
        config.texts[option] = value if option.startswith("queue") else config.expanded(value)
    return True


def _include(config: Sr3Config, name: str, into: Path) -> None:
    config.includes += 1
    if config.includes > _MOST_INCLUDES:
        raise RuleError("Files include one another without end. Remove this line.")
    path = os.path.expanduser(name)  # noqa: PTH111 (Path's fails on a user who is unknown.)
    folders = (config.file.parent, sr3_folder_of(config.file), into.parent)
    found = [folder / path for folder in folders if os.path.lexists(folder / path)]
    _read(config, found[0] if found else config.file.parent / path)


def _truth(option: str, text: str) -> bool:
    if text.lower() not in _TRUTHS:
        raise RuleError(f"{option} is neither true nor false. Write True or False.")
    return _TRUTHS[text.lower()]


def _exchange_count(text: str) -> int:
    if _TRUTHS.get(text.lower()) is False:
        return 0
    if not re.fullmatch(r"[0-9]{1,3}", text) or int(text) > _MOST_EXCHANGES:
        raise RuleError(f"Give exchangeSplit the number of exchanges, at most {_MOST_EXCHANGES}.")
    return int(text)


def _seconds(text: str) -> float:
    if _TRUTHS.get(text.lower()) is False:
        return 0
    if not (found := re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]*)?)([smhdw]?)", text.lower())):
        raise RuleError(f"{text} is not a length of time. Write it as 10m, 12h or 2d.")
    return float(found[1]) * _SECONDS[found[2]]


def _ignored(place: SourceLocation, word: str, option: str) -> Finding:
    # What is no option's name may be a URL with a password.
    said = f"{word if re.fullmatch(r'[A-Za-z0-9_-]+', word) else 'This line'} is ignored"
    if option in _PLACING:
        return place.note(f'{said} here. A route with action = "place" files products.')
    if option.startswith(_TUNING):
        return place.note(f"{said}, and does not bear on what is taken.")
    if option.startswith("post"):
        return place.warning(f"{said}. To announce products, add a [[publish]].")
    return place.warning(f"{said}, so sr3 may take other files than Rainshed does.")
