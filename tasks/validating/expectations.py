"""Validation with Great Expectations: a whole batch of files as one frame.

A validation costs much the same whatever the frame's size, and more with each expectation.
So every limit is a row, beside the value that it bounds, and one expectation judges them all.
Each of the operator's own expectations gets further rows, told apart by the `scope` column.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import great_expectations as gx
import pandas as pd
from great_expectations.core import ExpectationValidationResult
from great_expectations.core.batch_definition import BatchDefinition
from great_expectations.data_context.types.base import (
    DataContextConfig,
    InMemoryStoreBackendDefaults,
    ProgressBarsConfig,
)
from great_expectations.exceptions.exceptions import (
    ExpectationNotFoundError,
    GreatExpectationsError,
)
from great_expectations.expectations.core.expect_column_pair_values_a_to_be_greater_than_b import (
    ExpectColumnPairValuesAToBeGreaterThanB,
)
from great_expectations.expectations.expectation import Expectation
from great_expectations.expectations.registry import get_expectation_impl
from great_expectations.expectations.row_conditions import Column

from rainshed.errors import RuleError
from rainshed.findings import Finding
from rainshed.metadata import Metadata, Quantity, Statistics
from rainshed.rules.files import errors_at
from rainshed.rules.validation.bounds import Bound, ExpectedValues, bounds_of, missing_share
from rainshed.rules.validation.suites import ExpectEntry, Suites, severity_of

TEXT_COLUMNS = ("name", "standard_name", "long_name", "units")
NUMBER_COLUMNS = ("count", "missing", "missing_share", "minimum", "maximum", "mean")
COLUMNS = TEXT_COLUMNS + NUMBER_COLUMNS

# These judge each row alone, so one of them serves all files. Any other is set up per file,
# or a file's verdict would depend on what else was in its batch.
_ROW_BY_ROW = {
    "expect_column_pair_values_a_to_be_greater_than_b",
    "expect_column_pair_values_to_be_equal",
    "expect_column_values_to_be_between",
    "expect_column_values_to_be_in_set",
    "expect_column_values_to_be_null",
    "expect_column_values_to_match_regex",
    "expect_column_values_to_not_be_in_set",
    "expect_column_values_to_not_be_null",
    "expect_column_values_to_not_match_regex",
}
_RESERVED_ARGUMENTS = {
    "row_condition",
    "condition_parser",
    "result_format",
    "meta",
    "severity",
    "catch_exceptions",
    "batch_id",
    "id",
}
_COLUMN_ARGUMENTS = ("column", "column_A", "column_B")
_BOUNDS_SCOPE = 0
_SAMPLE = Statistics(0, Quantity("t", "air_temperature", "Temperature", "K"), 4, 1, 1.0, 3.0, 2.0)

# A batch definition gives wrong answers when threads share it.
_one_at_a_time = threading.Lock()


@dataclass(frozen=True)
class Subject:
    """What validation needs to know of one file."""

    kind: str
    dataset: str
    metadata: Metadata
    statistics: Sequence[Statistics]


@dataclass(frozen=True)
class Verdict:
    """The names of the expectations that were applied to a file, and those that it failed."""

    expectations: tuple[str, ...]
    findings: tuple[Finding, ...]


def validate(subjects: Sequence[Subject], suites: Suites) -> list[Verdict]:
    """Return a verdict for each subject. An expectation that raises counts as failed."""
    with _one_at_a_time:
        validation, expected_of = _Validation(), cache(partial(ExpectedValues, suites=suites))
        for index, subject in enumerate(subjects):
            validation.add_subject(index, subject, expected_of(subject.kind, subject.dataset))
        findings: list[dict[Finding, None]] = [{} for _ in subjects]
        for index, finding in validation.findings():
            findings[index][finding] = None
    return [
        Verdict(tuple(sorted(validation.applied.get(index, ()))), tuple(found))
        for index, found in enumerate(findings)
    ]


def check_suites(suites: Suites) -> None:
    """Try each of the operator's expectations on a sample, and raise RuleError if one errs."""
    validation, places = _Validation(), {}
    for number, (label, entry) in enumerate(suites.entries.items(), 1):
        if entry.expectation:
            scope = validation.add_items(0, label, entry, [_SAMPLE])
            places[scope] = suites.places[label], f"entry {number}"
            with errors_at(*places[scope]):
                _expectation(entry, scope)
    with _one_at_a_time:
        results = validation.run()
    for scope, result in results:
        with errors_at(*places[scope]):
            if error := _error_of(result):
                raise RuleError(f"the expectation cannot be evaluated: {error}")


