"""Parsing TOML, and putting pydantic's errors about its content into words."""

import difflib
import re
import tomllib
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from rainshed.errors import SettingsError
from rainshed.findings import SourceLocation


def parse_toml(text: str, file: Path, *, keeps_case: bool = False) -> dict[str, Any]:
    """Parse TOML, and put its keys in lower case unless it `keeps_case`. Raises SettingsError."""

    def normalized(value: Any) -> Any:
        # Python reads a hexadecimal number of any length, but cannot then print it.
        if isinstance(value, int) and value.bit_length() > 1024:
            raise ValueError
        if not isinstance(value, dict):
            return list(map(normalized, value)) if isinstance(value, list) else value
        keys = Counter(key if keeps_case else key.lower() for key in value)
        if twice := next((key for key, count in keys.items() if count > 1), None):
            raise SettingsError(
                f"It has {twice} in two letter cases, so one would be ignored. Write it alike.",
                location=SourceLocation(file),
            )
        return dict(zip(keys, map(normalized, value.values()), strict=True))

    line = None
    try:
        return dict(normalized(tomllib.loads(text)))
    except tomllib.TOMLDecodeError as error:
        # Before Python 3.14, tomllib gives the cause and the line only as text.
        hint = " Write patterns in 'single quotes'." if "Unescaped" in str(error) else ""
        line = int(found[1]) if (found := re.search(r"\(at line (\d+)", str(error))) else None
        cause = f"It is not valid TOML: {error}.{hint}"
    except RecursionError:
        cause = "It is nested too deep. Is it the right file?"
    except ValueError:
        cause = "It holds a number that is far too long. Shorten it."
    raise SettingsError(cause, location=SourceLocation(file, line))


def keys_of(model: type[BaseModel]) -> set[str]:
    """Return the keys of a model and of all the models within it."""
    schema = model.model_json_schema()
    models = (schema, *schema.get("$defs", {}).values())
    return {key for each in models for key in each.get("properties", ())}


def errors_by_key(
    error: ValidationError, known: Collection[str]
) -> Iterator[tuple[tuple[str, ...], str]]:
    """Yield the path of each faulty key with a sentence about it.

    A `known` key is suggested for a misspelt one. Values are left out: they may be secrets.
    """
    for fault in error.errors():
        path = tuple(str(part + 1) if isinstance(part, int) else part for part in fault["loc"])
        cause = fault["msg"].removeprefix("Value error, ").rstrip(".") + "."
        if fault["type"] == "extra_forbidden":
            cause = "unknown key in this place."
            if path[-1] not in known:
                close = difflib.get_close_matches(path[-1], known, n=1)
                cause = f"unknown key; did you mean {close[0]}?" if close else "unknown key."
        elif fault["type"] == "missing":
            cause = "it is required."
        elif fault["type"] == "tuple_type":
            is_section = len(path) == 1 and isinstance(fault["input"], dict)
            cause = f"start each entry with [[{path[0]}]]." if is_section else "give a list."
        yield path, f"{'.'.join(path)}: {cause}" if path else cause


def describe_errors(error: ValidationError, known: Collection[str]) -> str:
    """Join the sentences of `errors_by_key`."""
    return " ".join(sentence for _, sentence in errors_by_key(error, known))
