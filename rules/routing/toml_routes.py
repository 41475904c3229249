"""The `[[route]]` and `[filters.NAME]` sections of rainshed.toml."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from rainshed.config.sections import DatasetName, Section
from rainshed.config.settings import RULE_SECTIONS, Settings
from rainshed.errors import RuleError
from rainshed.feed_types import feed_mask
from rainshed.findings import SourceLocation
from rainshed.rules.files import (
    TomlFile,
    collecting_faults,
    validated,
)
from rainshed.rules.routing import actions
from rainshed.rules.routing.actions import OPTIONS, Action, Option
from rainshed.rules.routing.commands import CommandTemplate
from rainshed.rules.routing.confinement import confined_write
from rainshed.rules.routing.patterns import Pattern
from rainshed.rules.routing.placement import Destination, Placement, anchored, without_suffix
from rainshed.rules.routing.table import (
    INGEST_FILTERS,
    ActionTemplate,
    Entry,
    FilterUse,
    RoutingTable,
)
from rainshed.rules.routing.templates import Match, Piece, Template

Lower = Annotated[str, AfterValidator(str.lower)]
Text = Annotated[str, Field(min_length=1)]


class _Route(Section):
    """The keys that every route has. Used directly, it is the action noop."""

    action: Lower
    feed: str = "ANY"
    pattern: str | None = None
    name: str | None = None
    exclude: str | None = None
    made_by: Lower | None = None
    ingest: bool | None = None

    def entry(self, place: SourceLocation) -> Entry:
        if self.pattern is not None and self.name is not None:
            raise RuleError("It has both pattern and name. Keep one.")
        matches: Literal["identifier", "name"] = "identifier" if self.name is None else "name"
        pattern = Pattern(self.name or self.pattern or ".*")
        exclusions = [Pattern(self.exclude)] if self.exclude else []
        mask = feed_mask(self.feed)
        plans = self.plans(pattern)
        ingests = any(isinstance(plan, actions.Ingest) for plan in plans)
        if self.ingest is False:
            if ingests:
                raise RuleError("It ingests, but has ingest = false. Remove one or the other.")
            plans.append(actions.NO_INGEST)
        elif self.ingest:
            raise RuleError('ingest can only be false. To ingest, use action = "ingest".')
        return Entry(place, pattern, plans, mask, exclusions, self.made_by, matches)

    def plans(self, pattern: Pattern) -> list[ActionTemplate]:
        return [actions.NoOp()]


class _Ingest(_Route):
    decoder: Lower | None = None
    dataset: DatasetName | None = None

    def plans(self, pattern: Pattern) -> list[ActionTemplate]:
        return [actions.Ingest(self.decoder, self.dataset)]


class _WithOptions(_Route):
    options: list[Lower] = Field(default_factory=list)

    def checked_options(self) -> tuple[Option, ...]:
        known = OPTIONS[self.action.removeprefix("stdio")]
        for option in self.options:
            if option.lstrip("-") not in known:
                raise RuleError(f"{option} is no option of {self.action}. Use {', '.join(known)}.")
        return tuple(Option(option.lstrip("-")) for option in self.options)


class _File(_WithOptions):
    path: Text
    drop_suffix: str = ""

    def plans(self, pattern: Pattern) -> list[ActionTemplate]:
        path, options = _template(self.path, pattern), self.checked_options()

        def write(match: Match) -> Action:
            *pieces, last = path.pieces(match)
            shortened = Piece(without_suffix(last.text, self.drop_suffix), last.is_outside)
            return confined_write([*pieces, shortened], options)

        return [write, *([actions.Ingest()] if Option.EDEX in options else [])]


class _Command(_WithOptions):
    command: list[str] = Field(min_length=1)

    def plans(self, pattern: Pattern) -> list[ActionTemplate]:
        templates = [_template(word, pattern) for word in self.command]
        kind = actions.Pipe if self.action == "pipe" else actions.Execute
        return [CommandTemplate(kind, templates, self.checked_options())]


class _Filter(_Route):
    filter: Lower
    key: str = ""
    count: int = Field(1000, ge=1, le=100_000)
    seconds: float = Field(600, gt=0, le=31 * 86400)

    def plans(self, pattern: Pattern) -> list[ActionTemplate]:
        key = _template(self.key, pattern)
        return [lambda m: actions.RunFilter(self.filter, key.expand(m), self.count, self.seconds)]


class _Deployment(_Route):
    deployment: str

    def plans(self, pattern: Pattern) -> list[ActionTemplate]:
        if not re.fullmatch(r"[^/]+/[^/]+", self.deployment):
            raise RuleError("Name the deployment as flow/deployment.")
        return [actions.RunDeployment(self.deployment)]


class _Where(Section):
    directory: Text | None = None
    mirror: bool = False
    strip: Annotated[int, Field(ge=0)] | str = 0
    flatten: str | None = None
    filename: str = "None"
    drop_suffix: str = ""

    def destination(self, pattern: Pattern) -> Destination:
        if not self.directory:
            raise RuleError("It accepts files but has no directory. Add one.")
        strip = Pattern(self.strip) if isinstance(self.strip, str) else self.strip
        directory = _template(self.directory, pattern)
        return Destination(
            directory, self.mirror, strip, self.flatten, self.filename, self.drop_suffix
        )


class _PlaceRule(_Where):
    accept: str | None = None
    reject: str | None = None


class _Place(_Route, _Where):
    rules: list[_PlaceRule] = Field(default_factory=list)
    accept_unmatched: bool = True

    def plans(self, pattern: Pattern) -> list[ActionTemplate]:
        rules: list[tuple[Pattern, Destination | None]] = []
        for rule in self.rules:
            if (rule.accept is None) == (rule.reject is None):
                raise RuleError("Give each of its rules either accept or reject.")
            own = anchored(rule.accept or rule.reject or "")
            where = self.model_copy(update=rule.model_dump(exclude_unset=True))
            rules.append((own, where.destination(own) if rule.reject is None else None))
        takes_the_rest = self.accept_unmatched and (self.directory or not rules)
        return [Placement(rules, self.destination(pattern) if takes_the_rest else None)]


_ACTIONS: dict[str, type[_Route]] = {
    "ingest": _Ingest,
    "file": _File,
    "stdiofile": _File,
    "pipe": _Command,
    "exec": _Command,
    "place": _Place,
    "filter": _Filter,
    "deployment": _Deployment,
    "noop": _Route,
}


def parse_routes(toml: TomlFile) -> RoutingTable:
    table, given = RoutingTable(), toml.content
    for key in sorted(given.keys() - {*Settings.model_fields, *RULE_SECTIONS}):
        place = toml.locations(re.escape(key))[0]
        table.remarks.append(place.error(f"{key} is unknown. Start each route with [[route]]."))
    filters = given.get("filters", {})
    with collecting_faults(toml.locations("filters")[0], table.remarks):
        if not isinstance(filters, dict) or not all(isinstance(f, dict) for f in filters.values()):
            raise RuleError("Start each filter with [filters.NAME].")
        for name, options in filters.items():
            place = toml.locations(rf"filters\s*\.\s*\W?{re.escape(name)}")[0]
            rest = {key: value for key, value in options.items() if key != "use"}
            table.filters[name] = FilterUse(place, str(options.get("use", name)), rest)
    with collecting_faults(toml.locations("route")[0], table.remarks):
        for place, keys in toml.tables("route"):
            with collecting_faults(place, table.remarks):
                route = _route(keys)
                table.entries.append(route.entry(place))
                if isinstance(route, _Filter):
                    table.filters.setdefault(route.filter, FilterUse(place, keys["filter"]))
    for entry in table.entries:
        with collecting_faults(entry.place, table.remarks):
            if entry.made_by and entry.made_by not in (*table.filters, *INGEST_FILTERS):
                raise RuleError(f"No filter is called {entry.made_by}. Correct made_by.")
    return table


def _route(keys: dict[str, Any]) -> _Route:
    if not (model := _ACTIONS.get(str(keys.get("action")).lower())):
        raise RuleError(f"The route needs an action, one of {', '.join(_ACTIONS)}.")
    return validated(model, keys)


def _template(text: str, pattern: Pattern) -> Template:
    if (template := Template(text)).highest_group > pattern.group_count:
        raise RuleError(f"The pattern has no group {template.highest_group}, which {text} uses.")
    if re.search(r"[\0-\x08]", text):
        raise RuleError(f"{text!r} holds a control character. Write it in 'single quotes'.")
    return template
