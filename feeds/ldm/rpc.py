"""ONC RPC over TCP (RFC 5531), as LDM uses it: either end of a connection may make the calls.

A record is read as a stream, so a product of any size takes no more memory than one block.
"""

import secrets
import socket
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import IntEnum
from io import BufferedReader
from typing import NamedTuple, Self, cast

from rainshed.errors import AccessError, BadInputError, ServiceError

PROGRAM = 300029
VERSION = 6
# The size of the fragments that an LDM sends.
FRAGMENT_BYTES = 256 * 2**10

# The longest record without data is a request of 32 patterns, which is under 9 kB.
_LONGEST_RECORD = 16 * 2**10
_LAST_FRAGMENT = 2**31
_LONGEST_CREDENTIALS = 400
_RPC_VERSION = 2
_CALL, _REPLY = 0, 1
_ACCEPTED, _DENIED = 0, 1
_AUTH_ERROR, _AUTH_TOO_WEAK = 1, 5


class Procedure(IntEnum):
    NULLPROC = 0
    HEREIS = 1
    FEEDME = 4
    HIYA = 5
    NOTIFICATION = 8
    NOTIFYME = 9
    COMINGSOON = 12
    BLKDATA = 13
    IS_ALIVE = 14


class AcceptStatus(IntEnum):
    SUCCESS = 0
    PROG_UNAVAIL = 1
    PROG_MISMATCH = 2
    PROC_UNAVAIL = 3
    GARBAGE_ARGS = 4
    SYSTEM_ERR = 5


class Call(NamedTuple):
    """The header of a call. Its arguments are still to be read from the channel."""

    xid: int
    version: int
    procedure: int


class PeerClosedError(ConnectionError):
    """The peer closed the connection between two records, which is how LDM ends a session."""


def words(*numbers: int) -> bytes:
    """Encode unsigned 32-bit integers."""
    return struct.pack(f">{len(numbers)}I", *numbers)


def padding(size: int) -> bytes:
    return bytes(-size % 4)


def string(text: str, longest: int) -> bytes:
    """Encode a string, cut to `longest` bytes."""
    encoded = text.encode()[:longest].decode(errors="ignore").encode()
    return words(len(encoded)) + encoded + padding(len(encoded))


