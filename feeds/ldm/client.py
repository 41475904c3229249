"""The calls that open a session with an LDM server, as ldmd, ldmping, notifyme and ldmsend make."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from rainshed.errors import AccessError, BadInputError, RuleError
from rainshed.feed_types import feed_name
from rainshed.feeds.ldm.messages import Code, ProductClass, ProductInfo
from rainshed.feeds.ldm.rpc import Channel, Procedure, words

# An ALLOW may narrow a request, and then an overlap with another of this host's.
_MOST_RECLASSES = 3


def ping(channel: Channel) -> None:
    """Call NULLPROC in version 5, as ldmping does."""
    channel.call(Procedure.NULLPROC, version=5)


def subscribe(channel: Channel, wanted: ProductClass, max_hereis: int | None) -> ProductClass:
    """Ask for products or, with no `max_hereis`, for notifications. Return the class granted.

    From then on the server makes the calls.
    """
    procedure = Procedure.NOTIFYME if max_hereis is None else Procedure.FEEDME
    mode = b"" if max_hereis is None else words(max_hereis)
    for _ in range(_MOST_RECLASSES):
        try:
            channel.call(procedure, wanted.encode() + mode)
        except AccessError:
            raise AccessError(
                "it denies the request; ask its operator to ALLOW this host that feed"
            ) from None
        match channel.word():
            case Code.OK:
                return wanted
            case Code.BADPATTERN:
                raise RuleError(f"it cannot use the pattern of {wanted}; rewrite it")
            case Code.RECLASS:
                # LDM forgets the signature here, and resumes by time. It does accept one.
                wanted = replace(ProductClass.read(channel), after=wanted.after)
                if not wanted.specs:
                    raise AccessError(
                        "it already feeds this host those products; make the REQUESTs differ"
                    )
            case code:
                raise BadInputError(f"it answers {procedure.name} with the unknown code {code}")
    raise AccessError("it keeps narrowing the request; ask its operator why")


def notifications(channel: Channel) -> Iterator[ProductInfo]:
    """Yield what a server announces after a NOTIFYME."""
    while True:
        call = channel.next_call()
        if call.procedure == Procedure.NOTIFICATION:
            yield ProductInfo.read(channel)
        elif call.procedure == Procedure.NULLPROC:
            channel.reply(call)


def push(
    channel: Channel, offered: ProductClass, products: Iterable[tuple[ProductInfo, Iterable[bytes]]]
) -> list[ProductInfo]:
    """Send products after a HIYA. Once the server has them, return those that it refused."""
    try:
        channel.call(Procedure.HIYA, offered.encode())
        code = channel.word()
    except AccessError:
        code = Code.DONT_SEND
    if code not in (Code.OK, Code.RECLASS):
        raise AccessError(
            "it denies the offer; ask its operator to ACCEPT that feed from this host"
        )
    accepts = (ProductClass.read(channel) if code == Code.RECLASS else offered).matcher()
    refused = []
    for info, blocks in products:
        if accepts(feed_name(info.feed), info.identifier):
            channel.send(Procedure.HEREIS, info.encode(), blocks)
        else:
            refused.append(info)
    channel.call(Procedure.NULLPROC)
    return refused
