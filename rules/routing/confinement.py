"""Refusing actions in which text from a product would leave a folder, or be run as code."""

import re
from collections.abc import Sequence
from itertools import takewhile

from rainshed.rules.routing.actions import Execute, NoOp, Option, Pipe, Write
from rainshed.rules.routing.templates import Match, Piece, Template, joined

_INTERPRETER = re.compile(r"(?:a|ba|c|da|fi|k|mk|tc|z)?sh|su|runuser|flock|perl|ruby|python[\d.]*")
_CODE_FOLLOWS = re.compile(r"-[A-Za-z]*[ceE]|--command")
# These make code of any of their words.
_ALL_CODE = {"ssh", "rsh", "watch", "parallel", "awk", "gawk", "sed", "env -S"}
_HARMLESS_IN_CODE = re.compile(r"[A-Za-z0-9_.,:+/-]*")


def confined_write(pieces: Sequence[Piece], options: tuple[Option, ...]) -> Write | NoOp:
    """Return a write to this path, or a refusal if the path would leave the entry's folder.

    The entry's folder is the part of the path before the first piece that came from the product.
    """
    path = joined(pieces)
    own = joined(list(takewhile(lambda piece: not piece.is_outside, pieces)))
    if not any(piece.is_outside for piece in pieces) and not path.endswith("/"):
        return Write(path, path, options)
    within = own[: own.rfind("/") + 1]
    below = path[len(within) :].split("/")
    if ".." in below:
        return _refusal(f"the path {path} would leave its entry's folder")
    if below[-1] in ("", "."):
        return _refusal(f"the path {path} names no file")
    return Write(within + "/".join(filter(None, below)), within, options)


def confined_command(
    kind: type[Pipe | Execute],
    templates: Sequence[Template],
    options: tuple[Option, ...],
    match: Match,
) -> Pipe | Execute | NoOp:
    """Return a command with its substitutions made, or a refusal if an argument is unsafe."""
    words: list[str] = []
    for template in templates:
        pieces = template.pieces(match)
        if cause := _why_unsafe(pieces, words, match):
            return _refusal(f"{cause} in the argument {joined(pieces)!r}")
        words.append(joined(pieces))
    if kind is Pipe:
        return Pipe(tuple(words), options)
    return Execute(tuple(words), options, " ".join(template.text for template in templates))


def _why_unsafe(pieces: Sequence[Piece], earlier: Sequence[str], match: Match) -> str | None:
    """Return why an argument is unsafe, or None. `earlier` are the words before it."""
    outside = [index for index, piece in enumerate(pieces) if piece.is_outside and piece.text]
    if not outside:
        return None
    own = joined(pieces[: outside[0]])
    if ".." in re.split(r"[/=<>\s]", joined(pieces)[own.rfind("/") + 1 :]):
        return "the identifier would put .."
    if not own and pieces[outside[0]].text.startswith("-") and "--" not in earlier:
        return "the identifier would make an option"
    is_slash_meant = re.search(r"(?:^|[(^|])\\?/", match.pattern.text)
    for index in outside:
        starts_path = re.search(r"(?:^|^-\w|[=<>\s'\"])$", joined(pieces[:index]))
        if starts_path and pieces[index].text.startswith("/") and not is_slash_meant:
            return "the identifier would make an absolute path"
        if is_code(earlier) and not _HARMLESS_IN_CODE.fullmatch(pieces[index].text):
            return "the identifier would be read as code"
    return None


def is_code(earlier: Sequence[str]) -> bool:
    """Tell whether the word after these is a script, as in `sh -c`."""
    programs = [word.rpartition("/")[2] for word in earlier]
    if _ALL_CODE.intersection([*programs, " ".join(programs[-2:])]):
        return True
    options = takewhile(lambda word: word.startswith("-"), reversed(earlier))
    return any(map(_CODE_FOLLOWS.fullmatch, options)) and any(map(_INTERPRETER.fullmatch, programs))


def _refusal(cause: str) -> NoOp:
    return NoOp(f"refused, since {cause}; narrow the entry's pattern", is_fault=True)
