"""The process that runs this site's relay links. Each has a thread, so none delays another."""

import threading
from collections.abc import Callable
from functools import partial

from rainshed.config.settings import Settings
from rainshed.db.database import Database
from rainshed.feeds.reconnecting import Step, run_with_reconnects
from rainshed.feeds.relay.links import PushClient, RequestClient, StatisticsReporter


def main(stopping: threading.Event) -> None:
    settings = Settings.in_force()
    for name, (begin, pause) in _links(settings).items():
        arguments = [settings, name, begin, stopping, pause]
        threading.Thread(target=run_with_reconnects, args=arguments, daemon=True).start()
    # They are not waited for: a link loses nothing wherever it stops.
    stopping.wait()


def _links(settings: Settings) -> dict[str, tuple[Callable[[Database], Step], float]]:
    def begin(
        kind: type[RequestClient | PushClient | StatisticsReporter],
        entry: object,
        database: Database,
    ) -> Step:
        return kind(settings, database, entry).step  # type: ignore[arg-type]

    links: dict[str, tuple[Callable[[Database], Step], float]] = {}
    for kind, word, entries in (
        (RequestClient, "from", settings.request),
        (PushClient, "to", settings.send),
    ):
        for entry in entries:
            name = f"The link {word} {entry.url} for {entry.feed} {entry.pattern}".strip()
            links[name] = partial(begin, kind, entry), 0
    for to in settings.report:
        links[f"Reporting to {to.url}"] = partial(begin, StatisticsReporter, to), to.every_seconds
    return links
