"""What ldmd.conf lets one host take and push."""

import socket
from collections.abc import Sequence
from dataclasses import dataclass

from rainshed.feed_types import feed_name
from rainshed.rules.ldm.config import LdmConfig, Permit
from rainshed.rules.relay import FeedSelection, Permission


@dataclass(frozen=True)
class HostAccess:
    """The ALLOW and ACCEPT entries that fit a host, which is known by `name`."""

    name: str
    allows: Sequence[Permit]
    accepts: Sequence[Permit]

    def allowed(self, feed: int) -> int:
        """Narrow a requested feed type. Only the first ALLOW that shares any of it counts."""
        return next((each.feed & feed for each in self.allows if each.feed & feed), 0)

    def permission(self, feeds: Sequence[int]) -> Permission:
        """Return the patterns of the entries that allow these feed types."""
        entries = []
        for feed in feeds:
            if allow := next((each for each in self.allows if each.feed & feed), None):
                name = feed_name(allow.feed & feed)
                entries.append(FeedSelection(name, allow.pattern, allow.unless))
        return Permission(entries)

    def accepted(self, feed: int) -> list[tuple[int, str]]:
        """Return the feed types and patterns that may be pushed, of an offered feed type."""
        return [(each.feed & feed, each.pattern) for each in self.accepts if each.feed & feed]


def access_of(config: LdmConfig, address: str, name: str | None) -> HostAccess:
    """Find the entries whose pattern matches a host's address or its name."""

    def fitting(permits: Sequence[Permit]) -> list[Permit]:
        names = [address, *([name] if name else [])]
        return [each for each in permits if any(map(each.hosts.groups, names))]

    return HostAccess(name or address, fitting(config.allows), fitting(config.accepts))


def confirmed_name(config: LdmConfig, address: str) -> str | None:
    """Return an address's name in the DNS, if any entry could match a name.

    The name counts only if it leads back to the address, since whoever has an address can give it
    any name.
    """
    patterns = (each.hosts.text for each in (*config.allows, *config.accepts))
    if not any(character.isalpha() for pattern in patterns for character in pattern):
        return None
    try:
        name = socket.gethostbyaddr(address)[0]
        return name.lower() if address in socket.gethostbyname_ex(name)[2] else None
    except (OSError, UnicodeError):
        return None
