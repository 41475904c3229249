"""How far each scheduled pull has got."""

from dataclasses import asdict, dataclass
from datetime import datetime

from rainshed.db.database import Connection, one


@dataclass
class PullProgress:
    """The progress of one pull: a row of the table `pulls`, whose migration explains it."""

    name: str
    memory: str | None
    since: datetime | None
    reached: datetime | None
    reported: list[datetime]
    polled: datetime | None


def load_progress(connection: Connection, name: str) -> PullProgress:
    connection.execute("INSERT INTO pulls (name) VALUES (%s) ON CONFLICT DO NOTHING", [name])
    query = "SELECT name, memory, since, reached, reported, polled FROM pulls WHERE name = %s"
    return PullProgress(**one(connection.execute(query, [name])))


def save_progress(connection: Connection, progress: PullProgress) -> None:
    connection.execute(
        "UPDATE pulls SET memory = %(memory)s, since = %(since)s, reached = %(reached)s,"
        " reported = %(reported)s, polled = %(polled)s WHERE name = %(name)s",
        asdict(progress),
    )


def note_taken(connection: Connection, name: str) -> None:
    connection.execute("UPDATE pulls SET taken = now() WHERE name = %s", [name])
