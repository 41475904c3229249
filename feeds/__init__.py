"""The ways in and out. `Inserter` is the one for programs."""

from rainshed.feeds.inserting import Inserter

__all__ = ["Inserter"]
