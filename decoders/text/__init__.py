"""Text bulletins: each is kept whole, and the reports of the forms that we know are read."""

import re
from collections.abc import Iterator
from datetime import datetime

from rainshed.decoders.contract import Format, Item, Source
from rainshed.errors import BadInputError
from rainshed.findings import Finding
from rainshed.headings import Heading
from rainshed.reports import Bulletin

LARGEST_TEXT_BYTES = 16 * 2**20
_NAMED_IN_A_FINDING = 10

_FIRST_WORDS = {"METAR": "metar", "SPECI": "metar", "TAF": "taf"}
_FIRST_WORDS |= dict.fromkeys(("AAXX", "BBXX", "OOXX"), "synop")
_DESIGNATORS = {"SA": "metar", "SP": "metar", "FT": "taf", "FC": "taf"}
_DESIGNATORS |= dict.fromkeys(("SM", "SI", "SN"), "synop")
_WITHOUT_A_HEADING = re.compile(
    rb"(?:\xef\xbb\xbf)?\s*(?:(?:METAR|SPECI|TAF|[ABO]{2}XX)\s+[A-Z0-9\s]{3,20}?\d{5}"
    rb"|[A-Z][A-Z0-9]{3} \d{6}Z )"
)
_BARE_TAF = re.compile(r"\w{4} \d{6}Z \d{4}/\d{4} ")


class BulletinDecoder:
    name = "bulletin"
    format = Format(
        "WMO text bulletins; METAR, SPECI, SYNOP, SHIP, TAF and VTEC are parsed",
        "bulletins, observations, forecasts and warnings",
        "metar, pymetdecoder",
    )

    def recognises(self, head: bytes) -> bool:
        """Reports with no heading. Any other text is ours only if it has one."""
        return _WITHOUT_A_HEADING.match(head) is not None

    def decode(self, source: Source) -> Iterator[Item]:
        from rainshed.decoders.text import metar, synop, taf, vtec
        from rainshed.decoders.text.collective import Collective

        if source.path.stat().st_size > LARGEST_TEXT_BYTES:
            raise BadInputError(
                f"its text is over the limit of {LARGEST_TEXT_BYTES >> 20} MiB for one bulletin; "
                "split it"
            )
        body = source.path.read_bytes().decode("utf-8-sig", errors="backslashreplace")
        body = re.sub(r"\r*\n|\r+", "\n", body).rstrip("\n\x03\0 ")
        heading, time = source.heading, source.received
        if heading:
            try:
                time = vtec.issue_time(heading.stamp, body, source.received)
            except ValueError as error:
                yield Finding("warn", "time", f"{error}, so it is filed under its time of arrival")

        form = _form(heading, body) or ("warnings" if vtec.is_in(body) else "text")
        collective = Collective(body, heading, time)
        readers = {"metar": metar, "synop": synop, "taf": taf, "warnings": vtec}
        if form in readers:
            yield from readers[form].read(collective)
        if unparsed := collective.unparsed:
            named = [f"{text[:60]!r} ({cause})" for text, cause in unparsed[:_NAMED_IN_A_FINDING]]
            yield Finding(
                "warn",
                "report",
                f"{len(unparsed)} of its {collective.reports} reports cannot be parsed, and are "
                f"kept only in its text: {'; '.join(named)}",
            )
        yield from collective.findings()
        yield _whole(form, heading, time, body, [text for text, _ in unparsed])


def _form(heading: Heading | None, body: str) -> str | None:
    start = body.lstrip()[:40]
    if form := _FIRST_WORDS.get(next(iter(start.split()), "")):
        return form
    if heading:
        return _DESIGNATORS.get(heading.designator[:2])
    return "taf" if _BARE_TAF.match(start) else "metar"


def _whole(
    form: str, heading: Heading | None, time: datetime, body: str, unparsed: list[str]
) -> Bulletin:
    if not heading:
        return Bulletin(form, time, None, None, None, body, unparsed)
    text = "\n".join(filter(None, (str(heading), heading.awips_id, body)))
    return Bulletin(form, time, str(heading), heading.centre, heading.awips_id, text, unparsed)
