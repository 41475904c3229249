"""The presets: those that come with Rainshed, and the site's own."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from rainshed.config.pulls import CommaSeparated, Layout, Minutes
from rainshed.config.sections import Section
from rainshed.config.toml import parse_toml
from rainshed.errors import RuleError
from rainshed.findings import SourceLocation
from rainshed.rules.files import (
    TomlFile,
    errors_at,
    read_packaged,
    validated,
)

PRESETS_FILE = "presets.toml"

Time = Annotated[datetime, AfterValidator(lambda time: time.replace(tzinfo=time.tzinfo or UTC))]


class Variation(Section):
    """What differs for the runs that meet `cycles`, `before`, `options` and `members`.

    `late_after_minutes` applies to a pull that wants a step which only this variation has.
    """

    cycles: CommaSeparated | None = None
    before: Time | None = None
    options: dict[str, CommaSeparated] = Field(default_factory=dict)
    members: CommaSeparated | None = None
    path: str | None = None
    values: dict[str, str] = Field(default_factory=dict)
    steps: CommaSeparated | None = None
    late_after_minutes: Minutes | None = None


class Preset(Layout):
    """A provider's file layout. `values` fill the path like options, but users cannot set them."""

    about: str = ""
    values: dict[str, str] = Field(default_factory=dict)
    variations: tuple[Variation, ...] = Field((), alias="except")


def load_presets(rules: Path) -> dict[str, Preset]:
    tables = parse_toml(read_packaged(f"pulls/{PRESETS_FILE}"), Path(PRESETS_FILE))
    own, presets = TomlFile(file := rules / PRESETS_FILE).content, {}
    for name in tables | own:
        with errors_at(SourceLocation(file), name):
            if not isinstance(changes := own.get(name, {}), dict):
                raise RuleError("it is in no preset. Start each with its name, as [gfs].")
            presets[name] = validated(Preset, _changed(tables.get(name, {}), changes))
            if not presets[name].mirrors:
                raise RuleError("it has no mirrors. Give a list of URLs.")
    return presets


def _changed(packaged: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    table = packaged | own
    if "path" in own and "except" not in own:
        table["except"] = [each for each in table.get("except", ()) if "path" not in each]
    if isinstance(own.get("options"), dict):
        table["options"] = packaged.get("options", {}) | own["options"]
    return table
