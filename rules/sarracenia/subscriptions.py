"""A site's subscriptions, with those that sr3's files give, and what each one takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rainshed.config.brokers import BrokerSettings, SubscribeSettings
from rainshed.config.settings import Settings
from rainshed.errors import RuleError
from rainshed.findings import SourceLocation
from rainshed.rules.files import raise_errors
from rainshed.rules.sarracenia.config import ANONYMOUS, Binding, Mask, Sr3Config, mask, read_config
from rainshed.rules.sarracenia.credentials import Credentials
from rainshed.rules.sarracenia.domains import places_of_broker
from rainshed.rules.sarracenia.files import SUBSCRIBE

_LONGEST_NAME_BYTES = 255
_FOR_EVER_MINUTES = 10**6


@dataclass(frozen=True)
class SubscriptionPlan:
    """The bindings, masks and queue expiry of one subscription.

    `bindings` are pairs of an exchange and a key. An `expire_seconds` of 0 is never.
    """

    bindings: Sequence[tuple[str, str]]
    masks: Sequence[Mask]
    accepts_unmatched: bool
    expire_seconds: float

    def accepts(self, url: str) -> bool:
        deciding = (each.accepts for each in self.masks if each.matches(url))
        return next(deciding, self.accepts_unmatched)


def subscriptions(settings: Settings) -> list[SubscribeSettings]:
    """Return the site's subscriptions of every protocol, each with its broker's URL."""
    return [
        each
        for entry in entries_of(settings)
        for each in resolve_entry(entry, _require_valid(config_of(settings, entry)))
    ]


def entries_of(settings: Settings) -> list[SubscribeSettings]:
    """Return rainshed.toml's subscriptions, and one for each other file in `rules/subscribe`."""
    named = {_file_of(settings, each).resolve() for each in settings.subscribe if each.config}
    return list(settings.subscribe) + [
        SubscribeSettings(config=file.relative_to(settings.rules))
        for file in sorted((settings.rules / SUBSCRIBE).glob("[!.]*.conf"))
        if file.resolve() not in named
    ]


def config_of(settings: Settings, entry: SubscribeSettings) -> Sr3Config:
    """Read the sr3 file that an entry names. An entry that names none gets an empty config."""
    file = _file_of(settings, entry)
    return read_config(file) if entry.config else Sr3Config(file, bindings=[Binding("#")])


def resolve_entry(entry: SubscribeSettings, config: Sr3Config) -> list[SubscribeSettings]:
    """Return the entry filled in from its sr3 file, once for each broker in that file.

    If the entry names a broker itself, only that one is used.
    """
    if not entry.config:
        return [entry]
    firsts: dict[str, SubscribeSettings] = {}
    for binding in config.bindings:
        if not (given := entry if entry.url else binding.broker) or given.protocol != "amqp":
            raise RuleError(
                "It needs a line such as `broker amqps://user@host/` above subtopic.",
                location=SourceLocation(config.file),
            )
        broker = _logged_in(entry, given, config)
        completion = {
            "url": broker.url,
            "password": entry.password or broker.password,
            "queue": entry.queue or binding.queue,
            "fetch_from": entry.fetch_from or places_of_broker(broker.host),
            "retry_minutes": _retry_minutes(entry, config),
        }
        firsts.setdefault(broker.url.rstrip("/"), entry.model_copy(update=completion))
    return list(firsts.values())


def subscription_plan(entry: SubscribeSettings, config: Sr3Config) -> SubscriptionPlan:
    """Combine an entry with its file. Its topics replace the file's, and its patterns go first."""
    masks = [mask(pattern, accepts=False) for pattern in entry.reject]
    masks += [mask(pattern, accepts=True) for pattern in entry.accept]
    given = [each for each in _require_valid(config).bindings if _is_at(each.broker, entry)]
    given = given or config.bindings
    given = [given[0]._replace(subtopic=topic.strip()) for topic in entry.topics] or given
    is_set = "expire_minutes" in entry.model_fields_set or config.expire_seconds is None
    if len((entry.queue or "").encode()) > _LONGEST_NAME_BYTES:
        raise RuleError(f"The queue's name is over {_LONGEST_NAME_BYTES} bytes. Shorten it.")
    return SubscriptionPlan(
        list(dict.fromkeys(pair for each in given for pair in _bound(entry, each, config))),
        masks + config.masks,
        config.accepts_unmatched and not entry.accept,
        entry.expire_minutes * 60 if is_set else config.expire_seconds or 0,
    )


def _retry_minutes(entry: SubscribeSettings, config: Sr3Config) -> float:
    """Return how long to retry a download: at least as long as sr3, whose default is `expire`."""
    seconds = config.expire_seconds if config.retry_seconds is None else config.retry_seconds
    if "retry_minutes" in entry.model_fields_set or seconds is None:
        return entry.retry_minutes
    return max(entry.retry_minutes, min(seconds / 60 or _FOR_EVER_MINUTES, _FOR_EVER_MINUTES))


def _file_of(settings: Settings, entry: SubscribeSettings) -> Path:
    return settings.rules / (entry.config or Path(SUBSCRIBE, "none")).expanduser()


def _require_valid(config: Sr3Config) -> Sr3Config:
    """Return the config, or raise RuleError if it has errors."""
    raise_errors(config.remarks)
    return config


def _is_at(broker: BrokerSettings | None, entry: SubscribeSettings) -> bool:
    return bool(
        broker
        and (broker.host, broker.port, broker.path) == (entry.host, entry.port, entry.path)
        and broker.user == entry.user
    )


def _logged_in(
    entry: SubscribeSettings, broker: BrokerSettings, config: Sr3Config
) -> BrokerSettings:
    if entry.password or entry.password_variable:
        return broker
    broker = (known := Credentials(config.file)).completing(broker)
    if not broker.password and broker.user not in (None, ANONYMOUS):
        raise RuleError(f"{broker.url} has no password in {known.file}. Copy sr3's file there.")
    return broker


def _bound(entry: SubscribeSettings, binding: Binding, config: Sr3Config) -> list[tuple[str, str]]:
    """Return the pairs of an exchange and a routing key for one subtopic."""
    # sr3's default for a user with an account is that user's own exchange.
    is_own = entry.config and entry.user not in (None, ANONYMOUS)
    default = f"xs_{entry.user}" if is_own else "xpublic"
    default += f"_{binding.suffix}" if binding.suffix else ""
    is_set = "topic_prefix" in entry.model_fields_set or binding.prefix is None
    prefix = entry.topic_prefix if is_set else binding.prefix or ""
    exchange = entry.exchange or binding.exchange or default
    key = ".".join(part for part in (prefix.strip(" ."), binding.subtopic) if part)
    if max(len(key.encode()), len(exchange.encode())) > _LONGEST_NAME_BYTES:
        raise RuleError(f"The topic {key[:40]}... is over {_LONGEST_NAME_BYTES} bytes. Shorten it.")
    # With exchangeSplit, each of sr3's instances reads one of the numbered exchanges.
    if config.split_exchanges and not (entry.exchange or binding.exchange):
        return [(f"{exchange}{number:02}", key) for number in range(config.split_exchanges)]
    return [(exchange, key)]
