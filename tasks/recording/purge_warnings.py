"""Warning that the next purge will delete a file that has just been stored."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from functools import cached_property

from rainshed.db.database import Connection
from rainshed.findings import Finding
from rainshed.maintenance.retention.reports.purging import expired_by_rule
from rainshed.maintenance.retention.versions import GRID, TimeRange, groups_of, kind_and_time
from rainshed.rules.purge.loading import PurgeRules
from rainshed.rules.purge.model import PurgeRule, times_to_delete
from rainshed.store.runs.axes import reference_time
from rainshed.tasks.batch import IngestItem


class PurgeWarnings:
    """Applies the purge rules to the files of one batch, and caches what it asks the catalogue."""

    def __init__(self, connection: Connection, rules: PurgeRules) -> None:
        self._connection = connection
        self._rules = rules
        self._now = datetime.now(UTC)
        self._known: dict[object, PurgeRule | None] = {}

    def warnings(self, file: IngestItem) -> list[Finding]:
        """Return a warning if a rule will delete some of the file."""
        # The guards against typos cost more, so they are asked second.
        rule = self._rule_deleting(file) and self._guarded._rule_deleting(file)
        if not rule:
            return []
        message = f"The next purge will delete it, or some of it, by {rule}."
        return [Finding("warn", "purge", message, remedy="To keep it, add a hold.")]

    @cached_property
    def _guarded(self) -> "PurgeWarnings":
        from rainshed.maintenance.retention.misspelt import with_typo_guards

        return PurgeWarnings(self._connection, with_typo_guards(self._connection, self._rules))

    def _rule_deleting(self, file: IngestItem) -> PurgeRule | None:
        if not self._rules.sets or file.job.is_in_place:
            return None
        rule = next(filter(None, self._deleting_rules(file)), None)
        return None if rule and rule.log_only else rule

    def _deleting_rules(self, file: IngestItem) -> Iterator[PurgeRule | None]:
        metadata = file.decoded.metadata
        for dataset, time in {(f.address.dataset, reference_time(f.key)) for f in file.fields}:
            yield self._rule_against(GRID, {"dataset": dataset}, time) if time else None
        if file.decoded.whole:
            kind, time = kind_and_time(self._connection, file.decoded.kind, metadata, self._now)
            yield self._rule_against(
                kind, {**metadata.attributes, "dataset": file.datasets[0]}, time
            )
        if file.decoded.reports and metadata.start and metadata.end:
            yield expired_by_rule(
                self._rules, file.datasets, metadata.start, metadata.end, self._now
            )

    def _rule_against(
        self, kind: str, facts: Mapping[str, object], time: datetime
    ) -> PurgeRule | None:
        """Find the rule that would delete a version. Only newer versions can affect that."""
        if not (rule_set := self._rules.sets.get(kind)):
            return None
        values = {key: str(facts.get(key) or "") for key in rule_set.keys}
        if (question := (kind, time, *values.values())) not in self._known:
            times = {time}
            if rule_set.horizon(self._now) is None:
                newer = groups_of(
                    self._connection, kind, rule_set.keys, TimeRange(time), values.get("dataset")
                )
                times.update(*(group.times for group in newer if group.values == values))
            self._known[question] = times_to_delete(
                rule_set.rules_for(values), times, self._now, None
            ).get(time)
        return self._known[question]
