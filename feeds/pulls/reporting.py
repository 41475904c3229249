"""Summarising the wanted fields that a pull did not find."""

from collections import Counter
from collections.abc import Sequence

from rainshed.feeds.pulls.downloading import PullResult
from rainshed.wording import counted


def unmatched_lines(results: Sequence[PullResult]) -> tuple[list[str], list[str]]:
    """Return messages for the wanted fields that no file had, and for those that only some had.

    The second kind is often harmless: step 0 has no precipitation.
    """
    read = [result for result in results if result.status != "lacking"]
    counts = Counter(wanted for result in read for wanted in set(result.unmatched))
    never, partly = [], []
    for wanted, count in sorted(counts.items()):
        if count == len(read):
            never.append(f"Nothing matches {wanted}. Check it against the files' index.")
        else:
            first = next(result.file.path for result in read if wanted in result.unmatched)
            partly.append(f"Nothing matches {wanted} in {counted(count, 'file')}, such as {first}.")
    return never, partly
