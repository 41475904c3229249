"""A message field that passes a product's dates from one Rainshed site to another.

Without it, the time at which a file merely arrived upstream would pass for its creation time.
"""

from datetime import datetime
from typing import Annotated, Any

from pydantic import AfterValidator, AwareDatetime, BaseModel, Field, ValidationError

from rainshed.named_dates import dates_of_folder
from rainshed.names import storable
from rainshed.product import CreatedFrom, Product, filing_path

FIELD = "rainshedDates"


def _in_range(time: datetime) -> datetime:
    if not 1900 <= time.year <= 2200:
        raise ValueError("its year is out of range")
    return time


class _DatesField(BaseModel):
    created: Annotated[AwareDatetime, AfterValidator(_in_range)]
    created_from: CreatedFrom
    modified: Annotated[AwareDatetime, AfterValidator(_in_range)] | None = None
    filed_under: Annotated[str, Field(max_length=255), AfterValidator(storable)] = ""


def written_dates(product: Product, *, with_folder: bool = False) -> dict[str, Any]:
    """Return the field's value for a product. Of a local path, only the date is disclosed."""
    path = filing_path(product.filed_under, product.folder * with_folder)
    return {
        "created": product.created.isoformat(),
        "created_from": product.created_from,
        "modified": product.modified and product.modified.isoformat(),
        "filed_under": " ".join(path[d.offset : d.stop] for d in dates_of_folder(path)[:1]),
    }


def read_dates(value: object, time: datetime | None = None) -> dict[str, Any]:
    """Return the field as arguments of `write_raw`, or just `time` if it is absent or damaged."""
    try:
        return _DatesField.model_validate(value).model_dump()
    except ValidationError:
        return {"created": time}
