"""Locating sr3's files, and splitting them into lines."""

from collections.abc import Iterator
from pathlib import Path

from rainshed.errors import RuleError
from rainshed.findings import SourceLocation
from rainshed.rules.files import read_rule_file

SR3_FILES = SUBSCRIBE, CREDENTIALS, DEFAULTS = "subscribe", "credentials.conf", "default.conf"


def sr3_folder_of(file: Path) -> Path:
    """Return the folder that holds a file's default.conf and credentials.conf."""
    return file.parent.parent if file.parent.name == SUBSCRIBE else file.parent


def lines_of(file: Path) -> Iterator[tuple[SourceLocation, list[str]]]:
    """Yield the words of each line. `#` starts a comment only at the start of a line."""
    if (text := read_rule_file(file)) is None:
        raise RuleError(f"{file} is missing. Copy it there from sr3's configuration.")
    if "\0" in text:
        raise RuleError(f"{file} is not UTF-8 text. Save it as UTF-8.")
    for number, line in enumerate(text.splitlines(), 1):
        if (words := line.split()) and not words[0].startswith("#"):
            yield SourceLocation(file, number), words
