"""The route that announces files in a repository, for the site to index them in place."""

from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Path
from pydantic import BaseModel, Field

from rainshed.catalog.dataset_names import dataset_by_name
from rainshed.config.providers import RepositorySettings
from rainshed.db.database import Connection
from rainshed.errors import AccessError, BadInputError, LimitError, NotFoundError, PassingError
from rainshed.feeds.repositories import Indexer, RepositoryScan
from rainshed.findings import Finding
from rainshed.names import checked_dataset, storable
from rainshed.server.access import Caller
from rainshed.server.context import RequestContext, Uploading

MOST_FILES = 1000

router = APIRouter(tags=["Repositories"])


class IndexRequest(BaseModel):
    paths: list[Annotated[str, Field(min_length=1, max_length=4096)]] = Field(
        min_length=1,
        max_length=MOST_FILES,
        description="Files or folders that are new, changed or gone, below the repository's top.",
    )
    dataset: str | None = Field(None, description="Their dataset, unless the repository has one.")


class QueuedFile(BaseModel):
    id: int
    path: str
    status: str


class IndexResponse(BaseModel):
    files: list[QueuedFile]
    vanished: list[str]
    problems: list[str]


@router.post("/api/repositories/{name}/files", status_code=202)
def index_files(
    context: Uploading,
    name: Annotated[str, Path(description="The repository's name in rainshed.toml.")],
    asked: IndexRequest,
) -> IndexResponse:
    """Index files in place in a repository, and notice those that have changed or gone."""
    settings = context.settings
    section = next((each for each in settings.repository if each.name == name), None)
    if not section or section.dataset in context.caller.hidden:
        raise NotFoundError(f"There is no repository {storable(name)}. Ask the operator.")
    dataset = checked_dataset(asked.dataset) if asked.dataset else section.dataset
    if section.dataset not in (None, dataset):
        raise AccessError(f"The files of {name} go to {section.dataset}. Leave the dataset out.")
    if dataset:
        context.caller.require_dataset(dataset)
    problems: list[Finding] = []
    # Reading the files may take long, which a session of the pool must not.
    with closing(context.host.pool.database.connect()) as connection:
        scans = list(_scans(connection, context, section, asked.paths, problems))
        by_name = partial(dataset_by_name, connection, settings)
        parts = [p for scan in scans for p in _by_dataset(context.caller, scan, dataset, by_name)]
        indexer = Indexer(connection, problems.append)
        ids = [each for part in parts for group in indexer.take(*part) for each in group]
        query = "SELECT id, store_key AS path, status FROM files WHERE id = ANY(%s) ORDER BY id"
        files = [QueuedFile(**row) for row in connection.execute(query, [ids])]
    top = settings.roots[section.root]
    return IndexResponse(
        files=files,
        vanished=sorted(set(indexer.vanished)),
        problems=context.without_paths(
            [storable(str(each).replace(f"{top}/", "").replace(top, name)) for each in problems]
        ),
    )


def _scans(
    connection: Connection,
    context: RequestContext,
    section: RepositorySettings,
    paths: list[str],
    problems: list[Finding],
) -> Iterator[RepositoryScan]:
    count = 0
    for path in dict.fromkeys(paths):
        try:
            scan = RepositoryScan.of(
                connection, context.settings, section.root, path, problems.append
            )
        except BadInputError as error:
            raise BadInputError(f"{storable(path)}: {error}. Nothing was indexed.") from None
        except PassingError:
            raise PassingError(f"{section.name} cannot be reached. Try again later.") from None
        if (count := count + len(scan.present)) > MOST_FILES:
            raise LimitError(f"One call indexes at most {MOST_FILES:,} files. Name fewer.")
        yield scan


def _by_dataset(
    caller: Caller, scan: RepositoryScan, dataset: str | None, dataset_of: Callable[[str], str]
) -> list[tuple[RepositoryScan, str | None]]:
    """Split a scan by the dataset that each file goes to.

    Raises AccessError unless the caller may write to each file's present and future dataset.
    """
    for row in scan.known.values():
        for name in filter(None, [row["dataset"], *(row["also_in"] or ())]):
            _require(caller, name, row["key"])
    parts = {dataset: RepositoryScan(scan.root, scan.repository, [], scan.known, scan.gone)}
    for seen in scan.present:
        by_name = dataset_of(seen.key.rpartition("/")[2])
        earlier = scan.known.get(seen.key, {}).get("dataset")
        # What a file's content suggests is not known yet, so others go by its name.
        chosen = dataset or (None if caller.may_write_anything else earlier or by_name)
        for name in filter(None, [chosen, by_name if by_name in caller.hidden else None]):
            _require(caller, name, seen.key)
        empty = RepositoryScan(scan.root, scan.repository, [], scan.known, [])
        parts.setdefault(chosen, empty).present.append(seen)
    return [(part, name) for name, part in parts.items()]


def _require(caller: Caller, dataset: str, key: str) -> None:
    if dataset in caller.hidden:
        raise AccessError("This token may not index all of these files. Name only your own.")
    try:
        caller.require_dataset(dataset)
    except AccessError as error:
        raise AccessError(f"{key}: {error}") from None
