"""Finding files: by listing the mirrors, or by asking which run is the latest."""

import re
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from fnmatch import fnmatchcase
from functools import partial
from itertools import islice
from os.path import commonprefix

from rainshed.errors import BadInputError, NotFoundError
from rainshed.feeds import remote
from rainshed.feeds.pulls.mirrors import Mirrors, UnavailableError, url_at
from rainshed.feeds.pulls.plans import Options, PullPlan, WantedFile
from rainshed.feeds.remote import web
from rainshed.feeds.source_files import is_unfinished
from rainshed.rules.pulls import paths
from rainshed.rules.pulls.indexes import index_path

LOOKING_BACK = timedelta(days=3)
_DEEPEST = 16
_MOST_FOLDERS_OF_A_RUN = 4
_MOST_LISTED = 1_000_000


@dataclass
class MirrorListing:
    """The files that the mirrors list.

    `faults` has the errors of the mirrors that could not be listed, and `all_failed` is set if none
    could.
    """

    files: list[WantedFile] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    all_failed: bool = False
    # The combinations of options that have no file.
    unmatched_variants: list[Options] = field(default_factory=list)


def list_files(
    plan: PullPlan, mirrors: Mirrors, moment: datetime, variants: Sequence[Options] = ()
) -> MirrorListing:
    """List the files that any mirror has, so that one which lags behind hides nothing."""
    listing, found = MirrorListing(), dict[str, dict[str, str]]()
    for options in variants or plan.variants:
        parts = paths.fill_template(plan.layout.path, options, moment).strip("/").split("/")
        failures = count = 0
        for mirror in plan.mirrors(options):
            try:
                entries = mirrors.try_each([mirror], partial(_listed, plan, mirrors, parts))
            except UnavailableError as error:
                # A dated folder is made with its first file.
                if not (error.is_absent and plan.period):
                    failures += 1
                    fault = f"{remote.without_secrets(mirror)}: {error.faults[mirror]}"
                    listing.faults += [] if fault in listing.faults else [fault]
                continue
            count += len(entries)
            for path, version in entries:
                found.setdefault(path, {})[mirror] = version
        has_failed = failures == len(plan.layout.mirrors)
        listing.all_failed |= has_failed
        listing.unmatched_variants += [] if count or has_failed else [options]
    listing.files = [WantedFile(path, versions) for path, versions in sorted(found.items())]
    return listing


def growing(
    plan: PullPlan, mirrors: Mirrors, moment: datetime, files: Sequence[WantedFile]
) -> set[str]:
    """Return the paths that change within `quiet_seconds`. An S3 object is complete once listed."""
    unsettled = [f for f in files if not all(m.lower().startswith("s3:") for m in f.versions)]
    if not unsettled or not plan.entry.quiet_seconds:
        return set()
    time.sleep(plan.entry.quiet_seconds)
    now = {file.path: file.versions for file in list_files(plan, mirrors, moment).files}
    return {file.path for file in unsettled if now.get(file.path) != file.versions}


def between(
    plan: PullPlan, files: Sequence[WantedFile], first: datetime, last: datetime
) -> list[WantedFile]:
    """Return the files whose names have a time in this span, and those whose names have none."""
    stamped = ((file, _stamp(plan, file)) for file in files)
    return [file for file, stamp in stamped if not stamp or first <= stamp[1] <= last]


def newest(plan: PullPlan, files: Sequence[WantedFile]) -> list[WantedFile]:
    """Return the newest file of each series, such as a radar or a channel."""
    stamped = [(file, _stamp(plan, file)) for file in files]
    last = dict(sorted(stamp for _, stamp in stamped if stamp))
    return [file for file, stamp in stamped if not stamp or last[stamp[0]] == stamp[1]]


