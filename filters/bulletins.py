"""Splitting collections of WMO bulletins, and making them."""

from collections.abc import Iterator, Sequence
from tempfile import TemporaryFile
from typing import IO, Annotated

from pydantic import Field

from rainshed.errors import BadInputError
from rainshed.filters.content import short_digest
from rainshed.filters.contract import Input, Output, collector
from rainshed.filters.framing import bulletins_of
from rainshed.streams import blocks_of

LONGEST_BATCHED_BYTES = 10**8 - 1


def split_bulletins(product: Input) -> Iterator[Output]:
    """Split a collection into its bulletins, each framed by SOH and ETX."""
    for bulletin in bulletins_of(product):
        heading = bulletin.heading
        words = (heading.designator, heading.centre, heading.stamp)
        words_if_any = (heading.indicator or "", heading.awips_id or "")
        name = "_".join([*words, *words_if_any, short_digest(bulletin.blocks())])
        yield Output(name, bulletin.blocks())


@collector()
def wmo_batch(
    products: Sequence[Input],
    *,
    centre: Annotated[str, Field(pattern=r"^[A-Z][A-Z0-9]{3}$")] | None = None,
) -> Iterator[Output]:
    """Join bulletins into a WMO-386 FTP batch file. Any other product is passed on as it is."""
    is_text = True
    with TemporaryFile() as batch:
        for product in products:
            start = batch.tell()
            try:
                first_centre, is_all_text = _append(product, batch)
            except BadInputError:
                batch.truncate(batch.seek(start))
                yield Output(product.name, product.path, product.identifier, product.feed)
            else:
                centre, is_text = centre or first_centre, is_text and is_all_text
        if batch.tell():
            # A counter would give a second try at the same batch a second name.
            batch.seek(0)
            number = int(short_digest(blocks_of(batch)), 16) % 10**8
            batch.seek(0)
            yield Output(f"{centre}{number:08d}.{'a' if is_text else 'b'}", blocks_of(batch))


def _append(product: Input, batch: IO[bytes]) -> tuple[str, bool]:
    """Write a product's bulletins in format 00. Returns the first centre, and if all are text."""
    centre, is_text = "", True
    for bulletin in bulletins_of(product):
        if bulletin.size > LONGEST_BATCHED_BYTES:
            raise BadInputError(
                "a bulletin's length needs over eight digits", remedy="send it on its own"
            )
        batch.write(b"%08d00" % bulletin.size)
        batch.writelines(bulletin.blocks())
        centre, is_text = centre or bulletin.heading.centre, is_text and bulletin.is_text
    return centre, is_text
