"""Reading a rule file, the operator's or a packaged one, and reporting where it is wrong."""

import difflib
import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

from pydantic import ValidationError

from rainshed.errors import RuleError, SettingsError
from rainshed.findings import Finding, SourceLocation

MAX_RULE_FILE_BYTES = 4 * 2**20


@contextmanager
def collecting_faults(place: SourceLocation, remarks: list[Finding]) -> Iterator[None]:
    """Turn an error into a remark and go on, so that one reading finds every fault."""
    try:
        yield
    except (RuleError, SettingsError) as error:
        remarks.append((error.location or place).error(error.message))


def toml_table_locations(text: str, file: Path, header: str) -> list[SourceLocation]:
    """Return the start of each table whose header matches a regex, or else the file itself."""
    opening = re.compile(rf"\s*+\[*+\s*+{header}", re.IGNORECASE)
    lines = [number for number, line in enumerate(text.split("\n"), 1) if opening.match(line)]
    return [SourceLocation(file, number) for number in lines] or [SourceLocation(file)]


def option_faults(error: ValidationError, known: Collection[str]) -> str:
    """Describe pydantic's errors in sentences, and suggest a `known` key for a misspelt one."""
    faults = []
    for fault in error.errors():
        key = ".".join(str(part + 1 if isinstance(part, int) else part) for part in fault["loc"])
        if fault["type"] == "extra_forbidden":
            close = difflib.get_close_matches(str(fault["loc"][-1]), known, n=1)
            faults.append(
                f"{key} is unknown here. " + (f"Write {close[0]}." if close else "Remove it.")
            )
        elif fault["type"] == "missing":
            faults.append(f"It needs {key}.")
        else:
            faults.append(f"{key}: {fault['msg'].removeprefix('Value error, ').rstrip('.')}.")
    return " ".join(faults)


def read_rule_file(path: Path) -> str | None:
    """Return a file's text, or None if it does not exist. A broken link raises RuleError."""
    if not os.path.lexists(path):
        return None
    try:
        if path.stat().st_size > MAX_RULE_FILE_BYTES:
            cause = f"It is larger than {MAX_RULE_FILE_BYTES // 2**20} MiB. Is it the right file?"
            raise RuleError(cause, location=SourceLocation(path))
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise RuleError(
            "It is not UTF-8 text. Save it as UTF-8.", location=SourceLocation(path, line)
        ) from error
    except OSError as error:
        raise RuleError(
            f"It cannot be read: {error.strerror}. Correct or remove it.",
            location=SourceLocation(path),
        ) from error


def read_packaged(name: str) -> str:
    """Return the text of a file that is installed with `rainshed.rules`."""
    return files("rainshed.rules").joinpath(name).read_text(encoding="utf-8")