def latest_run(plan: PullPlan, mirrors: Mirrors, now: datetime) -> datetime:
    """Return the newest run that has its last wanted step or, failing that, its first."""
    recent = plan.times(now - LOOKING_BACK, now)
    runs = list(filter(plan.has_every_step, recent)) or list(filter(plan.files_of, recent))
    cause = ""
    for place in (-1, 0):
        for run in reversed(runs):
            file = plan.files_of(run)[place]
            try:
                mirrors.try_each(file.versions, partial(_probe, plan, mirrors, file.path))
                return run
            except UnavailableError as error:
                cause = cause if error.is_absent else f" ({error})"
    places = " or ".join(map(remote.without_secrets, plan.mirrors(plan.variants[0])))
    raise NotFoundError(
        f"No run of the last {LOOKING_BACK.days} days was found at {places}{cause}. "
        "Check the network and the mirrors, or name older runs with --from and --to."
    )


def listed_among(mirrors: Mirrors, files: Sequence[WantedFile]) -> set[str]:
    """Return the paths of these files that a mirror lists. Only the first few folders are tried."""
    names_by_folder: dict[str, dict[str, WantedFile]] = defaultdict(dict)
    for file in files:
        folder, _, name = file.path.rpartition("/")
        names_by_folder[folder][name] = file

    def look(folder: str, names: dict[str, WantedFile], mirror: str) -> None:
        prefix = commonprefix(list(names))  # noqa: RUF071 (of names, not of paths)
        entries = mirrors.listing(url_at(mirror, folder), prefix)
        listed.update(names[entry.name].path for entry in entries if entry.name in names)

    listed: set[str] = set()
    for folder, names in islice(names_by_folder.items(), _MOST_FOLDERS_OF_A_RUN):
        for mirror in dict.fromkeys(each for file in names.values() for each in file.versions):
            with suppress(UnavailableError):
                mirrors.try_each([mirror], partial(look, folder, names))
    return listed


def _probe(plan: PullPlan, mirrors: Mirrors, path: str, mirror: str) -> None:
    ending = plan.layout.index
    mirrors.read_part(url_at(mirror, index_path(path, ending) if ending else path), 0, 1)


def _stamp(plan: PullPlan, file: WantedFile) -> tuple[str, datetime] | None:
    stamp = plan.layout.stamp
    return paths.stamp_in(file.path.rpartition("/")[2], stamp) if stamp else None


def _listed(
    plan: PullPlan, mirrors: Mirrors, parts: Sequence[str], mirror: str
) -> list[tuple[str, str]]:
    found = []
    for path, entry in _walk(mirror, "", parts, mirrors):
        is_index = plan.layout.index and path.endswith(plan.layout.index)
        if is_index or plan.pattern.groups(entry.name) is None:
            continue
        if entry.version is None:
            try:
                url = url_at(mirror, path)
                entry = mirrors.retried(url, partial(web.describe_file, url, mirrors.login))
            except BadInputError:
                entry = entry._replace(version="")  # Fetching it will tell what is wrong.
        found.append((path, entry.version or ""))
        if len(found) > _MOST_LISTED:
            raise BadInputError(f"it has over {_MOST_LISTED:,} files; narrow the path")
    return found


def _walk(
    mirror: str, folder: str, parts: Sequence[str], mirrors: Mirrors
) -> Iterator[tuple[str, remote.ListingEntry]]:
    part, *rest = parts
    prefix = re.split(r"[*?\[]", part)[0]
    if rest and prefix == part:
        yield from _walk(mirror, f"{folder}{part}/", rest, mirrors)
        return
    if folder.count("/") > _DEEPEST:
        raise BadInputError(f"{folder} is over {_DEEPEST} folders deep; narrow the path")
    entries = mirrors.listing(url_at(mirror, folder), prefix)
    below = [(rest or ["*"]), parts] if part == "**" else [parts]
    for entry in (entry for entry in entries if not is_unfinished(entry.name)):
        for glob, *deeper in below:
            if not fnmatchcase(entry.name, glob):
                continue
            if not entry.is_folder and not deeper and glob != "**":
                yield folder + entry.name, entry
            elif entry.is_folder and (onward := parts if glob == "**" else deeper):
                try:
                    yield from _walk(mirror, f"{folder}{entry.name}/", onward, mirrors)
                except remote.AbsentError:
                    continue
