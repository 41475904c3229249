"""A picture of a file. Nothing imports matplotlib until one is drawn."""

from rainshed.server.pictures.subjects import choices

__all__ = ["choices"]
