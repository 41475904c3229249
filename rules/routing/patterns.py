"""Regular expressions in three dialects. RE2 runs them all, so no input can make one slow."""

import re
from collections.abc import Sequence

import re2

from rainshed.errors import RuleError

_SET_MEMORY_BYTES = 256 * 2**20
_POSIX_TOKEN = re.compile(
    r"(?P<bracket>\[\^?\]?(?:\[:\w+:\]|\[[.=].[.=]\]|[^\]])*\])"
    r"|(?P<repeat>[*+?]|\{\d*,\d*\}|\{\d+\})|\\.|.",
    re.DOTALL,
)
_BRACKET_ITEM = re.compile(r"(\[:\w+:\]|-)|\[[.=](.)[.=]\]|(.)", re.DOTALL)
_GLIBC_ESCAPES = {letter: f"\\{letter}" for letter in "wWsSbB"}
_GLIBC_ESCAPES |= {"<": r"\b", ">": r"\b", "`": "^", "'": "$"}
_JAVA_CLASSES = "Alnum|Alpha|ASCII|Blank|Cntrl|Digit|Graph|Lower|Print|Punct|Space|Upper|XDigit"
_JAVA_TOKEN = re.compile(rf"\\([pP])\{{({_JAVA_CLASSES})\}}|\\.|&&|.", re.DOTALL)


class Pattern:
    """A compiled pattern. `text` is what the operator wrote, and `source` is it in RE2's syntax."""

    def __init__(self, text: str, source: str | None = None, *, longest: bool = False) -> None:
        self.text = text
        self.source = (text if source is None else source).encode()
        options = _options()
        options.longest_match = longest
        try:
            self._compiled = re2.compile(self.source, options)
        except re2.error as error:
            cause = error.args[0].decode(errors="replace").partition(":")[0]
            if re.search(r"\(\?<?[=!]|\\[1-9]", text):
                cause = "look-arounds and back-references are not supported"
            raise _unusable(text, cause) from None
        self.group_count: int = self._compiled.groups

    def groups(self, subject: str) -> list[str] | None:
        """Return the match and then each group, or None. A group that took no part is empty."""
        if not (match := self._compiled.search(subject.encode())):
            return None
        return [group.decode(errors="replace") for group in (match[0], *match.groups(b""))]

    def fullmatch(self, subject: str) -> bool:
        return self._compiled.fullmatch(subject.encode(errors="replace")) is not None


class PatternSet:
    """Finds which of many patterns match, in one pass over the subject."""

    def __init__(self, patterns: Sequence[Pattern]) -> None:
        options = _options()
        options.max_mem = _SET_MEMORY_BYTES
        self._set = re2.Set.SearchSet(options)
        try:
            # RE2 reports running out of memory as no match, so add a pattern that always matches.
            for source in (*(pattern.source for pattern in patterns), b"^"):
                self._set.Add(source)
            self._set.Compile()
        except re2.error:
            raise RuleError("The patterns are too large to compile. Use fewer repeats.") from None

    def matching(self, subject: str) -> list[int]:
        """Return the indexes of the patterns that match, in order."""
        if not (found := self._set.Match(subject.encode())):
            raise MemoryError("RE2 could not run the table's patterns")
        return sorted(found)[:-1]


def posix(text: str) -> Pattern:
    """Compile a POSIX extended regular expression, as LDM and glibc read it."""
    atoms: list[str] = []
    open_groups: list[int] = []
    can_repeat = False
    for token in _POSIX_TOKEN.finditer(without_leading_wildcards(text)):
        if repeat := token["repeat"]:
            if not can_repeat:
                raise _unusable(text, f"nothing stands before {repeat} to be repeated")
            # In POSIX, `a+?` repeats `a+`. RE2 would take it for a lazy repeat.
            atoms[-1] = f"(?:{atoms[-1]}){repeat.replace('{,', '{0,')}"
            continue
        if token[0] == ")" and open_groups:
            start = open_groups.pop()
            atoms[start:] = ["".join(atoms[start:]) + ")"]
        else:
            open_groups += [len(atoms)] if token[0] == "(" else []
            atoms.append(_bracket(token[0]) if token["bracket"] else _posix_atom(text, token[0]))
        can_repeat = token[0] not in ("(", "|", "^", "$")
    return Pattern(text, "".join(atoms), longest=True)


def without_leading_wildcards(text: str) -> str:
    """Remove each leading `.*`, as LDM does, unless that is all of the pattern."""
    while text.startswith(".*") and len(text) > 2:
        text = text[2:]
    return text


def java(text: str) -> Pattern:
    """Compile a Java regular expression, as EDEX reads it."""
    pieces, in_brackets = [], False
    for token in _JAVA_TOKEN.finditer(text):
        piece = token[0]
        if token[2]:
            piece = f"[:{'^' * (token[1] == 'P')}{token[2].lower()}:]"
            piece = piece if in_brackets else f"[{piece}]"
        elif in_brackets and piece in ("[", "&&"):
            raise _unusable(text, "classes inside classes are not supported")
        elif piece in ("[", "]"):
            in_brackets = piece == "["
        pieces.append(piece)
    return Pattern(text, "".join(pieces))


def _posix_atom(text: str, token: str) -> str:
    if token in ("[", "{", "\\"):
        raise _unusable(text, f"its {token} is unfinished")
    if token in ("(", "|", "^", "$", "."):
        return token
    if re.fullmatch(r"\\[1-9]", token):
        raise _unusable(text, "back-references are not supported")
    return _GLIBC_ESCAPES.get(token[1:]) or _literal(token[-1])


def _bracket(token: str) -> str:
    opening = "[^" if token.startswith("[^") else "["
    items = _BRACKET_ITEM.findall(token[len(opening) : -1])
    return opening + "".join(kept or _literal(named or plain) for kept, named, plain in items) + "]"


def _literal(character: str) -> str:
    return character if character.isalnum() else f"\\x{{{ord(character):x}}}"


def _options() -> re2.Options:
    options = re2.Options()
    options.dot_nl = True
    options.log_errors = False
    return options


def _unusable(text: str, cause: str) -> RuleError:
    return RuleError(f"The pattern {text} cannot be used: {cause}. Rewrite it.")
