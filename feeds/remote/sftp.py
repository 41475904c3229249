"""SFTP, with a server whose key is in known_hosts. A path is taken from the server's root."""

import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from rainshed.errors import BadInputError, PassingError
from rainshed.extras import require_extra
from rainshed.feeds.remote.interface import (
    UNREACHABLE,
    AbsentError,
    Body,
    ListingEntry,
    Login,
    UnreachableError,
    body_of,
)
from rainshed.feeds.remote.places import AllowedPlaces
from rainshed.feeds.remote.sessions import SessionPool
from rainshed.http_client import CONNECT_SECONDS, TIMEOUT_SECONDS


class _Session(NamedTuple):
    ssh: Any
    files: Any


@contextmanager
def reading(
    url: str, start: int, stop: int | None, login: Login, allowed: AllowedPlaces | None
) -> Iterator[Body]:
    with _SESSIONS.borrowed(url, login) as (session, path):
        with _errors():
            file = session.files.open(path, "rb")
            size, place = file.stat().st_size, start

        def read(count: int) -> bytes:
            nonlocal place
            if place >= size:
                return b""
            with _errors():
                # This asks for a block's pieces at once. Prefetching would hold the whole file.
                block = b"".join(file.readv([(place, min(count, size - place))]))
            place += len(block)
            return block

        with file:
            yield body_of(read, start, stop, size)


def listing(folder: str, prefix: str, login: Login) -> Iterator[ListingEntry]:
    entries = []
    with _SESSIONS.borrowed(folder, login) as (session, path), _errors():
        for each in session.files.listdir_attr(path):
            name = each.filename
            if stat.S_ISLNK(each.st_mode or 0):
                with suppress(FileNotFoundError):
                    each = session.files.stat(path + name)
            is_folder = stat.S_ISDIR(each.st_mode or 0)
            if is_folder or stat.S_ISREG(each.st_mode or stat.S_IFREG):
                entries += [
                    ListingEntry(name, is_folder, each.st_size, f"{each.st_size} {each.st_mtime}")
                ]
    yield from entries


def _connect(host: str, port: int, login: Login) -> _Session:
    require_extra("sftp")
    import paramiko

    file = login.known_hosts or "~/.ssh/known_hosts"

    class Refusing(paramiko.MissingHostKeyPolicy):  # type: ignore[misc]
        def missing_host_key(self, client: Any, hostname: str, key: Any) -> None:
            raise BadInputError(
                f"the key of {hostname} ({key.fingerprint}) is not in {file}; "
                "check it with the server's owner, and add it"
            )

    ssh = paramiko.SSHClient()
    ssh.set_missing_host_key_policy(Refusing())
    for given in filter(None, (login.known_hosts, login.key_file)):
        if not given.is_file():
            raise BadInputError(f"{given} is not a file; check the settings")
    try:
        with _errors():
            ssh.load_system_host_keys(login.known_hosts and str(login.known_hosts))
            is_given = bool(login.password or login.key_file)
            ssh.connect(
                host,
                port,
                login.user,
                login.password,
                key_filename=login.key_file and str(login.key_file),
                allow_agent=not is_given,
                look_for_keys=not is_given,
                timeout=CONNECT_SECONDS,
            )
            files = ssh.open_sftp()
            files.get_channel().settimeout(TIMEOUT_SECONDS)
    except BaseException:
        ssh.close()
        raise
    return _Session(ssh, files)


@contextmanager
def _errors() -> Iterator[None]:
    import paramiko

    try:
        yield
    except FileNotFoundError:
        raise AbsentError("there is no such file or folder; check the URL") from None
    except (PermissionError, paramiko.AuthenticationException):
        raise BadInputError("access was denied; check the user, password and key") from None
    except paramiko.BadHostKeyException as error:
        raise BadInputError(
            f"the key of {error.hostname} is not the one in known_hosts; "
            "ask the server's owner whether it has changed"
        ) from None
    except (ValueError, paramiko.hostkeys.InvalidHostKey):
        raise BadInputError("a key or a name cannot be read; check known_hosts and key") from None
    except (OSError, EOFError, paramiko.SSHException, paramiko.SFTPError) as error:
        unreachable = (*UNREACHABLE, paramiko.ssh_exception.NoValidConnectionsError)
        kind = UnreachableError if isinstance(error, unreachable) else PassingError
        raise kind(f"SFTP failed ({str(error) or type(error).__name__})") from None


_SESSIONS = SessionPool(
    _connect, lambda session: not session.files.sock.closed, lambda session: session.ssh.close()
)
