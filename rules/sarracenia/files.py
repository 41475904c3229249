"""Where sr3's files lie, and their lines."""

from collections.abc import Iterator
from pathlib import Path

from rainshed.errors import RuleError
from rainshed.rules.files import Place, read_rule_file

SR3_FILES = SUBSCRIBE, CREDENTIALS, DEFAULTS = "subscribe", "credentials.conf", "default.conf"


def sr3_folder_of(file: Path) -> Path:
    """Where its defaults and credentials are."""
    return file.parent.parent if file.parent.name == SUBSCRIBE else file.parent


def lines_of(file: Path) -> Iterator[tuple[Place, list[str]]]:
    """The words of each line. `#` starts a comment only as a line's first."""
    if (text := read_rule_file(file)) is None:
        raise RuleError(f"{file} is missing. Copy it there from sr3's configuration.")
    if "\0" in text:
        raise RuleError(f"{file} is not UTF-8 text. Save it as UTF-8.")
    for number, line in enumerate(text.splitlines(), 1):
        if (words := line.split()) and not words[0].startswith("#"):
            yield Place(file, number), words
