"""The `[[dataset]]` sections of rainshed.toml."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from rainshed.config.sections import DatasetName, Section, joined_by
from rainshed.config.sizes import Size

Format = Literal["zarr", "hdf5"]
Values = Annotated[str, joined_by("/")]


class ExpectedFields(Section):
    """The fields that a run should have: one for every combination of these values.

    A key that is left out may have any value.
    """

    params: Values | None = None
    steps: Values | None = None
    members: Values | None = None
    levels: Values | None = None
    levtype: Values | None = None


class DatasetSettings(ExpectedFields):
    name: DatasetName
    format: Annotated[Format, BeforeValidator(lambda text: str(text).lower())] = "zarr"
    most_size: Size | None = Field(None, gt=0)
    restricted: bool = False
    expect: tuple[ExpectedFields, ...] = ()
    cycles: Values | None = None
    late_after_minutes: float | None = Field(None, gt=0, le=366 * 24 * 60)
    silent_after_minutes: float | None = Field(None, ge=0, le=366 * 24 * 60)

    @property
    def blocks(self) -> list[ExpectedFields]:
        """The sets of fields that a run should have. Each `expect` inherits steps and members."""
        own = {key: value for key in ExpectedFields.model_fields if (value := getattr(self, key))}
        shared = {key: own[key] for key in ("steps", "members") if key in own}
        further = [shared | block.model_dump(exclude_none=True) for block in self.expect]
        is_a_block = own != shared if further else bool(own)
        return [ExpectedFields(**block) for block in ([own] if is_a_block else []) + further]

    @model_validator(mode="after")
    def _check_lateness(self) -> Self:
        if self.cycles and self.late_after_minutes is None:
            raise ValueError("cycles needs late_after_minutes, to say when each is due")
        if self.late_after_minutes and not self.blocks:
            raise ValueError("late_after_minutes needs steps, members, params or levels to expect")
        return self
