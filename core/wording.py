"""Phrases that the terminal and Prefect's logs share."""

from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Any

# What the column `items` counts, by the kind of file.
_ITEM_NOUNS = {"grib": "field", "bulletin": "bulletin", "bufr": "report", "image": "image"}


def counted(number: int, noun: str) -> str:
    """Return a number with its noun, as in "1 file" or "2,000 files"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: Iterable[str], most: int = 5) -> str:
    """Join the first few names with commas, and count the rest."""
    names = list(names)
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def shortened(text: str, most: int = 200) -> str:
    """Cut a text that is too long, and end it with an ellipsis."""
    return text if len(text) <= most else f"{text[:most]}…"


def with_remedy(message: str, remedy: str | None) -> str:
    """End a message with its remedy: as a new sentence after a full stop, or else as a clause."""
    if not remedy or message.endswith(remedy):
        return message
    return f"{message} {remedy}" if message.endswith(".") else f"{message}; {remedy}"


def without_remedy(message: str, remedy: str | None) -> str:
    """Undo `with_remedy`."""
    return message.removesuffix(remedy).rstrip("; ") if remedy else message


def percentage(percent: float | None) -> str:
    """Format a percentage, rounded down so that only the whole shows as 100%."""
    return "" if percent is None else f"{int(percent * 10) / 10:g}%"


def format_duration(time: timedelta | float) -> str:
    """Format a duration, or a number of seconds, to about two figures."""
    seconds = time.total_seconds() if isinstance(time, timedelta) else time
    units = (("years", 365.25 * 86400, 2), ("days", 86400, 2), ("h", 3600, 1), ("min", 60, 1))
    unit, size = next(((u, size) for u, size, least in units if seconds >= size * least), ("s", 1))
    number = seconds / size
    return f"{round(number, 2 if number < 1 else 1 if number < 10 else 0):g} {unit}"


def outcome_detail(file: Mapping[str, Any]) -> str:
    """Describe a file's outcome from its row: what was stored and where, or else the reason.

    It starts with the file's reports if `with_report_counts` has counted them.
    """
    amount = f"{counted_contents(file)} in {file['dataset']}"
    if file.get("parsed"):
        amount = f"{file['parsed']} from {amount}"
    if file.get("attributes", {}).get("month", "").startswith("assumed"):
        amount += ", month assumed"
    if file["status"] == "stored" and file["reason"]:
        return f"{amount}; {file['reason']}"
    return str(file["reason"] or amount)


def counted_contents(file: Mapping[str, Any]) -> str:
    """Count what a file holds by its own name, as in "4 fields" or "1 variable"."""
    if noun := _ITEM_NOUNS.get(file["kind"]):
        return counted(file["items"], noun)
    # The items of other arrays include their coordinates.
    if file.get("url") and file.get("variables"):
        return counted(len(file["variables"]), "variable")
    return counted(file["items"], "item")
