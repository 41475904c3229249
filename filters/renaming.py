"""The same bytes under another name."""

import re
from typing import Annotated, Any

import re2
from pydantic import AfterValidator

from rainshed.errors import BadInputError, RuleError
from rainshed.feed_types import checked_feed
from rainshed.filters.contract import Input, Output

_REFERENCE = re.compile(r"\\(?:([0-9])|g<(\w+)>)")


def _compiled(pattern: str) -> Any:
    """Compile a pattern with RE2, so that no name from outside can make a match slow."""
    options = re2.Options()
    options.log_errors = False
    return re2.compile(pattern, options)


def _valid_pattern(pattern: str) -> str:
    try:
        _compiled(pattern)
    except re2.error as error:
        fault = error.args[0].decode(errors="replace")
        raise ValueError(f"it is not an RE2 pattern ({fault})") from None
    return pattern


def _valid_feed(feed: str) -> str:
    try:
        return checked_feed(feed)
    except RuleError as error:
        raise ValueError(str(error)) from None


def rename(
    product: Input,
    *,
    pattern: Annotated[str, AfterValidator(_valid_pattern)],
    to: str,
    feed: Annotated[str, AfterValidator(_valid_feed)] | None = None,
) -> Output:
    """Replace each match of `pattern` in the name with `to`, where `\\1` is the first group."""
    try:
        name = _compiled(pattern).sub(lambda match: _expanded(to, match), product.name)
    except IndexError:
        raise BadInputError(
            f"'{to}' has a group that '{pattern}' lacks", remedy="correct the filter's `to`"
        ) from None
    if not name.rpartition("/")[2]:
        raise BadInputError(
            "renaming leaves it with no name", remedy="correct the filter's `pattern` or `to`"
        )
    return Output(name, product.path, feed=feed)


def _expanded(template: str, match: Any) -> str:
    """Fill in a replacement's groups. RE2's own expansion garbles text that is not ASCII."""

    def group(reference: re.Match[str]) -> str:
        label = reference[1] or reference[2]
        return match[int(label) if label.isdecimal() else label] or ""

    return _REFERENCE.sub(group, template)
