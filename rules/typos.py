"""Telling whether a name that matches nothing may be a misspelling of one that exists."""

import re

from rapidfuzz.distance import LCSseq

_LOOKALIKES = str.maketrans("oil", "011")
_SEPARATOR = re.compile(r"[\W_]+")
_CHARACTERS_PER_FURTHER_EDIT = 8
# Most short codes are one character from several others: N0B, N0G, N1B.
_LONGEST_SHORT_CODE = 3


def resembles(typed: str, name: str, *, is_code: bool = False) -> bool:
    """Tell whether two names differ only in punctuation, by a typing error, or by last words.

    `typed` may hold `*`. With `is_code`, last words count as a difference, and a short name must
    have the same characters.
    """
    if "*" in typed:
        longest = _normalized(max(typed.split("*"), key=len))
        plain, size = _normalized(name), len(longest)
        starts = range(len(plain) if typed.startswith("*") else 1)
        parts = (plain[at : at + size + more] for at in starts for more in (-1, 0, 1))
        return bool(longest) and any(_is_close(longest, part, is_code=True) for part in parts)
    shorter, longer = sorted((_SEPARATOR.split(each.casefold()) for each in (typed, name)), key=len)
    is_start = not is_code and longer[: len(shorter)] == shorter
    return is_start or _is_close(_normalized(typed), _normalized(name), is_code)


def _normalized(text: str) -> str:
    return _SEPARATOR.sub("", text.casefold()).translate(_LOOKALIKES)


def _is_close(one: str, other: str, is_code: bool) -> bool:
    length = max(len(one), len(other))
    if length <= (_LONGEST_SHORT_CODE if is_code else 1):
        return bool(length) and sorted(one) == sorted(other)
    allowed = 1 + length // _CHARACTERS_PER_FURTHER_EDIT
    # difflib would not do: it takes `msms` to be two edits from `mrms`.
    return LCSseq.distance(one, other, score_cutoff=allowed) <= allowed
