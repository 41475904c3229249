"""Combining a pull's settings with its preset, to work out which files each time should have."""

import difflib
import hashlib
import itertools
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

from rainshed.catalog.client.extracts.boxes import parse_box
from rainshed.catalog.requests import parse_request
from rainshed.config.pulls import Layout, PullSettings
from rainshed.config.settings import SETTINGS_FILE, Settings
from rainshed.errors import BadInputError, RequestError, RuleError, SettingsError
from rainshed.feeds import remote
from rainshed.feeds.seen_files import Dates
from rainshed.rules.pulls import paths
from rainshed.rules.pulls.choosing import FieldSelection
from rainshed.rules.pulls.indexes import normalise_level
from rainshed.rules.pulls.presets import Preset, Variation, load_presets
from rainshed.rules.routing.patterns import posix
from rainshed.wording import counted, format_duration

MOST_TIMES = 100_000
# Stands for the time of a path that has none.
TIMELESS = datetime(1970, 1, 1, tzinfo=UTC)
_MOST_VARIANTS = 1000
# Beside a preset, these choose among its own.
_CHOICES = ("cycles", "steps", "members")
_DAY = timedelta(days=1)

Options = Mapping[str, str]


class WantedFile(NamedTuple):
    """A file to pull. `versions` has each mirror that may hold it, with its listed version."""

    path: str
    versions: Mapping[str, str]
    run: datetime | None = None
    step: int | None = None
    # The day or month that it was pulled for, as text.
    period: str = ""
    # The members to choose from it, if it holds others too.
    members: tuple[int, ...] = ()


class _RunPaths(NamedTuple):
    """A run's path template, the values for its placeholders, and its steps."""

    template: str
    values: Options
    steps: list[int]


