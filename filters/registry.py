"""Finding a filter by its entry point or its import path, and binding its options."""

import inspect
import sys
import typing
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from rainshed.config.toml import describe_errors
from rainshed.errors import RuleError
from rainshed.filters.contract import Collector, Filter, Input, Output

ENTRY_POINT_GROUP = "rainshed.filters"


@dataclass(frozen=True)
class BoundFilter:
    """A filter with its validated options."""

    function: Filter
    options: Mapping[str, Any]

    @property
    def collector(self) -> Collector | None:
        return self.function if isinstance(self.function, Collector) else None

    def outputs(self, products: Sequence[Input]) -> Iterator[Output]:
        """Run the filter, and yield each of its outputs."""
        made = self.function(products if self.collector else products[0], **self.options)
        for output in made if isinstance(made, Iterable) else [made] if made else []:
            if not isinstance(output, Output):
                raise TypeError(f"a filter must give Output, not {type(output).__name__}")
            yield output


def bind(use: str, options: Mapping[str, Any], modules: Path) -> BoundFilter:
    """Load the filter called `use`, and validate its options. Raises RuleError if that fails.

    `use` is an entry point or an import path, which may name a module in the folder `modules`.
    """
    function = _load(use, modules)
    plain = function.join if isinstance(function, Collector) else function
    _, *parameters = inspect.signature(plain).parameters.values()
    try:
        hints = typing.get_type_hints(plain, include_extras=True)
    except (NameError, TypeError) as error:
        raise RuleError(f"The annotations of {use} cannot be read ({error}). Mend them.") from None
    fields: dict[str, Any] = {
        p.name: (hints.get(p.name, Any), ... if p.default is p.empty else p.default)
        for p in parameters
        if p.kind in (p.KEYWORD_ONLY, p.POSITIONAL_OR_KEYWORD)
    }
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
    config = ConfigDict(extra="allow" if takes_any else "forbid", arbitrary_types_allowed=True)
    try:
        given: BaseModel = create_model("Options", __config__=config, **fields)(**options)
    except ValidationError as error:
        raise RuleError(
            f"The options of {use} do not fit. {describe_errors(error, fields)}"
        ) from None
    return BoundFilter(function, dict(given))


def _load(use: str, modules: Path) -> Filter:
    installed = {point.name: point for point in entry_points(group=ENTRY_POINT_GROUP)}
    if ":" not in use and use.lower() not in installed:
        raise RuleError(
            f"No filter is called {use}. Use one of {', '.join(sorted(installed))}, "
            "or module:function."
        )
    if str(modules) not in sys.path:
        sys.path.append(str(modules))
    try:
        function: Filter = (installed.get(use.lower()) or EntryPoint(use, use, "")).load()
        if not inspect.signature(function).parameters:
            raise TypeError("a filter takes a product")
    except (Exception, SystemExit) as error:
        raise RuleError(
            f"The filter {use} cannot be loaded ({error!r}). Install it, or put it in {modules}."
        ) from None
    return function
