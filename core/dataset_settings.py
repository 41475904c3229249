"""The `[[dataset]]` sections of rainshed.toml."""

from typing import Annotated, Literal

from pydantic import BeforeValidator

from rainshed.sections import DatasetName, Section

Format = Literal["zarr", "hdf5"]


class DatasetSettings(Section):
    name: DatasetName
    format: Annotated[Format, BeforeValidator(lambda text: str(text).lower())] = "zarr"
