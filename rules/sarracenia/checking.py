"""The checks that `rainshed check` makes of subscriptions and publications."""

from collections import Counter
from pathlib import Path

from rainshed.config.brokers import PublishSettings, SubscribeSettings
from rainshed.config.settings import SETTINGS_FILE, Settings
from rainshed.findings import Finding, SourceLocation
from rainshed.rules.files import (
    collecting_faults,
    errors_in,
    raise_errors,
)
from rainshed.rules.relay import FeedSelection
from rainshed.rules.routing.patterns import posix
from rainshed.rules.sarracenia.config import Sr3Config, read_config
from rainshed.rules.sarracenia.credentials import Credentials
from rainshed.rules.sarracenia.subscriptions import (
    config_of,
    entries_of,
    resolve_entry,
    subscription_plan,
)
from rainshed.wording import counted


def check_brokers(settings: Settings) -> None:
    """Raise RuleError if any subscription or publication has an error."""
    raise_errors(remarks_on_brokers(settings))


def remarks_on_brokers(settings: Settings) -> list[Finding]:
    remarks: list[Finding] = []
    place, names = SourceLocation(settings.home / SETTINGS_FILE), Counter[str]()
    for given in entries_of(settings):
        if given.config or given.protocol == "amqp":
            config = config_of(settings, given)
            at = SourceLocation(config.file) if given.config else place
            names.update(each.name for each in _checked(given, config, at, remarks))
        else:
            names[given.name] += 1
            with collecting_faults(place, remarks):
                given.secret()
                for pattern in (*given.accept, *given.reject):
                    posix(pattern)
                remarks += _on_fetching(given, place)
    for name in (name for name, count in names.items() if count > 1):
        message = f"Two subscriptions are to {name}. Join them, or give each its own queue."
        remarks.append(place.error(message))
    publishing = settings.publish
    for to in publishing:
        with collecting_faults(place, remarks):
            remarks += _on_publishing(settings, to, place)
    for (name, *_), count in Counter((to.name, to.feed, to.pattern) for to in publishing).items():
        if count > 1:
            remarks.append(place.error(f"The same products go twice to {name}. Remove one."))
    # Each file reads the defaults.
    return list(dict.fromkeys(remarks))


def remarks_on_config(file: Path) -> list[Finding]:
    """Check one of sr3's files, which need not be in a site's home."""
    remarks: list[Finding] = []
    _checked(SubscribeSettings(config=file), read_config(file), SourceLocation(file), remarks)
    return remarks


def _checked(
    given: SubscribeSettings, config: Sr3Config, place: SourceLocation, remarks: list[Finding]
) -> list[SubscribeSettings]:
    remarks += config.remarks
    entries: list[SubscribeSettings] = []
    if not errors_in(config.remarks):
        with collecting_faults(place, remarks):
            Credentials(config.file)
            for entry in (entries := resolve_entry(given, config)):
                entry.secret()
                remarks += _on_subscribing(given, entry, config, place)
    return entries


def _on_subscribing(
    given: SubscribeSettings, entry: SubscribeSettings, config: Sr3Config, place: SourceLocation
) -> list[Finding]:
    plan = subscription_plan(entry, config)
    if not (entry.fetch_from and given.config):
        return _on_fetching(entry, place)
    topics = ", ".join(f"{key} of {exchange}" for exchange, key in plan.bindings)
    notes = [
        f"It takes {topics} from {entry.url}, through {counted(len(plan.masks), 'pattern')}; "
        f"what none matches is {'accepted' if plan.accepts_unmatched else 'rejected'}."
    ]
    if not given.fetch_from:
        notes.append(
            f"Files are fetched only from {', '.join(entry.fetch_from)}. Messages for other "
            f'hosts wait for a [[subscribe]] with config = "{given.config}" and fetch_from.'
        )
    if entry.queue and not given.queue:
        notes.append(f"An sr3 that reads {entry.queue} too takes some of its messages. Stop it.")
    return [place.note(note) for note in notes]


def _on_fetching(entry: SubscribeSettings, place: SourceLocation) -> list[Finding]:
    message = f"Only inline content is taken from {entry.url}. Give fetch_from."
    return [] if entry.fetch_from else [place.warning(message)]


def _on_publishing(
    settings: Settings, entry: PublishSettings, place: SourceLocation
) -> list[Finding]:
    entry.secret()
    entry.require_address(settings.server.url)
    FeedSelection(entry.feed, entry.pattern)
    if entry.base_url or settings.server.is_open:
        return []
    message = f"Subscribers to {entry.url} have no token to fetch with. Set server.public = true."
    return [place.warning(message)]