class PullPlan:
    """A validated pull, with its preset applied.

    `variants` has every combination of its options' values. It `has_runs` if it has cycles, and
    then its paths are worked out instead of listed.
    """

    def __init__(self, settings: Settings, entry: PullSettings) -> None:
        """Raise SettingsError for the first error in the pull's settings."""
        self.entry, self.name, self._settings = entry, entry.called, settings
        self.layout = layout = _layout(settings, entry)
        try:
            self.choice = FieldSelection(
                tuple(_words(entry.param, r"[,/\s]")),
                tuple(_levels(entry.levels)),
            )
            is_all = (entry.members or "").lower() == "all"
            self._members = [] if is_all else _numbers("members", entry.members)
            self.box = parse_box(entry.bbox) if entry.bbox else None
            if layout.pattern.startswith("*"):
                raise RuleError(f'pattern is a regular expression. Write path = "{layout.pattern}"')
            self.pattern = posix(layout.pattern)
            self.period = paths.period_of(layout.path)
            self.variants = _variants(layout, entry)
            self._cycles = _numbers("cycles", entry.cycles or layout.cycles)
            self.has_runs = bool(self._cycles)
            self.first_step = min(_numbers("steps", layout.steps), default=0)
            steps = entry.steps or str(self.first_step)
            self._steps = None if steps.lower() == "all" else _numbers("steps", steps)
            self._check()
        except (RequestError, RuleError, BadInputError) as error:
            raise SettingsError(f"{str(error).rstrip('.')}.") from None

    def __str__(self) -> str:
        places = " or ".join(map(remote.without_secrets, self.mirrors(self.variants[0])))
        what, every = self.layout.path, format_duration(self.entry.every_seconds)
        if self.has_runs:
            what = (
                f"steps {self.entry.steps}" if self.entry.steps else f"only step {self.first_step}"
            )
            what += f" of {counted(len(self._cycles), 'run')} a day"
            what += "" if self.choice or self._members else ", as whole files,"
        return f"The pull {self.name} takes {what} from {places}, every {every}."

    @property
    def memory(self) -> str:
        """The key under which its files are remembered. Pulls of the same fields share one."""
        layout, choice = self.layout, self.choice
        source = self.entry.preset or remote.without_secrets(layout.mirrors[0].get_secret_value())
        selection = [
            sorted(map(str, each)) for each in (choice.params, choice.levels, self._members)
        ]
        listed = None if self.period else (layout.path, layout.pattern, self.variants)
        said = repr([source.strip().lower(), layout.dataset, selection, self.box, listed])
        return f"pull {hashlib.sha256(said.encode()).hexdigest()[:16]}"

    def login(self) -> remote.Login:
        entry = self.entry
        password = entry.password.get_secret_value() if entry.password else None
        if entry.password_variable and not (password := os.environ.get(entry.password_variable)):
            raise SettingsError(f"The password is not set. Set {entry.password_variable}.")
        key, hosts = (f and self._settings.path(f) for f in (entry.key_file, entry.known_hosts))
        anonymous = self.layout.anonymous and not entry.user
        return remote.Login(entry.user, password, key, hosts, anonymous, entry.endpoint)

    def mirrors(self, options: Options) -> list[str]:
        urls = (each.get_secret_value().strip() for each in self.layout.mirrors)
        return [paths.fill_template(url, options).rstrip("/") for url in urls]

    def times(self, first: datetime, last: datetime) -> list[datetime]:
        """Return the runs in a span, or the start of each dated folder that overlaps it."""
        times: Iterator[datetime] = paths.period_starts(first, last, self.period or _DAY)
        if self.has_runs:
            days = paths.period_starts(first, last, _DAY)
            runs = (day + timedelta(hours=hour) for day in days for hour in sorted(self._cycles))
            times = (run for run in runs if first <= run <= last)
        if len(found := list(itertools.islice(times, MOST_TIMES + 1))) > MOST_TIMES:
            raise SettingsError(f"That is over {MOST_TIMES:,} runs or folders. Take it in parts.")
        return found

    def due(self, time: datetime) -> datetime:
        """Return the time by which all the files of a run or a folder should be there."""
        minutes = self.layout.late_after_minutes
        if self.has_runs and "late_after_minutes" not in self.entry.model_fields_set:
            minutes = max([minutes, *self._later_minutes(time)])
        elif self.period and not self.has_runs:
            time = paths.period_start(time + self.period, self.period)
        return time + timedelta(minutes=minutes)

    def dates(self, time: datetime) -> Dates | None:
        """Return the dates by which the record of a run's or a folder's files expires."""
        if not self.period:
            return None
        period = max(self.period, _DAY)
        start = paths.period_start(time, period)
        end = paths.period_start(start + period, period)
        given_up = self.due(time) + timedelta(minutes=self.entry.retry_minutes)
        return Dates(start, end, max(end, given_up, datetime.now(UTC)))

    def choice_in(self, file: WantedFile) -> FieldSelection:
        """Return what is wanted of one file."""
        members = file.members if self.has_runs else tuple(self._members)
        return replace(self.choice, members=members)

    def files_of(self, run: datetime) -> list[WantedFile]:
        """Return the files of the wanted steps that this run has, the earliest step first."""
        files: dict[str, WantedFile] = {}
        members: list[int | None] = [*(self._members or _numbers("members", self.layout.members))]
        for options, member in itertools.product(self.variants, members or [None]):
            template, values, steps = self._paths_of(run, options, member)
            mirrors, blanks = dict.fromkeys(self.mirrors(options), ""), paths.placeholders(template)
            is_shared = "member" not in blanks or "member" in options
            chosen = (member,) if member is not None and self._members and is_shared else ()
            for step in steps if self._steps is None else set(steps) & set(self._steps):
                path = paths.fill_template(template, {**values, "step": str(step)}, run).strip("/")
                seconds = step * 3600 if "step" in blanks else None
                earlier = files[path].members if path in files else ()
                wanted = tuple(dict.fromkeys((*earlier, *chosen)))
                files[path] = WantedFile(path, mirrors, run, seconds, members=wanted)
        return sorted(files.values(), key=lambda file: (file.step or 0, file.path))

    def has_every_step(self, run: datetime) -> bool:
        wanted = set(self._steps or ())
        return all(wanted <= set(self._paths_of(run, options).steps) for options in self.variants)

    def _paths_of(self, run: datetime, options: Options, member: int | None = None) -> _RunPaths:
        template, steps = self.layout.path, self.layout.steps
        values = {"member": str(member), **self.layout.values, **options}
        for other in self._variations(run, options, member):
            template, steps = other.path or template, other.steps or steps
            values |= other.values
        return _RunPaths(template, values, _numbers("steps", steps) or self._steps or [0])

    def _variations(
        self, run: datetime, options: Options, member: int | None = None
    ) -> Iterator[Variation]:
        return (
            other
            for other in self.layout.variations
            if (not other.cycles or run.hour in _numbers("cycles", other.cycles))
            and (not other.before or run < other.before)
            and (not other.members or member in _numbers("members", other.members))
            and all(options.get(key) in _words(given) for key, given in other.options.items())
        )

    def _later_minutes(self, run: datetime) -> Iterator[float]:
        """Yield the delay of each variation that adds a wanted step to the preset's usual ones."""
        usual = set(_numbers("steps", self.layout.steps))
        for options in self.variants:
            steps = set(self._paths_of(run, options).steps)
            added = steps.intersection(self._steps or steps) - usual
            for other in self._variations(run, options):
                if other.late_after_minutes and added.intersection(_numbers("steps", other.steps)):
                    yield other.late_after_minutes

    def _check(self) -> None:
        layout, entry = self.layout, self.entry
        for mirror in itertools.chain(*map(self.mirrors, self.variants)):
            if re.match(r"https?://[^@]*[?#][^@]*$", mirror):
                raise RuleError("A url names a folder, and has no ? or #")
            remote.AllowedPlaces([mirror])
            if re.search(r"%[YmjH]|\*", remote.without_secrets(mirror)):
                raise RuleError("A url names one folder. Put the time and any * in path")
        if paths.placeholders(layout.stamp or ""):
            raise RuleError("A stamp has only the codes of a time, such as %Y%m%d_%H%M")
        has_member_files = "member" in paths.placeholders(layout.path) - self.variants[0].keys()
        members = _numbers("members", layout.members)
        if members and (unknown := set(self._members) - set(members)):
            raise RuleError(f"There is no member {min(unknown)}. Choose from {layout.members}")
        if has_member_files and not (self.has_runs and (members or self._members)):
            raise RuleError("A path with {member} needs cycles and members")
        if (self.choice or (self._members and not has_member_files)) and not layout.index:
            raise RuleError("Fields are chosen only from GRIB files with an index. Leave that out")
        if self.box and entry.preset and not (layout.index or self.has_runs):
            raise RuleError("Only GRIB can be cropped. Leave the box out")
        if not self.has_runs:
            if entry.steps or "step" in paths.placeholders(layout.path):
                raise RuleError("Only model runs have steps. Give cycles, or leave the steps out")
            return
        if not self.period or re.search(r"[*?]", layout.path):
            raise RuleError("The path of a run has its time, as in %Y%m%d/%H, and no * or ?")
        offered = [cycle for cycle in _numbers("cycles", layout.cycles) if cycle < 24]
        if unknown := set(self._cycles) - set(offered):
            raise RuleError(f"No run starts at hour {min(unknown)}. Choose from {layout.cycles}")
        runs = [datetime.fromisoformat(f"9999-01-01T{hour:02}Z") for hour in self._cycles]
        steps = {
            s for run in runs for each in self.variants for s in self._paths_of(run, each).steps
        }
        if unknown := set(self._steps or ()) - steps:
            others = (each.steps for each in layout.variations)
            listed = dict.fromkeys(filter(None, [layout.steps, *others]))
            raise RuleError(f"No run has step {min(unknown)}. The steps are {' or '.join(listed)}")


