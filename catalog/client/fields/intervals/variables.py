"""Gives planned rows what a variable needs: where to read them, and attributes."""

from collections.abc import Mapping, Sequence
from typing import Any

from rainshed.catalog.client.fields.combinations import Combination, is_never_negative
from rainshed.catalog.index import FieldAddress, Row
from rainshed.rules.steps import TOTAL


def source_of(row: Row, attributes: Mapping[str, Any]) -> FieldAddress | Combination:
    """Return where a field is read from: its own place, or those of its terms."""
    terms = tuple((weight, FieldAddress.of(term)) for weight, term in row.get("terms", [(1, row)]))
    if len(terms) == 1:
        return terms[0][1]
    is_difference = any(weight < 0 for weight, _ in terms)
    return Combination(terms, row["method"], is_difference and is_never_negative(attributes))


def interval_attributes(rows: Sequence[Row], attributes: Mapping[str, Any]) -> dict[str, str]:
    """Say what a sum, a mean or an extreme is taken over."""
    if not (method := rows[0].get("method")):
        return {}
    interval, *others = {row["key"].get("interval") for row in rows}
    if others:
        extent = "over intervals of different lengths"
    elif interval == TOTAL:
        extent = "from the start of the run"
    else:
        extent = f"over the preceding {interval}"
    methods = attributes.get("cell_methods", "")
    return {
        "cell_methods": methods if "time:" in methods else f"time: {method} {methods}".strip(),
        "comment": f"{method.capitalize()} {extent}.",
    }
