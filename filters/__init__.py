"""Products to products. These names are all that a filter of your own needs."""

from rainshed.errors import BadInputError
from rainshed.filters.contract import Input, Output, collector

__all__ = ["BadInputError", "Input", "Output", "collector"]
