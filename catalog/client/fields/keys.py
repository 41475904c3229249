"""The keywords that become dimensions, and comparisons of the keys of fields."""

from rainshed.catalog.index import Row

# Keywords whose values lie along a dimension, in the order of the dimensions.
AXIS_KEYWORDS = ("step", "levelist", "number", "direction", "frequency")
# Level types on which one level is a sample of the atmosphere, not part of a quantity's name.
VERTICAL_GRIDS = {"pl", "ml", "pt"}


def param_of(row: Row) -> str:
    return str(row["key"]["param"])


def key_without(row: Row, *keywords: str) -> frozenset[tuple[str, str]]:
    """Return a field's key in a form that can be hashed, leaving out these keywords."""
    return frozenset(pair for pair in row["key"].items() if pair[0] not in keywords)