def pull_plan(settings: Settings, entry: PullSettings) -> PullPlan:
    """Return the plan of a `[[pull]]`. Errors name the settings file and the pull."""
    try:
        if sum(other.called == entry.called for other in settings.pull) > 1:
            raise SettingsError("Another has the same name. Give each its own.")
        return PullPlan(settings, entry)
    except SettingsError as error:
        file = settings.home / SETTINGS_FILE
        raise SettingsError(f"{file}: pull {entry.called}: {error}") from None


def _layout(settings: Settings, entry: PullSettings) -> Preset:
    """Return the pull's preset, with the pull's own settings applied."""
    preset = Preset()
    own = {key: getattr(entry, key) for key in entry.model_fields_set & set(Layout.model_fields)}
    if entry.preset:
        presets = load_presets(settings.rules)
        if (name := entry.preset.strip().lower()) not in presets:
            raise SettingsError(f"There is no preset {name!r}. They are: {', '.join(presets)}.")
        preset = presets[name]
        own = {key: value for key, value in own.items() if key not in _CHOICES}
    elif own.get("steps", "").lower() == "all":
        raise SettingsError('Without a preset, name the steps, as in "0/to/48/by/6".')
    if entry.url:
        own["mirrors"] = (entry.url, *entry.mirrors)
    if "path" in own:
        own["variations"] = tuple(each for each in preset.variations if not each.path)
    return preset.model_copy(update=own | {"options": preset.options | entry.options})