class Channel:
    """One connection. It gives up on a peer that is silent, or reads nothing, for `timeout` s.

    After any error it must be closed. A malformed record raises BadInputError.
    """

    def __init__(self, connected: socket.socket, timeout: float) -> None:
        self._socket = connected
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._stream = cast(BufferedReader, connected.makefile("rb", FRAGMENT_BYTES // 4))
        self._xid = secrets.randbits(32)
        self._fragment_left = 0
        self._is_last_fragment = True
        # The most bytes that the record being read may still have.
        self._record_left = 0
        self.set_timeout(timeout)

    @classmethod
    def connect(cls, host: str, port: int, timeout: float) -> Self:
        return cls(socket.create_connection((host, port), timeout), timeout)

    def set_timeout(self, timeout: float) -> None:
        self._socket.settimeout(timeout)
        self._timeout = timeout

    def interrupt(self) -> None:
        """End the connection from another thread, so that the one that uses it gets an error."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._stream.close()
        self._socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def send(
        self,
        procedure: Procedure,
        arguments: bytes = b"",
        data: Iterable[bytes] = (),
        version: int = VERSION,
    ) -> None:
        """Send a call, and wait for no reply. The blocks of `data` follow its arguments."""
        self._xid = (self._xid + 1) % 2**32
        header = words(self._xid, _CALL, _RPC_VERSION, PROGRAM, version, procedure, 0, 0, 0, 0)
        pending, size = header + arguments, 0
        for block in data:
            if len(pending) + len(block) > FRAGMENT_BYTES:
                self._write(words(len(pending)) + pending)
                pending = b""
            pending, size = pending + block, size + len(block)
        self._write_last(pending + padding(size))

    def call(self, procedure: Procedure, arguments: bytes = b"", version: int = VERSION) -> None:
        """Send a call and wait for its reply, whose result is then to be read from the channel.

        Raises AccessError if the peer denies it.
        """
        self.send(procedure, arguments, version=version)
        while True:
            xid = self._start_record(_REPLY)
            # A host that is not allowed is denied before its call is read, with an xid of 0.
            if self.word() == _DENIED:
                raise AccessError("it denies this host")
            # `notifyme` replies to calls that need no reply.
            if xid == self._xid:
                break
        self._skip_credentials()
        if status := self.word():
            reason = AcceptStatus(status).name if status <= max(AcceptStatus) else status
            raise ServiceError(f"it answers {procedure.name} with {reason}; is it an LDM-6?")

    def next_call(self, *, may_carry_data: bool = False) -> Call:
        """Wait for the peer's next call. Any record but a product's must be short."""
        xid = self._start_record(_CALL, may_carry_data)
        rpc_version, program, version, procedure = self.unpack(">4I")
        if rpc_version != _RPC_VERSION:
            raise BadInputError("it does not speak ONC RPC version 2")
        self._skip_credentials()
        self._skip_credentials()
        call = Call(xid, version, procedure)
        if program != PROGRAM:
            self.reply(call, status=AcceptStatus.PROG_UNAVAIL)
            raise BadInputError(f"it calls the RPC program {program}, which is not LDM")
        if procedure not in (Procedure.HEREIS, Procedure.BLKDATA):
            self.limit_record(_LONGEST_RECORD)
        return call

    def reply(
        self, call: Call, result: bytes = b"", status: AcceptStatus = AcceptStatus.SUCCESS
    ) -> None:
        self._write_last(words(call.xid, _REPLY, _ACCEPTED, 0, 0, status) + result)

    def deny(self, xid: int = 0) -> None:
        """Deny a call, or with no `xid` the host, and end the session."""
        self._write_last(words(xid, _REPLY, _DENIED, _AUTH_ERROR, _AUTH_TOO_WEAK))
        # Closing with a call unread would reset the connection, and could lose the denial.
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)
            self._socket.settimeout(1)
            self._socket.recv(_LONGEST_RECORD)

    def word(self) -> int:
        return int.from_bytes(self.read(4))

    def unpack(self, layout: str) -> tuple[int, ...]:
        return struct.unpack(layout, self.read(struct.calcsize(layout)))

    def string(self, longest: int, what: str) -> str:
        if (size := self.word()) > longest:
            raise BadInputError(f"{what} has {size:,} bytes, and the limit is {longest}")
        encoded = self.read(size + len(padding(size)))[:size]
        # To an LDM, a string ends at its first NUL.
        return encoded.partition(b"\0")[0].decode(errors="backslashreplace")

    def read(self, size: int) -> bytes:
        return b"".join(self._blocks(size))

    def data(self, size: int) -> Iterator[bytes]:
        """Yield the blocks of the opaque data that ends the record."""
        self.limit_record(size + len(padding(size)))
        yield from self._blocks(size)
        self.read(len(padding(size)))
        self._finish_record()

    def limit_record(self, size: int) -> None:
        """Refuse the record if more than `size` bytes of it are still to come."""
        self._record_left = size
        self._check_length()

    def _start_record(self, kind: int, may_carry_data: bool = False) -> int:
        """Skip what is left of the last record, and return the xid of the next."""
        self._finish_record()
        if not self._receive(0):
            raise PeerClosedError("it closed the connection")
        self._is_last_fragment = False
        self._record_left = 2**32 if may_carry_data else _LONGEST_RECORD
        xid, found = self.unpack(">2I")
        if found != kind:
            raise BadInputError(f"it sent something other than an RPC {('call', 'reply')[kind]}")
        return xid

    def _finish_record(self) -> None:
        self._record_left = min(self._record_left, _LONGEST_RECORD)
        self._check_length()
        while self._fragment_left or not self._is_last_fragment:
            if self._fragment_left:
                self.read(self._fragment_left)
            else:
                self._start_fragment()

    def _skip_credentials(self) -> None:
        self.word()
        self.string(_LONGEST_CREDENTIALS, "a credential")

    def _blocks(self, size: int) -> Iterator[bytes]:
        while size:
            if self._fragment_left:
                block = self._receive(min(size, self._fragment_left, 4 * FRAGMENT_BYTES))
                size -= len(block)
                self._fragment_left -= len(block)
                self._record_left -= len(block)
                yield block
            elif self._is_last_fragment:
                raise BadInputError(f"a record ends {size:,} bytes too soon")
            else:
                self._start_fragment()

    def _start_fragment(self) -> None:
        last, self._fragment_left = divmod(int.from_bytes(self._receive(4)), _LAST_FRAGMENT)
        self._is_last_fragment = bool(last)
        self._check_length()

    def _check_length(self) -> None:
        if self._fragment_left > self._record_left:
            raise BadInputError(
                f"a record has {self._fragment_left:,} more bytes, where at most "
                f"{self._record_left:,} can follow"
            )

    def _receive(self, size: int) -> bytes:
        """Return exactly `size` bytes. With a size of 0, wait for any without consuming them."""
        try:
            block = self._stream.read(size) if size else self._stream.peek(1)
        except TimeoutError:
            raise TimeoutError(f"it has been silent for {self._timeout:g} s") from None
        if len(block) < size:
            raise ConnectionError("it closed the connection in the middle of a record")
        return block

    def _write_last(self, fragment: bytes) -> None:
        self._write(words(_LAST_FRAGMENT + len(fragment)) + fragment)

    def _write(self, encoded: bytes) -> None:
        try:
            self._socket.sendall(encoded)
        except TimeoutError:
            raise TimeoutError(f"it has read too little for {self._timeout:g} s") from None
