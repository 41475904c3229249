"""The presets: those that come with Rainshed, and the site's own."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field, ValidationError

from rainshed.config.pulls import CommaSeparated, Layout, Minutes
from rainshed.config.sections import Section
from rainshed.config.settings import parse_toml
from rainshed.errors import RuleError
from rainshed.findings import SourceLocation
from rainshed.rules.files import option_faults, read_packaged, read_rule_file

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
    file = rules / PRESETS_FILE
    tables = parse_toml(read_packaged(f"pulls/{PRESETS_FILE}"), Path(PRESETS_FILE))
    for name, own in parse_toml(read_rule_file(file) or "", file).items():
        if not isinstance(own, dict):
            raise RuleError(
                f"{name} is in no preset. Start each with its name, as [gfs].",
                location=SourceLocation(file),
            )
        tables[name] = _changed(tables.get(name, {}), own)
    presets = {}
    for name, table in tables.items():
        try:
            presets[name] = Preset.model_validate(table)
        except ValidationError as error:
            known = [*Preset.model_fields, *Variation.model_fields, "except"]
            raise RuleError(
                f"{name}: {option_faults(error, known)}", location=SourceLocation(file)
            ) from None
        if not presets[name].mirrors:
            raise RuleError(
                f"{name} has no mirrors. Give a list of URLs.", location=SourceLocation(file)
            )
    return presets


def _changed(packaged: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    table = packaged | own
    if "path" in own and "except" not in own:
        table["except"] = [each for each in table.get("except", ()) if "path" not in each]
    if isinstance(own.get("options"), dict):
        table["options"] = packaged.get("options", {}) | own["options"]
    return table
