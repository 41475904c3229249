"""Telling a steady feed from lone files and short bursts."""

import time
from collections import Counter
from collections.abc import Callable

# A flow run costs as much as a few hundred bulletins, so from this rate runs would never pause.
STEADY_PER_SECOND = 5
_SECONDS = 2


class ArrivalRate:
    """The number of files that were queued for ingest in each of the last few seconds."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._by_second = Counter[int]()

    def add(self, files: int) -> None:
        now = int(self._clock())
        self._by_second = Counter({s: self._by_second[s] for s in range(now - _SECONDS, now + 1)})
        self._by_second[now] += files

    def is_steady(self) -> bool:
        """Tell whether each of the last complete seconds had many files."""
        now = int(self._clock())
        return all(self._by_second[s] >= STEADY_PER_SECOND for s in range(now - _SECONDS, now))
