"""The base class and the value types that the sections of rainshed.toml share."""

import os
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, SecretStr

from rainshed.errors import RuleError, SettingsError
from rainshed.feed_types import checked_feed
from rainshed.names import checked_dataset

Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Count = Annotated[int, Field(ge=1)]


def checked_by(check: Callable[[str], str]) -> AfterValidator:
    """Make a pydantic validator of a function that raises SettingsError or RuleError."""

    def validate(text: str) -> str:
        try:
            return check(text)
        except (SettingsError, RuleError) as error:
            raise ValueError(str(error).rstrip(".")) from None

    return AfterValidator(validate)


def joined_by(separator: str) -> BeforeValidator:
    """Make a pydantic validator that turns a list of values, or a single one, into text."""

    def join(given: Any) -> str:
        values = given if isinstance(given, list | tuple) else [given]
        if not all(type(value) in (str, int, float) for value in values):
            raise ValueError('give a list, such as [0, 6], or text, such as "0/to/48/by/6"')
        return separator.join(map(str, values)).strip()

    return BeforeValidator(join)


def secret_of(written: SecretStr | None, variable: str | None, what: str) -> str | None:
    """Return the secret in an environment variable if one is named, or else the written one."""
    if not variable:
        return written.get_secret_value() if written else None
    if not (secret := os.environ.get(variable, "").strip()):
        raise SettingsError(f"The {what} is not set. Set {variable}.")
    return secret


# Lets one value stand for a list of one.
OneOrMore = BeforeValidator(lambda given: given if isinstance(given, list | tuple) else [given])
Texts = Annotated[tuple[str, ...], OneOrMore]
DatasetName = Annotated[str, checked_by(checked_dataset)]
Feed = Annotated[str, checked_by(checked_feed)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)
