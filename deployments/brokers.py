"""The process that connects to message brokers. Each has a thread, so none delays another."""

import pkgutil
import threading
from contextlib import ExitStack, closing

from rainshed.config.brokers import PublishSettings, SubscribeSettings
from rainshed.config.settings import Settings
from rainshed.db.database import Database
from rainshed.extras import require_extra
from rainshed.feeds.reconnecting import Step, run_with_reconnects
from rainshed.rules.sarracenia.subscriptions import subscriptions

# Each is made of the settings, a database and its entry. It has `step`, which returns within a
# second or so, and `close`. They are named, so that only the libraries in use are imported.
_CLIENTS = {
    ("amqp", SubscribeSettings): "rainshed.feeds.sarracenia.subscriber:SarraceniaSubscriber",
    ("amqp", PublishSettings): "rainshed.feeds.sarracenia.publisher:SarraceniaPublisher",
    ("mqtt", SubscribeSettings): "rainshed.feeds.wis2.subscriber:Wis2Subscriber",
    ("mqtt", PublishSettings): "rainshed.feeds.wis2.publisher:Wis2Publisher",
    ("sqs", SubscribeSettings): "rainshed.feeds.s3_events.subscriber:S3EventSubscriber",
    ("s3", SubscribeSettings): "rainshed.feeds.s3_events.subscriber:S3EventSubscriber",
}


def main(stopping: threading.Event) -> None:
    settings = Settings.in_force()
    for entry in (*subscriptions(settings), *settings.publish):
        arguments = [settings, entry, stopping]
        threading.Thread(target=stay_connected, args=arguments, daemon=True).start()
    # They are not waited for: nothing is acknowledged before it is durable.
    stopping.wait()


def stay_connected(
    settings: Settings, entry: SubscribeSettings | PublishSettings, stopping: threading.Event
) -> None:
    if isinstance(entry, SubscribeSettings):
        name = f"The subscription to {entry.name}"
    else:
        name = f"Publishing to {entry.name} of {entry.feed} {entry.pattern}".strip()
    with ExitStack() as opened:

        def begin(database: Database) -> Step:
            opened.close()
            require_extra(entry.protocol)
            kind = pkgutil.resolve_name(_CLIENTS[entry.protocol, type(entry)])
            client = opened.enter_context(closing(kind(settings, database, entry)))

            def step() -> None:
                try:
                    client.step()
                except BaseException:
                    opened.close()  # So that the broker takes back what was not acknowledged.
                    raise

            return step

        run_with_reconnects(settings, name, begin, stopping)
