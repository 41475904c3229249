"""Purging versions of arrays, by purge rules, by a cap on size, or by their time of arrival."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from rainshed.catalog.query.sql_fields import FIELDS_OF_RUN
from rainshed.catalog.safeguards.holds import current_holds, hold_on_run
from rainshed.catalog.tables.placement import run_lock_name
from rainshed.catalog.write import deleting
from rainshed.db.database import Connection, Row
from rainshed.db.locks import stores_locked
from rainshed.errors import PassingError
from rainshed.maintenance.retention.removals import Fate, Removal
from rainshed.maintenance.retention.versions import (
    GRID,
    TimeRange,
    VersionGroup,
    arrived_before,
    files_of_versions,
    grids_of,
    groups_of,
    version_sizes,
)
from rainshed.product import Status
from rainshed.rules.purge.kinds import KINDS, REPORT_KINDS
from rainshed.rules.purge.model import RuleSet, times_to_delete
from rainshed.store.stores import Stores

# The number of versions that are deleted from one store under one lock.
_VERSIONS_AT_ONCE = 200


class PurgeDecision(NamedTuple):
    """A decision to delete, with the text of the rule that made it."""

    rule: str
    log_only: bool = False
    # If given, only the arrays of these files are deleted, and their metadata is kept.
    only_files: tuple[int, ...] = ()

    @property
    def reason(self) -> str:
        return f"it was purged by {self.rule}"


@dataclass
class ArrayPurge:
    """One purge of arrays.

    In a dry run, `gone` has the bytes that each version of each dataset would have lost.
    """

    connection: Connection
    stores: Stores
    now: datetime
    dry_run: bool
    gone: dict[tuple[str, datetime], int] = field(default_factory=lambda: defaultdict(int))

    def by_rules(self, kind: str, rule_set: RuleSet) -> Iterator[Removal]:
        """Delete the versions of one kind of data that its rules mark."""
        span = TimeRange(end=rule_set.horizon(self.now))
        for group in groups_of(self.connection, kind, rule_set.keys, span):
            rules = rule_set.rules_for(group.values)
            marked = times_to_delete(rules, group.times, self.now, group.last_insertion)
            yield from self._purge(
                group, {t: PurgeDecision(str(r), r.log_only) for t, r in marked.items()}
            )

    def to_size(self, dataset: str, most: int, rule: str) -> Iterator[Removal]:
        """Delete a dataset's oldest versions until it takes at most `most` bytes.

        The newest version stays whatever its size. Versions in the future are not counted.
        """
        sizes = {t: n for t, n in version_sizes(self.connection, dataset).items() if t <= self.now}
        if self.dry_run:
            sizes = {time: size - self.gone[dataset, time] for time, size in sizes.items()}
        if (excess := sum(sizes.values()) - most) <= 0:
            return
        kinds = [kind for kind in KINDS if kind not in REPORT_KINDS]
        groups = [
            g
            for k in kinds
            for g in groups_of(self.connection, k, ["dataset"], TimeRange(), dataset)
        ]
        for time in sorted(time for time in sizes if sizes[time])[:-1]:
            for group in (group for group in groups if time in group.times):
                for removal in self._purge(group, {time: PurgeDecision(rule)}):
                    yield removal
                    # Newer versions must not go in the place of one whose store is down.
                    if removal.fate is Fate.FAILED:
                        return
                    excess -= removal.size if removal.fate is Fate.DELETED else 0
            if excess <= 0:
                return

    def by_arrival(self, dataset: str, before: datetime, rule: str) -> Iterator[Removal]:
        """Delete the arrays of the files that arrived before a time, but keep their metadata."""
        for files in arrived_before(self.connection, dataset, before):
            decision = PurgeDecision(rule, only_files=tuple(file["id"] for file in files))
            grids = grids_of(self.connection, dataset, decision.only_files)
            file_stores = [file for file in files if not file["has_fields"]]
            yield from self._purge_files(
                VersionGroup("file", {"dataset": dataset}), file_stores, decision
            )
            yield from self._purge(grids, dict.fromkeys(grids.times, decision))

    def _purge(
        self, group: VersionGroup, decisions: Mapping[datetime, PurgeDecision]
    ) -> Iterator[Removal]:
        if group.kind != GRID:
            for decision in set(decisions.values()):
                times = sorted(time for time in decisions if decisions[time] == decision)
                for files in files_of_versions(self.connection, group, times):
                    yield from self._purge_files(group, files, decision)
            return
        by_run = defaultdict(list)
        for time in sorted(decisions):
            for run_id in group.runs[time]:
                by_run[run_id, decisions[time]].append(time)
        for (run_id, decision), times in by_run.items():
            for start in range(0, len(times), _VERSIONS_AT_ONCE):
                try:
                    yield from self._purge_run(run_id, times[start:][:_VERSIONS_AT_ONCE], decision)
                except (PassingError, OSError) as error:
                    yield Removal(str(group), str(error), decision.rule, fate=Fate.FAILED)

    def _purge_run(
        self, run_id: int, times: list[datetime], decision: PurgeDecision
    ) -> list[Removal]:
        connection, query = self.connection, "SELECT * FROM runs WHERE id = %s"
        if not (run := connection.execute(query, [run_id]).fetchone()):
            return []
        # A field that comes meanwhile waits, and then starts a new run of its own.
        with stores_locked(connection, [run_lock_name(run["key"])]):
            if not (run := connection.execute(query, [run_id]).fetchone()):
                return []
            versions = defaultdict(list)
            for row in connection.execute(
                f"SELECT {deleting.FIELD_COLUMNS} FROM {FIELDS_OF_RUN}"
                " AND reference_time = ANY(%(times)s) ORDER BY reference_time",
                {"run": run_id, "times": times},
            ):
                if not decision.only_files or row["file_id"] in decision.only_files:
                    versions[row["reference_time"]].append(row)
            removals, to_delete = [], []
            for time, fields in versions.items():
                fate, rule = _fate(decision, hold_on_run(connection, run["dataset"], time))
                size = sum(each["size"] for each in fields)
                of, what = f"{GRID} {run['dataset']}", f"{run['dataset']} {time:%Y-%m-%dT%H:%M}"
                removals.append(Removal(of, what, rule, len(fields), size, fate, "field"))
                if fate is Fate.DELETED:
                    to_delete += fields
                    self._count_as_gone(run["dataset"], time, size)
            if to_delete and not self.dry_run:
                if decision.only_files:
                    deleting.keep_metadata(connection, {each["file_id"] for each in to_delete})
                deleting.delete_fields(
                    connection, self.stores, run, to_delete, Status.PURGED, decision.reason
                )
        return removals

    def _purge_files(
        self, group: VersionGroup, files: list[Row], decision: PurgeDecision
    ) -> Iterator[Removal]:
        holds, to_delete = current_holds(self.connection), defaultdict(list)
        for file in files:
            span = [file[edge] or file["version_time"] for edge in ("start_time", "end_time")]
            hold = next((h.name for h in holds if h.covers(file["dataset"], *span)), None)
            fate, rule = _fate(decision, hold)
            if fate is Fate.DELETED:
                to_delete[file["root"]].append(file)
            else:
                yield Removal(str(group), file["name"], rule, 1, file["stored_size"], fate)
        for on_one_root in to_delete.values():
            yield from self._delete_files(group, on_one_root, decision)

    def _delete_files(
        self, group: VersionGroup, files: list[Row], decision: PurgeDecision
    ) -> Iterator[Removal]:
        try:
            if not self.dry_run:
                if decision.only_files:
                    deleting.keep_metadata(self.connection, {file["id"] for file in files})
                files = deleting.delete_whole_files(
                    self.connection, self.stores, files, decision.reason
                )
        except (PassingError, OSError) as error:
            yield Removal(str(group), str(error), decision.rule, fate=Fate.FAILED)
            return
        for file in files:
            self._count_as_gone(file["dataset"], file["version_time"], file["stored_size"])
            yield Removal(str(group), file["name"], decision.rule, 1, file["stored_size"])

    def _count_as_gone(self, dataset: str, time: datetime, size: int) -> None:
        if self.dry_run:
            self.gone[dataset, time] += size


def _fate(decision: PurgeDecision, hold: str | None) -> tuple[Fate, str]:
    if decision.log_only:
        return Fate.LOGGED, decision.rule
    return (Fate.HELD, f"the hold {hold}") if hold else (Fate.DELETED, decision.rule)
