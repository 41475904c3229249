"""Creating the cluster's data folder, and preparing it for each start."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from rainshed.db.postgres.privileges import SystemAccount
from rainshed.db.postgres.sockets import PORT, SOCKET_NAME
from rainshed.errors import ServiceError
from rainshed.store.roots.flushing import flush

ROLE = DATABASE = "rainshed"
SPARE_CONNECTIONS = 150
CONNECTIONS_PER_CORE = 6
KEPT_LOG_SECONDS = 6 * 86400
KEPT_LOG_BYTES = 10 * 2**20

_UNFINISHED = "unfinished-"
# Byte order survives an upgrade of the C library; letter case still follows Unicode.
_LOCALE = ("--locale=C", f"--lc-ctype={'en_US' if sys.platform == 'darwin' else 'C'}.UTF-8")
_SETTINGS = """\
# Rainshed writes this file at every start. Use ALTER SYSTEM to change a setting.
listen_addresses = ''
port = {port}
# Relative to this folder, so that the home's path may be of any length.
unix_socket_directories = '.'
unix_socket_permissions = 0700
max_connections = {connections}
timezone = 'UTC'
jit = off
# A log per weekday, each overwritten a week later.
logging_collector = on
log_filename = '%a.log'
log_rotation_age = 1d
log_rotation_size = 0
log_truncate_on_rotation = on
log_timezone = 'UTC'
log_checkpoints = off
log_min_error_statement = panic
"""


def environment() -> dict[str, str]:
    """Return this process's environment without the PG variables, and in the C locale."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
    return kept | {"LC_ALL": "C"}


def major_version(data: Path) -> int | None:
    """Return the version of Postgres that made the cluster, or None if there is none yet."""
    if not data.exists():
        return None
    try:
        return int((data / "PG_VERSION").read_text())
    except (FileNotFoundError, ValueError):
        raise ServiceError(
            f"{data} is not a complete Postgres cluster: its PG_VERSION is missing or damaged. "
            "Restore it from a backup, or move it away to begin with an empty catalogue."
        ) from None


def initialise(data: Path, programs: Path, account: SystemAccount) -> None:
    """Build the cluster in another folder and rename it, so that `data` is complete or absent."""
    for abandoned in data.parent.glob(f"{_UNFINISHED}*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    draft = Path(tempfile.mkdtemp(prefix=_UNFINISHED, dir=data.parent))
    account.take_over(draft)

    def run(program: str, *arguments: str, script: str = "") -> None:
        outcome = subprocess.run(
            [*account.prefix, programs / program, *arguments],
            input=script,
            env=environment() | {"PGDATA": str(draft)},
            cwd="/",
            capture_output=True,
            text=True,
            errors="replace",
        )
        if outcome.returncode != 0:
            raise ServiceError(
                f"Postgres could not make its cluster in {data.parent}: {outcome.stderr.strip()}\n"
                "Correct that, or give Rainshed the URL of an existing server."
            )

    access = (f"--username={ROLE}", "--auth-local=trust", "--auth-host=reject")
    run("initdb", *access, "--encoding=UTF8", *_LOCALE, "--no-sync")
    single_user = ("--single", "-F", "-c", "exit_on_error=on", "postgres")
    run("postgres", *single_user, script=f"CREATE DATABASE {DATABASE}\n")
    with (draft / "postgresql.conf").open("a") as settings:
        settings.write("include 'rainshed.conf'\n")
    run("initdb", "--sync-only")
    draft.rename(data)
    flush([data.parent])


def prepare(data: Path, account: SystemAccount) -> None:
    """Remove stale files and write the settings. No process of the cluster may be running."""
    account.take_over(data)
    data.chmod(0o700)
    # Postgres would take a zombie, or another process with the same id, for a live server.
    for stale in ("postmaster.pid", SOCKET_NAME, f"{SOCKET_NAME}.lock"):
        (data / stale).unlink(missing_ok=True)
    # Postgres overwrites a log only if it is running at midnight.
    for log in data.glob("log/*.log"):
        status = log.stat()
        if status.st_mtime < time.time() - KEPT_LOG_SECONDS or status.st_size > KEPT_LOG_BYTES:
            log.unlink()
    connections = SPARE_CONNECTIONS + CONNECTIONS_PER_CORE * (os.cpu_count() or 1)
    settings = data / "rainshed.conf"
    settings.write_text(_SETTINGS.format(port=PORT, connections=connections))
    os.chown(settings, account.owner, -1)
