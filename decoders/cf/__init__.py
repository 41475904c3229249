"""The CF conventions, for a tree from any decoder, whether its values are raw or decoded."""

from rainshed.decoders.cf.description import describe

__all__ = ["describe"]
