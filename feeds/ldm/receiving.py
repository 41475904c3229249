"""Answering the calls of an LDM that sends products, after our FEEDME or its HIYA."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from rainshed.db.database import Database
from rainshed.errors import BadInputError
from rainshed.feed_types import feed_name
from rainshed.feeds.ldm.intake import Intake, UpstreamLdm
from rainshed.feeds.ldm.messages import (
    LARGEST_PRODUCT,
    Code,
    ProductClass,
    ProductInfo,
    read_signature,
)
from rainshed.feeds.ldm.rpc import AcceptStatus, Channel, Procedure, words

_TOO_LARGE = "it is over the limit of 2 GiB for a product from an LDM"


@dataclass
class ProductCounts:
    new: int = 0
    repeats: int = 0


class ProductReceiver:
    """Receives the products of one connection, and counts them."""

    def __init__(
        self,
        channel: Channel,
        intake: Intake,
        database: Database,
        upstream: UpstreamLdm,
        wanted: ProductClass,
    ) -> None:
        self._channel, self._intake, self._database = channel, intake, database
        self._upstream = upstream
        self._wants = wanted.matcher()
        self.counts = ProductCounts()

    def answer_call(self) -> None:
        channel = self._channel
        call = channel.next_call(may_carry_data=True)
        match call.procedure:
            case Procedure.NULLPROC:
                # The reply is the sender's only sign of receipt.
                self._intake.flush(self._upstream)
                channel.reply(call)
            case Procedure.HEREIS:
                info = ProductInfo.read(channel)
                if self._accepts(info, self._intake.has_just_had(info)):
                    self._store(info, channel.data(info.size))
                elif info.size > LARGEST_PRODUCT:
                    raise BadInputError(f"{info.identifier}: {_TOO_LARGE}")
                else:
                    deque(channel.data(info.size), maxlen=0)
            case Procedure.COMINGSOON:
                info = ProductInfo.read(channel)
                is_accepted = self._accepts(info, self._intake.has_had(info, self._database))
                channel.reply(call, words(Code.OK if is_accepted else Code.DONT_SEND))
                if is_accepted:
                    self._store(info, self._packets(info))
            case Procedure.BLKDATA:
                raise BadInputError("it sent BLKDATA with no COMINGSOON")
            case _:
                channel.reply(call, status=AcceptStatus.PROC_UNAVAIL)

    def _accepts(self, info: ProductInfo, is_repeat: bool) -> bool:
        """Tell whether to store a product. Move the link past one that is a repeat or too large."""
        # This also passes over the empty product that an old LDM sends to keep a connection alive.
        if not self._wants(feed_name(info.feed), info.identifier):
            return False
        if is_repeat:
            self.counts.repeats += 1
            self._intake.pass_over(self._upstream, info)
        elif info.size > LARGEST_PRODUCT:
            self._intake.pass_over(self._upstream, info, _TOO_LARGE)
        return not is_repeat and info.size <= LARGEST_PRODUCT

    def _store(self, info: ProductInfo, blocks: Iterator[bytes]) -> None:
        if self._intake.add(self._upstream, info, blocks):
            self.counts.new += 1
        else:
            self.counts.repeats += 1

    def _packets(self, info: ProductInfo) -> Iterator[bytes]:
        """Yield the data of the BLKDATA calls that follow a COMINGSOON. There is at least one."""
        channel, left = self._channel, info.size
        while True:
            procedure = channel.next_call(may_carry_data=True).procedure
            if procedure != Procedure.BLKDATA or read_signature(channel) != info.signature:
                raise BadInputError(f"{info.identifier} was offered, and then not sent")
            _, size = channel.unpack(">2I")
            if size > left:
                raise BadInputError(f"{info.identifier} is longer than it was said to be")
            yield from channel.data(size)
            if not (left := left - size):
                return
