"""The sentences in two files' outcomes that say what one replaced of the other."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from rainshed.db.database import Connection, Row
from rainshed.grouping import grouped
from rainshed.metadata import Metadata
from rainshed.names import storable
from rainshed.wording import counted, listed

_MAX_FILES_NAMED = 3


class Replacement(NamedTuple):
    """The replacement of `items` of the file `old` by the file `new`.

    `what` describes them, and `noun` is their name, or None for a whole file.
    """

    old: int
    new: int
    items: int
    what: str
    noun: str | None = None


def summarise_fields(keys: Collection[Mapping[str, str]]) -> str:
    """Describe GRIB fields, as in `t, u at step 6`."""
    params = listed(dict.fromkeys(key["param"] for key in keys))
    steps = dict.fromkeys(key["step"] for key in keys if "step" in key)
    return f"{params} at step{'s' * (len(steps) > 1)} {listed(steps)}" if steps else params


def summarise_file(kind: str | None, metadata: Metadata) -> str:
    """Describe a whole file, as in `1 variable (sst) at 2024-01-01 00:00`."""
    if not (names := [quantity.name for quantity in metadata.variables]):
        return f"one {kind} file"
    what = f"{counted(len(names), 'variable')} ({listed(names)})"
    if not (metadata.start and metadata.end):
        return what
    start, end = _minute(metadata.start), _minute(metadata.end)
    return f"{what} at {start}" if start == end else f"{what} from {start} to {end}"


def names_for(connection: Connection, ids: Iterable[int]) -> dict[int, Row]:
    """Fetch what `file_label` and the sentences need of these files, by id."""
    query = (
        "SELECT id, name, kind, dataset || also_in AS datasets, items - reports AS items,"
        " replaced_items FROM files WHERE id = ANY(%s)"
    )
    return {row["id"]: row for row in connection.execute(query, [list(ids)])}


def file_label(
    file: Row, datasets: Collection[str], own_name: str = "", which: str = "another"
) -> str:
    """Name a file to whoever may see these datasets. Any other dataset may be restricted.

    A file that is called `own_name` too is described by `which`, such as "a newer".
    """
    if not set(file["datasets"]) <= set(datasets):
        return f"another file (id {file['id']})"
    name = f"{which} file of the same name" if file["name"] == own_name else file["name"]
    return f"{name} (id {file['id']})"


def name_of_newer(new: Row, old: Row) -> str:
    """Name the replacing file in the outcome of the one that it replaced."""
    return file_label(new, old["datasets"], old["name"], "a newer")


def name_of_older(old: Row, new: Row) -> str:
    """Name the replaced file in the outcome of the one that replaced it."""
    return file_label(old, new["datasets"], new["name"], "an older")


def note_replacements(connection: Connection, replacements: Sequence[Replacement]) -> None:
    """Write the sentences of both sides. Hold the locks on their rows."""
    replacements = [each for each in replacements if each.old != each.new]
    if not replacements:
        return
    files = names_for(connection, {id for each in replacements for id in (each.old, each.new)})
    losses: dict[int, str] = {}
    for each in replacements:
        files[each.old]["replaced_items"] += each.items
        losses[each.old] = _replaced_by_sentence(each, files)
    connection.cursor().executemany(
        "UPDATE files SET replaced_by = %s, replaced_items = %s WHERE id = %s",
        [(storable(loss), files[id]["replaced_items"], id) for id, loss in losses.items()],
    )
    gains = grouped(replacements, lambda each: each.new)
    add_notes(connection, {id: _replaces_sentence(taken, files) for id, taken in gains.items()})


def note_succession(connection: Connection, earlier: Sequence[Row], successor: int) -> None:
    """Note in an update's outcome which files it replaced, given their rows from before."""
    files = names_for(connection, [successor, *(row["id"] for row in earlier)])
    for row in earlier:
        sentence = f"it replaces all of {name_of_older(files[row['id']], files[successor])}"
        if files[row["id"]]["kind"] == "grib":
            sentence += f": {counted(row['held'], 'field')}"
        add_notes(connection, {successor: sentence})


def add_notes(connection: Connection, sentences: Mapping[int, str]) -> None:
    """Append a sentence to each file's note of what it replaced or was kept beside, by id."""
    connection.cursor().executemany(
        """
        UPDATE files SET replaces = concat_ws('; ', replaces, %(sentence)s::text)
        WHERE id = %(id)s
          AND (replaces IS NULL OR strpos(replaces, %(sentence)s) = 0 AND length(replaces) < 1000)
        """,
        [{"id": id, "sentence": storable(sentence)} for id, sentence in sentences.items()],
    )


def _replaced_by_sentence(loss: Replacement, files: Mapping[int, Row]) -> str:
    old, noun = files[loss.old], loss.noun
    share = f"{loss.items:,} of its {counted(old['items'], noun)}" if noun else "all of it"
    sentence = f"replaced by {name_of_newer(files[loss.new], old)}: {share}, {loss.what}"
    if earlier := old["replaced_items"] - loss.items:
        sentence += f"; other files had replaced {earlier:,} more"
    return sentence


def _replaces_sentence(taken: Sequence[Replacement], files: Mapping[int, Row]) -> str:
    sentences = []
    for each in taken[:_MAX_FILES_NAMED]:
        old = files[each.old]
        share = f"{each.items:,} of the {counted(old['items'], each.noun)}" if each.noun else "all"
        name = name_of_older(old, files[each.new])
        sentences.append(f"it replaces {share} of {name}: {each.what}")
    if rest := taken[_MAX_FILES_NAMED:]:
        noun = rest[0].noun
        amount = counted(sum(each.items for each in rest), noun) if noun else "all"
        sentences.append(f"it replaces {amount} of {counted(len(rest), 'more file')}")
    return "; ".join(sentences)


def _minute(time: datetime) -> str:
    return time.astimezone(UTC).replace(tzinfo=None).isoformat(" ", "minutes")
