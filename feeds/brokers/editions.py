"""Taking data that has an id of its own only once, and never an older edition after a newer."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from rainshed.config.brokers import SubscribeSettings
from rainshed.db.database import Connection
from rainshed.feeds.brokers import edition_table
from rainshed.feeds.brokers.announcements import Announcement, Message, SkippedMessage
from rainshed.feeds.brokers.edition_table import Edition
from rainshed.feeds.brokers.intake import Fetched, MessageIntake
from rainshed.rules.routing.patterns import posix


def name_filter(entry: SubscribeSettings) -> Callable[[str], bool]:
    """Return a test that a name matches no `reject` pattern, and an `accept` one if any is set."""
    accept, reject = [*map(posix, entry.accept)], [*map(posix, entry.reject)]
    return lambda name: (
        not any(each.groups(name) for each in reject)
        and (not accept or any(each.groups(name) for each in accept))
    )


def name_and_folder(path: str) -> tuple[str, str]:
    *folders, name = [part for part in path.split("/") if part.strip(".")] or ["unnamed"]
    return name, "/".join(folders)


class EditionIntake(MessageIntake):
    """An intake that skips repeated and outdated editions.

    Each announcement's notes must hold its `edition`, without the subscription, and may hold a
    `dataset`.
    """

    def take(self, messages: Sequence[Message]) -> None:
        filtered: list[Message] = []
        places: dict[object, int] = {}
        for message in messages:
            if isinstance(message, Announcement):
                edition = self.edition_of(message)
                key = replace(edition, message_id=None), message.digest
                if outcome := self.skip_reason(message):
                    message = SkippedMessage(outcome)
                elif key in places and isinstance(first := filtered[places[key]], Announcement):
                    # The links of further caches serve if the first fails.
                    urls = tuple(dict.fromkeys(first.urls + message.urls))
                    content = message.content if first.content is None else first.content
                    filtered[places[key]] = replace(first, urls=urls, content=content)
                    message = SkippedMessage("repeated")
                else:
                    places[key] = len(filtered)
            filtered.append(message)
        super().take(filtered)

    def edition_of(self, announcement: Announcement) -> Edition:
        return Edition(self._entry.name, *announcement.notes["edition"])

    def skip_reason(self, announcement: Announcement) -> str | None:
        edition = self.edition_of(announcement)
        status = edition_table.edition_status(self._database.connection(), edition)
        return None if status == "fresh" else status

    def _queue(self, connection: Connection, fetched: Sequence[Fetched]) -> list[str]:
        """Queue the downloads one by one, since each may repeat or update the one before."""
        outcomes = []
        for announced, product in fetched:
            if outcome := self.skip_reason(announced):
                self._discard(product)
                outcomes.append(outcome)
                continue
            edition = self.edition_of(announced)
            dataset = self._entry.dataset or announced.notes.get("dataset")
            if announced.notes.get("is_named_apart"):
                name = edition_table.unique_name(connection, edition, product.name, dataset)
                product = replace(product, name=name)
            if edition.action == "update":
                edition_table.allow_revert(connection, edition)
            (logged,) = self._enqueue(connection, [product], dataset)
            edition_table.note_edition(connection, edition, logged.product_id)
            outcomes.append("repeated" if logged.is_repeat else "taken")
        return outcomes
