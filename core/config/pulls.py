"""The `[pulling]`, `[[pull]]` and `[[feed]]` sections, and what a preset shares with them."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    AliasChoices,
    BeforeValidator,
    Field,
    SecretStr,
    model_validator,
)

from rainshed.config.sections import (
    DatasetName,
    Feed,
    OneOrMore,
    Section,
    joined_by,
)

CommaSeparated = Annotated[str, joined_by(","), Field(max_length=10_000)]
Minutes = Annotated[float, Field(ge=0, le=366 * 24 * 60)]
# They may hold passwords.
Urls = Annotated[tuple[SecretStr, ...], OneOrMore]
Index = Annotated[
    Literal[".idx", ".index"], BeforeValidator(lambda text: "." + str(text).lower().lstrip("."))
]


class Layout(Section):
    """Where a source keeps its files: model runs if it has `cycles`, or else a folder to list."""

    mirrors: Urls = ()
    path: str = Field("*", min_length=1, max_length=1000)
    pattern: str = Field("", max_length=2000)
    stamp: str | None = Field(None, max_length=100)
    index: Index | None = None
    cycles: CommaSeparated | None = None
    steps: CommaSeparated | None = None
    members: CommaSeparated | None = None
    options: dict[str, CommaSeparated] = Field(default_factory=dict)
    dataset: DatasetName | None = None
    feed: Feed | None = None
    anonymous: bool = False
    late_after_minutes: Minutes = 60


class PullSettings(Layout):
    """A `[[pull]]`.

    With a preset, `cycles`, `steps` and `members` choose among the preset's. Other keys replace the
    preset's values.
    """

    name: str = Field("", pattern=r"^[\w.-]*$", max_length=100)
    preset: str | None = None
    url: SecretStr | None = None
    param: CommaSeparated | None = Field(None, validation_alias=AliasChoices("param", "params"))
    levels: CommaSeparated | None = None
    bbox: CommaSeparated | None = Field(None, validation_alias=AliasChoices("bbox", "box"))
    user: str | None = None
    password: SecretStr | None = None
    password_variable: str | None = None
    key_file: Path | None = None
    known_hosts: Path | None = None
    endpoint: str | None = Field(None, pattern=r"^https?://[^@\s]+$")
    every_seconds: float = Field(120, ge=1, le=31 * 86400)
    quiet_seconds: float = Field(5, ge=0, le=3600)
    backlog_minutes: Minutes = 60
    retry_minutes: Minutes = 24 * 60
    silent_after_minutes: Minutes | None = None
    downloads: int = Field(4, ge=1, le=64)

    @property
    def called(self) -> str:
        """The pull's name, which defaults to its dataset or its preset."""
        return self.name or self.dataset or (self.preset or "").strip().lower()

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if not (self.preset or self.url or self.mirrors):
            raise ValueError('give a preset, such as "gfs", or the url of a folder')
        if not self.called:
            raise ValueError("give it a name")
        return self


def _host_name(text: str) -> str:
    if not re.fullmatch(r"[\w-]+(\.[\w-]+)*", text):
        raise ValueError('give a host or a domain with no scheme or port, such as "data.example"')
    return text.lower()


class PullingSettings(Section):
    """What all the pulls of a site share."""

    requests_per_minute: dict[
        Annotated[str, AfterValidator(_host_name)], Annotated[int, Field(ge=1, le=10**9)]
    ] = Field(default_factory=dict)


class FeedSettings(Section):
    name: Feed
    silent_after_minutes: Minutes