def warm_up() -> None:
    """Run one validation, so that the first file does not wait for the library to start."""
    validation = _Validation()
    bound = Bound("range", "warn", None, (0, 0), (0, 0), lambda: ("", ""))
    validation.add_bounds(0, lambda: [bound])
    with _one_at_a_time:
        validation.run()


@dataclass
class _Scope:
    """One of the operator's expectations, and the subjects whose items it judges."""

    label: str
    entry: ExpectEntry
    subjects: set[int] = field(default_factory=set)

    def finding(self, fault: str, position: int | None = None) -> Finding:
        name = _name_of(self.entry)
        arguments = ", ".join(f"{key}={value!r}" for key, value in self.entry.arguments.items())
        remedy = f"Correct the file, or change {self.label}: {name}({arguments})."
        return Finding(severity_of(self.entry.action), name, fault, position, remedy=remedy)


class _Validation:
    """The rows and the expectations of one validation."""

    def __init__(self) -> None:
        self.applied: dict[int, set[str]] = {}
        self.scopes: dict[int, _Scope] = {}
        self._scope_numbers: dict[tuple[str, int | None], int] = {}
        # For each bound: its subject, its place among that one's bounds, and two rows of the frame.
        self._owners: list[int] = []
        self._places: list[int] = []
        self._greater: list[float] = []
        self._lesser: list[float] = []
        self._bounds_of: dict[int, Callable[[], list[Bound]]] = {}
        self._items: list[tuple[int, int, Statistics]] = []

    def add_subject(self, index: int, subject: Subject, expected: ExpectedValues) -> None:
        statistics = subject.statistics
        self.add_bounds(index, partial(bounds_of, expected, subject.metadata, statistics))
        for label, entry in expected.entries.items():
            if not entry.expectation:
                continue
            items = [item for item in statistics if entry.picks(item.quantity)]
            # A count of rows is how one asks that a variable be there at all.
            if items or _name_of(entry).startswith("expect_table_row_count"):
                self.add_items(index, label, entry, items)

    def add_bounds(self, index: int, make_bounds: Callable[[], list[Bound]]) -> None:
        """Add the rows of a subject's bounds, which are made again if any is broken.

        Only numbers are kept, as the garbage collector would walk a batch's bounds many times.
        """
        self._bounds_of[index], bounds = make_bounds, make_bounds()
        self._owners += [index] * len(bounds)
        self._places += range(len(bounds))
        for bound in bounds:
            (least, greatest), (lower, upper) = bound.observed, bound.limits
            self._greater += least, upper
            self._lesser += lower, greatest
        self.applied.setdefault(index, set()).update(bound.check for bound in bounds)

    def add_items(self, index: int, label: str, entry: ExpectEntry, items: list[Statistics]) -> int:
        """Add the rows that an expectation judges, and return the number of their scope."""
        is_shared = _name_of(entry) in _ROW_BY_ROW and "mostly" not in entry.arguments
        key = (label, None if is_shared else index)
        scope = self._scope_numbers.setdefault(key, len(self.scopes) + 1)
        self.scopes.setdefault(scope, _Scope(label, entry)).subjects.add(index)
        self._items += [(index, scope, item) for item in items]
        self.applied.setdefault(index, set()).add(_name_of(entry))
        return scope

    def run(self) -> list[tuple[int, ExpectationValidationResult]]:
        expectations = [_expectation(scope.entry, number) for number, scope in self.scopes.items()]
        if self._owners:
            expectations.append(_within_bounds())
        if not expectations:
            return []
        batch = _batch_definition().get_batch({"dataframe": self._frame()})
        suite = gx.ExpectationSuite("batch", expectations)
        results = batch.validate(suite, result_format="COMPLETE").results
        return [(_scope_of(result), result) for result in results]

    def findings(self) -> Iterator[tuple[int, Finding]]:
        for scope, result in self.run():
            if scope == _BOUNDS_SCOPE:
                yield from self._broken_bounds(result)
            else:
                yield from self._unmet(self.scopes[scope], result)

    def _frame(self) -> pd.DataFrame:
        """Put the bounds first, two rows each, so that a row's index identifies its source."""
        bounds = pd.DataFrame({"greater": self._greater, "lesser": self._lesser}, dtype=float)
        bounds["scope"] = _BOUNDS_SCOPE
        if not self.scopes:
            return bounds
        items = pd.DataFrame(
            [(scope, *_row(item).values()) for _, scope, item in self._items],
            columns=["scope", *COLUMNS],
            dtype=object,
        ).astype({"scope": int, **dict.fromkeys(NUMBER_COLUMNS, float)})
        return pd.concat([bounds, items], ignore_index=True)

    def _broken_bounds(self, result: ExpectationValidationResult) -> Iterator[tuple[int, Finding]]:
        bounds_of_subject = cache(lambda index: self._bounds_of[index]())
        if error := _error_of(result):
            for index, place in zip(self._owners, self._places, strict=True):
                bound = bounds_of_subject(index)[place]
                message = f"Great Expectations failed to check it ({error})."
                remedy = "Retry the file."
                yield index, Finding(severity_of(bound.action), bound.check, message, remedy=remedy)
            return
        for row in result.result["unexpected_index_list"]:
            index, place = self._owners[row // 2], self._places[row // 2]
            yield index, bounds_of_subject(index)[place].finding()

    def _unmet(
        self, scope: _Scope, result: ExpectationValidationResult
    ) -> Iterator[tuple[int, Finding]]:
        if result.success:
            return
        if error := _error_of(result):
            fault = f"An expectation could not be evaluated: {error}."
        elif rows := result.result.get("unexpected_index_list"):
            columns = _columns_of(scope.entry)
            for row in rows:
                index, _, item = self._items[row - len(self._greater)]
                values = " and ".join(f"{column} {_row(item)[column]!r}" for column in columns)
                fault = f"{item.quantity.name} has {values}, which is not expected."
                yield index, scope.finding(fault, item.position)
            return
        else:
            fault = f"It gives {result.result.get('observed_value')}, which is not expected."
        for index in scope.subjects:
            yield index, scope.finding(fault)


@cache
def _batch_definition() -> BatchDefinition[None]:
    config = DataContextConfig(
        analytics_enabled=False,
        progress_bars=ProgressBarsConfig(globally=False),
        store_backend_defaults=InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
    )
    context = gx.get_context(project_config=config, mode="ephemeral")
    asset = context.data_sources.add_pandas("rainshed").add_dataframe_asset("statistics")
    return asset.add_batch_definition_whole_dataframe("batch")


def _within_bounds() -> Expectation:
    return ExpectColumnPairValuesAToBeGreaterThanB(
        column_A="greater", column_B="lesser", or_equal=True, meta={"scope": _BOUNDS_SCOPE}
    )


def _expectation(entry: ExpectEntry, number: int) -> Expectation:
    name, arguments = _name_of(entry), entry.arguments
    try:
        kind = get_expectation_impl(name)
    except ExpectationNotFoundError:
        raise RuleError(
            f"Great Expectations has no {name!r}. "
            "Give a name like expect_column_values_to_be_between."
        ) from None
    if reserved := sorted(_RESERVED_ARGUMENTS & arguments.keys()):
        raise RuleError(
            f"remove the argument {reserved[0]}. "
            "The entry's variables choose the rows, and its action the outcome."
        )
    if "$PARAMETER" in str(arguments):
        raise RuleError("there are no suite parameters. Write the value itself.")
    if unknown := [column for column in _columns_of(entry) if column not in COLUMNS]:
        raise RuleError(f"there is no column {unknown[0]!r}. Use one of {', '.join(COLUMNS)}.")
    own: dict[str, Any] = {"row_condition": Column("scope") == number, "meta": {"scope": number}}
    try:
        return kind(**arguments, **own)
    except (ValueError, TypeError, GreatExpectationsError) as error:
        cause = " ".join(str(error).split())
        raise RuleError(f"bad arguments for {name}: {cause}") from None


def _name_of(entry: ExpectEntry) -> str:
    return (entry.expectation or "").lower()


def _columns_of(entry: ExpectEntry) -> list[str]:
    named = [entry.arguments[key] for key in _COLUMN_ARGUMENTS if key in entry.arguments]
    listed = entry.arguments.get("column_list")
    return named + (listed if isinstance(listed, list) else [])


def _row(item: Statistics) -> dict[str, Any]:
    quantity = item.quantity
    texts = (quantity.name, quantity.standard_name, quantity.long_name, quantity.units)
    numbers = (item.count, item.missing, missing_share(item), item.minimum, item.maximum, item.mean)
    return dict(zip(COLUMNS, texts + numbers, strict=True))


def _scope_of(result: ExpectationValidationResult) -> int:
    assert result.expectation_config is not None
    return int(result.expectation_config.meta["scope"])


def _error_of(result: ExpectationValidationResult) -> str | None:
    """Return any error. Great Expectations nests those of metrics, each under its id."""
    info = result.exception_info or {}
    for report in [info] if "raised_exception" in info else info.values():
        if report["raised_exception"]:
            return " ".join(str(report["exception_message"]).split())
    return None
