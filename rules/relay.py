"""Which products a link asks for, and which a token may take or push."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from rainshed.config.relay import PermitSettings
from rainshed.config.settings import SETTINGS_FILE, Settings
from rainshed.errors import AccessError, RuleError
from rainshed.feed_types import feed_mask
from rainshed.findings import SourceLocation
from rainshed.names import matches_glob
from rainshed.rules.files import errors_at
from rainshed.rules.routing.patterns import posix
from rainshed.rules.typos import resembles

_SECRET = re.compile(r"rs_[\w-]{43}")


class FeedSelection:
    """A choice of products by feed type and by a regex on the identifier, as in LDM."""

    def __init__(self, feed: str, pattern: str, unless: str | None = None) -> None:
        self._mask = feed_mask(feed)
        self._pattern = posix(pattern) if pattern else None
        self._unless = posix(unless) if unless else None

    def covers(self, feed: str) -> bool:
        return bool(self._mask & feed_mask(feed))

    def has(self, feed: str, identifier: str) -> bool:
        return (
            self.covers(feed)
            and (not self._pattern or bool(self._pattern.groups(identifier)))
            and not (self._unless and self._unless.groups(identifier))
        )


@dataclass(frozen=True)
class Permission:
    """What a token may take or push. The first entry that covers the feed type decides."""

    entries: Sequence[FeedSelection]

    def has(self, feed: str, identifier: str) -> bool:
        deciding = next((entry for entry in self.entries if entry.covers(feed)), None)
        return bool(deciding and deciding.has(feed, identifier))


def permission_to_take(settings: Settings, token: str, tokens: Collection[str]) -> Permission:
    """Return what one of the relay `tokens` may take.

    Raises AccessError if an entry that matches none of them may have been meant to limit it.
    """
    for number, entry in _unmatched(settings, tokens):
        if _may_be_meant_for(token, entry, settings.allow[: number - 1], settings.allow[number:]):
            raise AccessError(
                f"The entry allow.{number} of this site matches no token and may be meant for "
                f"{token}, which takes nothing until that is corrected. Ask the operator."
            )
    return Permission(_entries_of(settings.allow, token) or [FeedSelection("ANY", "")])


def permission_to_push(settings: Settings, token: str) -> Permission:
    """Return what a relay token may push. With no `[[accept]]` entry, that is nothing."""
    return Permission(_entries_of(settings.accept, token))


def check_relay(settings: Settings) -> None:
    """Raise RuleError for the first fault in the relay sections of rainshed.toml."""
    place = SourceLocation(settings.home / SETTINGS_FILE)
    for other in (*settings.request, *settings.send, *settings.report):
        if not other.secret():
            cause = f"{other.url} has no token. Ask its operator for a relay token."
            raise RuleError(cause, location=place)
    for section in ("request", "send", "allow", "accept"):
        links = set()
        for number, entry in enumerate(getattr(settings, section), 1):
            with errors_at(place, f"{section}.{number}"):
                FeedSelection(entry.feed, entry.pattern, getattr(entry, "unless", None))
                if isinstance(entry, PermitSettings):
                    if _SECRET.search(entry.token):
                        raise RuleError(
                            "token is a secret. Give the token's name, as `rainshed token list` "
                            "shows it."
                        )
                elif (link := (entry.url, entry.feed, entry.pattern)) in links:
                    raise RuleError(
                        f"two [[{section}]] have the url {entry.url} and the same feed and "
                        "pattern, so only one would run. Remove one."
                    )
                else:
                    links.add(link)


def unmatched_entries(settings: Settings, tokens: Collection[str]) -> list[str]:
    """Describe each [[allow]] that matches none of the relay `tokens`."""
    return [
        f"allow.{number} in {SETTINGS_FILE} "
        + ("matches no relay token" if "*" in entry.token else "limits nobody")
        + ", so the tokens that it may be meant for take nothing. Give it a name from "
        "`rainshed token list`, create its token, or remove it"
        for number, entry in _unmatched(settings, tokens)
    ]


def _unmatched(settings: Settings, tokens: Collection[str]) -> list[tuple[int, PermitSettings]]:
    return [
        (number, entry)
        for number, entry in enumerate(settings.allow, 1)
        if entry.token.strip() != "*"
        and not any(matches_glob(each, entry.token) for each in tokens)
    ]


def _may_be_meant_for(
    token: str,
    entry: PermitSettings,
    earlier: Sequence[PermitSettings],
    later: Sequence[PermitSettings],
) -> bool:
    """Tell whether the token has no entry, or a later one that this would have overruled.

    A later entry with the token's exact name counts only if this one's name resembles it.
    """
    if not any(matches_glob(token, each.token) for each in (*earlier, *later)):
        return True
    typed, name = entry.token.strip().lower(), token.lower()
    is_alike = resembles(typed, name) or typed.strip("*") in name or name in typed
    return any(
        matches_glob(token, each.token) and feed_mask(each.feed) & feed_mask(entry.feed)
        for each in later
        if is_alike or each.token.strip().lower() != name
    )


def _entries_of(table: Sequence[PermitSettings], token: str) -> list[FeedSelection]:
    return [
        FeedSelection(entry.feed, entry.pattern, entry.unless)
        for entry in table
        if matches_glob(token, entry.token)
    ]
