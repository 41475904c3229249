"""The `[[repository]]` and `[ftp]` sections of rainshed.toml: places that providers write to."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from zoneinfo import available_timezones

from pydantic import AfterValidator, Field

from rainshed.errors import SettingsError
from rainshed.locations import REPOSITORY, checked_location
from rainshed.sections import DatasetName, Seconds, Section

if TYPE_CHECKING:
    from rainshed.settings import Settings


def _zone(name: str) -> str:
    known = {zone.lower(): zone for zone in available_timezones()} | {"utc": "UTC"}
    if not (zone := known.get(name.strip().lower())):
        raise ValueError("it must be a time zone's name, such as Europe/Oslo or UTC")
    return zone


class RepositorySettings(Section):
    name: str = Field(pattern=r"^\w[\w.+-]*$")
    path: Annotated[str, Field(pattern=r"\S"), AfterValidator(checked_location)]
    dataset: DatasetName | None = None
    watch: bool = True
    poll_seconds: float = Field(60, ge=0.1, le=366 * 86400)
    quiet_seconds: Seconds = 5

    @property
    def root(self) -> str:
        return REPOSITORY + self.name


class FtpSettings(Section):
    path: Path | None = None
    time_zone: Annotated[str, AfterValidator(_zone)] = "UTC"
    poll_seconds: float = Field(30, ge=0.1, le=1800)
    is_local: bool = True


def own_places(settings: "Settings") -> list[str]:
    """Where Rainshed moves and deletes files, so that no repository may be there."""
    places = [settings.roots[name] for name in ("raw", "store", "quarantine")]
    places += [str(settings.home / name) for name in ("postgres", "prefect", "run", "rules")]
    places += [str(folder.path) for folder in settings.watched if folder.remove]
    return places + ([str(settings.path(settings.ftp.path))] if settings.ftp.path else [])


def check_places(settings: "Settings", file: Path) -> None:
    names = [each.name for each in settings.repository]
    taken = own_places(settings) if names else []
    for each in settings.repository:
        if names.count(each.name) > 1:
            raise SettingsError(f"{file}: two repositories are named {each.name}. Rename one.")
        place = Path(settings.roots[each.root])
        for other in taken:
            if place.is_relative_to(other) or Path(other).is_relative_to(place):
                raise SettingsError(
                    f"{file}: the repository {each.name} overlaps {other}. Give it a place of its "
                    "own."
                )
        taken.append(settings.roots[each.root])
