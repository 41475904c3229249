"""Finding Postgres's programs on the system, or else installing them from conda-forge."""

import logging
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from glob import escape, glob
from pathlib import Path

import platformdirs

from rainshed.db.postgres.locks import exclusively
from rainshed.errors import ServiceError

OLDEST_MAJOR = 14
INSTALLED_MAJOR = 17
INSTALL_SECONDS = 900
USUAL_PLACES = (
    "/usr/lib/postgresql/*/bin",
    "/usr/pgsql-*/bin",
    "/usr/libexec/postgresql*",
    "/opt/homebrew/opt/postgresql*/bin",
    "/usr/local/opt/postgresql*/bin",
    "/home/linuxbrew/.linuxbrew/opt/postgresql*/bin",
    "/Applications/Postgres.app/Contents/Versions/*/bin",
    "/usr/local/pgsql/bin",
)

_log = logging.getLogger(__name__)


def find_programs(major: int | None) -> Path:
    """Return the folder with `postgres` and `initdb` of a major version, or of any if None."""
    for folder in _system_folders():
        found = _major_version(folder)
        if (
            found
            and found >= OLDEST_MAJOR
            and major in (None, found)
            and _is_complete(folder, found)
        ):
            return folder
    return _from_conda_forge(major or INSTALLED_MAJOR)


def _system_folders() -> Iterator[Path]:
    """Yield the folders with `postgres`: those on PATH, then the usual places, newest first."""
    places = os.get_exec_path()
    for pattern in USUAL_PLACES:
        places += sorted(glob(pattern), reverse=True)  # noqa: PTH207
    for place in places:
        if program := shutil.which("postgres", path=place):
            yield Path(program).resolve().parent


def _major_version(folder: Path) -> int | None:
    try:
        answer = subprocess.run([folder / "postgres", "--version"], capture_output=True)
    except OSError:
        return None
    match = re.search(rb"\(PostgreSQL\) (\d+)", answer.stdout)
    return int(match[1]) if match else None


def _is_complete(folder: Path, major: int) -> bool:
    """Tell whether an installation has `initdb` and pg_trgm.

    Prefect needs pg_trgm, which Red Hat and others package apart from the server.
    """
    prefix = escape(str(folder.parent))
    shares = (
        f"{prefix}/share",
        f"{prefix}/share/*",
        f"{prefix}/../share/postgresql{major}",
        f"{prefix}/../../share/postgresql{major}",
        f"{prefix}/../../../share/postgresql/{major}",
    )
    has_trigrams = any(glob(f"{share}/extension/pg_trgm.control") for share in shares)  # noqa: PTH207
    return has_trigrams and os.access(folder / "initdb", os.X_OK)


def _from_conda_forge(major: int) -> Path:
    cache = platformdirs.user_cache_path("rainshed", ensure_exists=True)
    prefix = cache / f"postgresql-{major}"
    # A conda prefix cannot be renamed into place, so a marker file shows that it is complete.
    complete = prefix / ".complete"
    with exclusively(cache / "postgresql.lock"):
        if not complete.exists():
            _log.warning(
                "This machine has no suitable Postgres. Installing Postgres %d from conda-forge "
                "into %s; this is done once.",
                major,
                prefix,
            )
            shutil.rmtree(prefix, ignore_errors=True)
            _install(major, prefix)
            complete.touch()
    return prefix / "bin"


def _install(major: int, prefix: Path) -> None:
    # In a process of its own, since rattler needs an event loop and a notebook already runs one.
    command = [sys.executable, "-P", "-m", f"{__package__}.conda_forge", str(major), str(prefix)]
    try:
        outcome = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=INSTALL_SECONDS
        )
        if outcome.returncode == 0:
            return
        cause = outcome.stderr.strip()[-500:]
    except subprocess.TimeoutExpired:
        cause = f"it took more than {INSTALL_SECONDS} s"
    raise ServiceError(
        f"Postgres {major} could not be installed from conda-forge: {cause}\n"
        f"Install Postgres {major} with its contrib modules from your system's packages, "
        "or give Rainshed the URL of an existing server."
    )
