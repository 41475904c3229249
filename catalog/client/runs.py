"""The methods of `Catalog` that report on the completeness of model runs."""

from typing import Any

import pandas as pd

from rainshed.catalog.client.frames import frame
from rainshed.catalog.index import Index
from rainshed.catalog.requests import parse_search
from rainshed.errors import NotFoundError
from rainshed.times import parse_time

RUN_COLUMNS = (
    *("dataset", "time", "fields", "expected", "lacking", "status"),
    *("completed", "due", "missing"),
)
_TYPES = {"fields": "int64", "expected": "Int64", "lacking": "Int64"}


class RunQueries:
    """The methods of `Catalog` that query model runs."""

    _index: Index

    def runs(self, dataset: str | None = None, *, time: Any = None) -> pd.DataFrame:
        """List model runs, and how complete each is.

        Parameters
        ----------
        dataset : str, optional
            A dataset's name, in which `*` matches anything.
        time : str, datetime or tuple, optional
            The run's reference time. Give one time or `(start, end)` in UTC. A date such as
            `"2024-03"` stands for all of it, and None leaves an end open.

        Returns
        -------
        pandas.DataFrame
            A row per dataset and reference time that has fields or is late, by dataset and then the
            oldest first. `status` is `arriving`, `complete`, `late`, `incomplete` or `undeclared`.

        Examples
        --------
        >>> cat.runs("gfs", time="2024-03")[["time", "fields", "status"]]
        """
        runs = frame(self._index.runs(parse_search(dataset=dataset, time=time)), RUN_COLUMNS)
        return runs.astype(_TYPES)

    def missing(self, dataset: str, time: Any) -> list[str]:
        """List the expected fields that a run does not have.

        Parameters
        ----------
        dataset : str
            The name of a dataset whose `[[dataset]]` section says what a run should have.
        time : str or datetime
            The run's reference time, in UTC.

        Returns
        -------
        list of str
            MARS requests that name each missing field once. It is empty if the run is complete.

        Raises
        ------
        NotFoundError
            If nothing is expected of the dataset.

        Examples
        --------
        >>> cat.missing("gfs", "2024-03-05T12:00")
        """
        missing = self._index.missing(dataset, parse_time(time))
        if missing is None:
            raise NotFoundError(
                f"Nothing is expected of the dataset {dataset!r}. Give it a [[dataset]] with steps "
                "or params in rainshed.toml, and start Rainshed again."
            )
        return missing
