"""Recognising the indexes, checksum files and notes that providers put beside their data."""

import re

from rainshed.decoders.envelopes import is_text, preamble
from rainshed.decoders.registry import BUILT_IN

_END = r"(?:\.txt|\.asc)?(?:\.gz|\.bz2)?(?::.*)?\Z"  # A Sundew name goes on after a colon.
_INDEX_NAME = re.compile(rf"[._](?:idx|index|inv|gbx\d|ncx\d?){_END}", re.IGNORECASE)
_CHECKSUM_NAME = re.compile(
    r"(?:\A|[._-])(?:md5|sha\d{0,3}|b2|blake2b?|ck|check|hash(?:es)?|crc(?:32)?|sfv)"
    rf"(?:[._-]?sums?)?{_END}|\A(?:md5|sha\d{{0,3}}|check)sums?[._-]|\A(?:tag)?manifest{_END}",
    re.IGNORECASE,
)
_NOTE_NAME = re.compile(
    r"(?:\A|[._-])(?:read_?me|licen[cs]e|copying|copyright|citation|provenance)(?:[._-]|\Z)",
    re.IGNORECASE,
)
_INDEXES = (
    rb"\s*\d+(?:\.\d+)?:\d+:[dD]=\d{8}",  # wgrib and wgrib2
    rb'\s*\{[^\n]*"_offset"\s*:\s*\d',  # ECMWF's open data
    rb"\x07(?:GRB|BFR)IDX\d",  # ecCodes
    rb"(?s:\x80[\x02-\x05].{1,16}cfgrib\.messages)",  # cfgrib's pickle, which is never loaded
    rb"!GFHDR!",  # NCEP's grbindex and grb2index
    rb"Grib[12](?:Index|Collectio|Partition)",  # netCDF-Java
)
_INDEX = re.compile(b"|".join(_INDEXES))
_DIGEST = re.compile(
    rb"\b[0-9a-f]{32,128}\b"  # md5sum, sha256sum and their like, in any layout
    rb"|\A\d{1,10} \d+(?: |\r?\n|\Z)"  # cksum
    rb"|^[^;\n]+ [0-9a-f]{8}\r?\n(?:[^;\n]+ [0-9a-f]{8}\s*)*\Z",  # SFV
    re.IGNORECASE | re.MULTILINE,
)


def sidecar_kind(name: str, head: bytes) -> str | None:
    """Return what a file is, in words, if both its name and its first bytes show a sidecar."""
    head = head.removeprefix(b"\xef\xbb\xbf")
    if _INDEX_NAME.search(name) and _INDEX.match(head):
        return "an index of a GRIB file"
    if _CHECKSUM_NAME.search(name) and is_text(head) and _DIGEST.search(head):
        return "a checksum file"
    return None


def is_note(name: str, head: bytes) -> bool:
    """Tell whether a file is a README, a licence or the like, which no built-in decoder reads."""
    if not (_NOTE_NAME.search(name) and (is_text(head) or head.startswith(b"%PDF-"))):
        return False
    return preamble(head) is None and not any(each.recognises(head) for each in BUILT_IN)
