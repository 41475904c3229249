"""FTP, in passive mode. A path is taken from the server's root."""

import ftplib
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rainshed.errors import BadInputError, PassingError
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
from rainshed.http_client import TIMEOUT_SECONDS


@contextmanager
def reading(
    url: str, start: int, stop: int | None, login: Login, allowed: AllowedPlaces | None
) -> Iterator[Body]:
    with _SESSIONS.borrowed(url, login) as (server, path):
        with _errors():
            server.voidcmd("TYPE I")
            size = _size(server, path)
        if start and size is not None and start >= size:
            yield Body(iter(()), start, size)
            return
        with _errors():
            try:
                channel = server.transfercmd(f"RETR {path}", start or None)
            except ftplib.error_perm:
                if not start:
                    raise
                channel, start, stop = server.transfercmd(f"RETR {path}"), 0, None
        has_ended = False

        def read(count: int) -> bytes:
            nonlocal has_ended
            with _errors():
                if not (block := channel.recv(count)):
                    has_ended = True
                    server.voidresp()
                return block

        with channel:
            yield body_of(read, start, stop, size)
        if not has_ended:
            server.close()  # Servers differ in what they say to a transfer that is broken off.


def listing(folder: str, prefix: str, login: Login) -> Iterator[ListingEntry]:
    with _SESSIONS.borrowed(folder, login) as (server, path), _errors():
        server.cwd(path)
        try:
            facts = dict(server.mlsd())
        except ftplib.error_perm:  # vsftpd, for one, has no MLSD.
            facts = {name.rpartition("/")[2]: {} for name in _names(server)}
        server.voidcmd("TYPE I")
        entries = [
            _entry(server, path, name, known)
            for name, known in facts.items()
            if name.startswith(prefix) and known.get("type") not in ("cdir", "pdir")
        ]
    yield from entries


def _names(server: ftplib.FTP) -> list[str]:
    try:
        return server.nlst()
    except (ftplib.error_perm, ftplib.error_temp) as error:
        if str(error).startswith(("450", "550")):  # Some servers' answer for an empty folder.
            return []
        raise


def _entry(server: ftplib.FTP, folder: str, name: str, facts: dict[str, str]) -> ListingEntry:
    if facts.get("type") == "dir":
        return ListingEntry(name, True)
    if facts.get("type") == "file" and facts.get("size", "").isdecimal():
        return ListingEntry(
            name, False, int(facts["size"]), f"{facts['size']} {facts.get('modify')}"
        )
    if (size := _size(server, folder + name)) is None:
        with suppress(ftplib.error_perm):
            server.cwd(folder + name)
            return ListingEntry(name, True)
    changed = None
    with suppress(ftplib.error_perm):
        changed = server.sendcmd(f"MDTM {folder}{name}")[4:]
    return ListingEntry(name, False, size, f"{size} {changed}")


def _size(server: ftplib.FTP, path: str) -> int | None:
    try:
        return server.size(path)
    except (ftplib.error_perm, ValueError):
        return None


def _connect(host: str, port: int, login: Login) -> ftplib.FTP:
    server = ftplib.FTP(timeout=TIMEOUT_SECONDS)
    try:
        with _errors():
            server.connect(host, port)
            server.login(login.user or "", login.password or "")
    except BaseException:
        server.close()
        raise
    return server


def _is_open(server: ftplib.FTP) -> bool:
    try:
        return bool(server.sock and server.voidcmd("NOOP"))
    except ftplib.all_errors:
        return False


@contextmanager
def _errors() -> Iterator[None]:
    try:
        yield
    except ftplib.error_perm as error:
        if str(error).startswith("550"):
            raise AbsentError(f"the server answered {error}; check the URL") from None
        raise BadInputError(f"the server answered {error}; check the user and password") from None
    except UnicodeError:
        raise BadInputError("the server has names that are not UTF-8; rename them") from None
    except ftplib.all_errors as error:
        kind = UnreachableError if isinstance(error, UNREACHABLE) else PassingError
        raise kind(f"FTP failed ({str(error) or 'the server hung up'})") from None


_SESSIONS = SessionPool(_connect, _is_open, ftplib.FTP.close)
