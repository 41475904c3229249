"""Reading a rule file, the operator's or a packaged one."""

import os
from importlib.resources import files
from pathlib import Path

from rainshed.errors import RuleError

MAX_RULE_FILE_BYTES = 4 * 2**20


def read_rule_file(path: Path) -> str | None:
    """Its text, or None if there is no such file. A broken link is an error, not an absence."""
    if not os.path.lexists(path):
        return None
    try:
        if path.stat().st_size > MAX_RULE_FILE_BYTES:
            raise RuleError(
                f"{path} is larger than {MAX_RULE_FILE_BYTES // 2**20} MiB. Is it the right file?"
            )
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise RuleError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except OSError as error:
        raise RuleError(f"{path} cannot be read: {error.strerror}. Mend or remove it.") from error


def read_packaged(name: str) -> str:
    return files("rainshed.rules").joinpath(name).read_text(encoding="utf-8")
