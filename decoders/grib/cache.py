"""An LRU cache with explicit keys, for results whose arguments `lru_cache` cannot hash."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

Value = TypeVar("Value")


class LruCache(Generic[Value]):
    """An LRU cache of values whose weights add up to at most `capacity`.

    Two threads may both compute a value, which does no harm.
    """

    def __init__(self, capacity: int, weight: Callable[[Value], int] | None = None) -> None:
        self._capacity = capacity
        self._weight = weight
        self._values: OrderedDict[Hashable, Value] = OrderedDict()

    def get(self, key: Hashable, make: Callable[[], Value]) -> Value:
        value = self._values.pop(key, None)
        is_new = value is None
        value = self._values[key] = make() if value is None else value
        while is_new and self._total() > self._capacity:
            self._values.popitem(last=False)
        return value

    def _total(self) -> int:
        if self._weight is None:
            return len(self._values)
        return sum(map(self._weight, [*self._values.values()]))