def _variants(layout: Preset, entry: PullSettings) -> list[Options]:
    """Return every combination of the options' values."""
    templates = [layout.path, *(each.path or "" for each in layout.variations)]
    names = {name for template in templates for name in paths.placeholders(template)} - {"step"}
    names |= {name for each in layout.variations for name in each.options if name in layout.options}
    # These are options only where they are given as such.
    names -= {"member", *layout.values} - layout.options.keys()
    for mirror in layout.mirrors:
        names |= set(re.findall(r"\{(\w+)[:}]", mirror.get_secret_value().lower()))
    for name in sorted(entry.options.keys() - names):
        close = difflib.get_close_matches(name, [*names, *PullSettings.model_fields], 1)
        advice = f"Its own are: {', '.join(sorted(names)) or 'none'}"
        raise RuleError(f"It has no option {name}. " + (f"Write {close[0]}" if close else advice))
    values = {name: _words(layout.options.get(name), r"[,\s]") for name in sorted(names)}
    for name in (name for name in values if not values[name]):
        raise RuleError(f'It needs a {name}. Give --{name}, or options = {{ {name} = "..." }}')
    combinations = list(itertools.islice(itertools.product(*values.values()), _MOST_VARIANTS + 1))
    if len(combinations) > _MOST_VARIANTS:
        raise RuleError(f"Its options have over {_MOST_VARIANTS:,} combinations. Split it")
    return [dict(zip(values, each, strict=True)) for each in combinations]


def _words(text: str | None, between: str = ",") -> list[str]:
    return list(dict.fromkeys(filter(None, map(str.strip, re.split(between, text or "")))))


def _levels(text: str | None) -> Iterator[str]:
    for word in _words(text):
        for part in word.split() if re.fullmatch(r"[\d. ]+", word) else [word]:
            labels = parse_request({"levelist": part}).values.get("levelist", ())
            yield from map(normalise_level, labels)


@lru_cache(256)
def _numbers(setting: str, text: str | None) -> list[int]:
    keyword = "step" if setting == "steps" else "number"
    advice = f"Cannot read {setting} {text!r}. Give whole numbers, as in 0,6 or 0/to/18/by/6"
    try:
        labels = [
            label
            for word in _words(re.sub(r"\s*/\s*", "/", text or ""), r"[,\s]")
            for label in parse_request({keyword: word.rstrip("zZ")}).values.get(keyword, [word])
        ]
    except RequestError:
        raise RuleError(advice) from None
    if not all(label.isdecimal() for label in labels):
        raise RuleError(advice)
    return list(dict.fromkeys(map(int, labels)))
