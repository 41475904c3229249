"""`Catalog`: what a notebook uses."""

import os
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import pandas as pd
import xarray as xr

from rainshed.catalog import cubes
from rainshed.catalog.arrivals import Subscriptions
from rainshed.catalog.database import Database
from rainshed.catalog.datasets import DATASET_COLUMNS
from rainshed.catalog.files import FILE_COLUMNS, SUBJECTS
from rainshed.catalog.frames import frame
from rainshed.catalog.index import ReportSearch, Request, Row, Search
from rainshed.catalog.reports.client import ReportQuestions
from rainshed.catalog.reports.shapes import report_nodes
from rainshed.catalog.requests import KEYWORDS, parse_request, parse_search, unmet_values
from rainshed.catalog.sql_index import SqlIndex
from rainshed.errors import NotFoundError, RequestError, SettingsError
from rainshed.settings import Settings
from rainshed.store.reports import TABLES
from rainshed.store.runs.axes import in_order
from rainshed.store.trees import join_trees
from rainshed.store.wholes import open_whole

_FIELD_COLUMNS = ("id", "file", "position", "url", "group", "variable", "valid_time", "file_id")


class Catalog(ReportQuestions, Subscriptions):
    """Finds and opens what a site has stored.

    `where` is a home folder or a `postgresql://` URL. Without it, the home is `RAINSHED_HOME`,
    or else the user's data folder. No other Rainshed process need be running.
    """

    def __init__(self, where: str | os.PathLike[str] | None = None) -> None:
        if str(where).startswith(("postgresql://", "postgres://")):
            self._index = SqlIndex(Database(str(where)))
        elif "://" in str(where):
            raise SettingsError("A Catalog opens a home folder or a postgresql:// URL.")
        else:
            settings = Settings.load(where)
            self._index = SqlIndex(Database.of(settings), settings.roots)

    def datasets(
        self,
        text: str | None = None,
        *,
        variable: str | None = None,
        bbox: Iterable[float] | None = None,
        time: Any = None,
    ) -> pd.DataFrame:
        """A row per dataset that has a current file which meets every condition.

        `text` is words to find in names, attributes and variables; `variable` a name or a
        standard name; `bbox` is (west, south, east, north); `time` one time or (start, end).
        """
        search = parse_search(text=text, variable=variable, bbox=bbox, time=time)
        return frame(self._index.datasets(search), DATASET_COLUMNS)

    def files(
        self,
        dataset: str | None = None,
        *,
        file: int | str | None = None,
        name: str | None = None,
        status: str | Sequence[str] | None = None,
        text: str | None = None,
        variable: str | None = None,
        bbox: Iterable[float] | None = None,
        time: Any = None,
        kind: str | None = None,
        platform: str | None = None,
        site: str | None = None,
        sector: str | None = None,
        product: str | None = None,
        channel: str | int | None = None,
        latest: bool = False,
        limit: int | None = None,
    ) -> pd.DataFrame:
        """A row per file that ever arrived, oldest first; with `limit`, only the latest.

        `name` and `dataset` may hold `*`. The other conditions are those of `datasets`.
        `latest` keeps only the newest data of each dataset, site, sector, product and channel.
        """
        subjects = zip(SUBJECTS, (platform, site, sector, product, channel), strict=True)
        search = parse_search(
            dataset=dataset,
            name=name,
            status=status,
            text=text,
            variable=variable,
            bbox=bbox,
            time=time,
            kind=kind,
            subjects={subject: str(value) for subject, value in subjects if value is not None},
            latest=latest,
        )
        if file is not None:
            search = _naming(file, search)
        return frame(self._index.files(search, limit), FILE_COLUMNS)

    def fields(self, *, file: int | str | None = None, **keywords: Any) -> pd.DataFrame:
        """A row per current GRIB field, with its key. The keywords are those of `retrieve`."""
        request = parse_request(keywords)
        if file is not None:
            holder = self._index.holder_of(_id_or_name(file))
            if not holder:
                self._latest_arrival(file)
            request = replace(request, file_ids=[holder] if holder else [])
        rows = self._index.fields(request)
        present = {"dataset", "date", "time", "levtype", "step", "levelist", "param"}
        present.update(keyword for row in rows for keyword in row["key"])
        columns = (*_FIELD_COLUMNS, *(keyword for keyword in KEYWORDS if keyword in present))
        return frame([row | row["key"] for row in rows], columns, untyped=KEYWORDS)

    def read(self, field_id: int) -> xr.DataArray:
        """One field's values, loaded, on its grid."""
        if not isinstance(field_id, Integral):
            raise RequestError("Give one whole number from the `id` column of `fields`.")
        rows = self._index.fields(Request({}, field_id=int(field_id)))
        if not rows:
            raise NotFoundError(
                f"There is no field {field_id}. If it was replaced, `fields` gives the new id."
            )
        (array,) = cubes.as_dataset(self._index, rows).data_vars.values()
        grid = self._index.groups([rows[0]["group_id"]])[rows[0]["group_id"]].layout.grid
        return array.isel({dim: 0 for dim in array.dims if dim not in grid.dims}).load()

    def retrieve(self, *, file: int | str | None = None, **keywords: Any) -> xr.Dataset:
        """The GRIB fields with these keys, as a lazy Dataset with a variable per parameter.

        A value is single, a list, or MARS text (`"t/u"`, `"0/to/48/by/6"`); `date` may be
        `"latest"`. A parameter found on several types of level is taken on pressure levels
        unless `levtype` says otherwise.
        """
        request = parse_request(keywords)
        if file is not None:
            request = replace(request, file_ids=[self._current_file(file)["id"]])
        rows = self._index.fields(request)
        if not rows:
            raise NotFoundError(self._why_nothing(request))
        if "levtype" not in request.values:
            isobaric = {row["key"]["param"] for row in rows if row["key"]["levtype"] == "pl"}
            rows = [
                r for r in rows if r["key"]["levtype"] == "pl" or r["key"]["param"] not in isobaric
            ]
        if "repeat" not in request.values:
            rows = [row for row in rows if "repeat" not in row["key"]] or rows
        if unmet := unmet_values(request, rows):
            warnings.warn(f"No field has {unmet}. The rest is given.", stacklevel=2)
        return cubes.as_dataset(self._index, rows)

    def open(
        self,
        *,
        file: int | str | None = None,
        dataset: str | None = None,
        name: str | None = None,
        time: Any = None,
        raw: bool = False,
    ) -> xr.DataTree:
        """One file, or a dataset's files joined in order of time, as a lazy DataTree.

        `name` and `time` choose among a dataset's files. With `raw`, a netCDF file's values
        are left packed and unmasked.
        """
        if (file is None) == (dataset is None):
            raise RequestError("Give either file= or dataset=.")
        if file is not None:
            files = [self._current_file(file)]
        else:
            search = parse_search(dataset=dataset, name=name, time=time)
            files = self._index.files(replace(search, current=True))
            if not files:
                raise NotFoundError(
                    f"No stored file of the dataset {dataset!r} matches. `datasets` and `files` "
                    "list what there is."
                )
        arrays = self._arrays([row for row in files if row["url"]], dataset, raw)
        if dataset and arrays is None:
            raise RequestError(
                f"{dataset} holds reports. Ask `observations`, `time_series`, `soundings`, "
                "`bulletins`, `forecasts` or `warnings` for them."
            )
        if reports := file is not None and self._report_nodes(files[0]["id"]):
            return xr.DataTree.from_dict((arrays.to_dict() if arrays is not None else {}) | reports)
        return xr.DataTree() if arrays is None else arrays

    def close(self) -> None:
        """Let go of the database. Using the catalogue again reconnects."""
        self._index.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _report_nodes(self, file_id: int) -> dict[str, xr.Dataset]:
        carried = ReportSearch(file_id=file_id)
        tables = {table: self._index.reports(table, carried) for table in TABLES.values()}
        if tables["observations"]:
            soundings = self._index.reports("observations", replace(carried, profiles=True))
            profiles = {row["place"]: row["profile"] for row in soundings}
            for row in tables["observations"]:
                row["profile"] = profiles.get(row["place"])
        return report_nodes(tables)

    def _arrays(self, files: Sequence[Row], dataset: str | None, raw: bool) -> xr.DataTree | None:
        if not files:
            return None
        only = {"dataset": [dataset]} if dataset else {}
        fields = self._index.fields(Request(only, file_ids=[row["id"] for row in files]))
        with_fields = {field["file_id"] for field in fields}
        whole = [row for row in files if row["id"] not in with_fields]
        if fields and whole:
            raise RequestError(
                f"{whole[0]['name']} cannot be joined with the GRIB fields of {fields[0]['file']}. "
                "Choose with name= or time=."
            )
        if fields:
            return cubes.as_tree(self._index, fields)
        if raw and len(whole) > 1:
            raise RequestError("Each file has its own packing, so raw=True opens only one.")
        whole.sort(key=lambda row: (row["start"] is None, row["start"], row["name"]))
        return join_trees({row["name"]: open_whole(row["url"], raw=raw) for row in whole})

    def _current_file(self, file: int | str) -> Row:
        if holder := self._index.holder_of(_id_or_name(file)):
            return self._index.files(Search(ids=[holder]))[0]
        row = self._latest_arrival(file)
        reason = f": {row['reason']}" if row["reason"] else "."
        raise NotFoundError(f"{row['name']} has no data to open. It is {row['status']}{reason}")

    def _latest_arrival(self, file: int | str) -> Row:
        for row in self._index.files(_naming(file, Search()), limit=1):
            return row
        raise NotFoundError(f"No file {file!r} has arrived. `files` lists those that have.")

    def _why_nothing(self, request: Request) -> str:
        """Name the first keyword, in the schema's order, at which no field is left."""
        narrowed = replace(request, values={}, latest=False)
        for keyword in (keyword for keyword in KEYWORDS if keyword in request.values):
            wanted = request.values[keyword]
            further = replace(narrowed, values=narrowed.values | {keyword: wanted})
            if not self._index.values_of("dataset", further):
                found = in_order(keyword, self._index.values_of(keyword, narrowed))
                there = "/".join(found[:60]) + ("/..." if len(found) > 60 else "") or "none"
                asked = "/".join(wanted[:20])
                return f"No field has {keyword}={asked}. The values there are: {there}."
            narrowed = further
        return "No GRIB field is stored."


def _id_or_name(file: int | str) -> int | str:
    return int(file) if isinstance(file, Integral) else str(file)


def _naming(file: int | str, search: Search) -> Search:
    which = _id_or_name(file)
    return replace(search, ids=[which]) if isinstance(which, int) else replace(search, name=which)
