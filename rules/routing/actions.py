"""The actions that an entry can ask for a product, with all substitutions made.

They are stored as JSON in the jobs table.
"""

import shlex
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Annotated, Literal

from pydantic import Discriminator


class Option(StrEnum):
    """One of LDM's options. -flush and -transient are accepted, but have no effect here."""

    OVERWRITE = "overwrite"
    STRIP = "strip"
    REMOVEWMO = "removewmo"
    METADATA = "metadata"
    NODATA = "nodata"
    CLOSE = "close"
    LOG = "log"
    EDEX = "edex"
    WAIT = "wait"
    FLUSH = "flush"
    TRANSIENT = "transient"


_OF_OUTPUTS = (Option.STRIP, Option.REMOVEWMO, Option.METADATA, Option.FLUSH, Option.CLOSE)
OPTIONS = {
    "file": (Option.OVERWRITE, *_OF_OUTPUTS, Option.LOG, Option.EDEX),
    "pipe": (*_OF_OUTPUTS, Option.NODATA, Option.TRANSIENT),
    "exec": (Option.WAIT,),
}


@dataclass(frozen=True, slots=True)
class Ingest:
    """Ingest the product, optionally with a given decoder or into a given dataset."""

    decoder: str | None = None
    dataset: str | None = None
    kind: Literal["ingest"] = "ingest"

    def __str__(self) -> str:
        decoder = f" as {self.decoder}" if self.decoder else ""
        return f"ingest{decoder}" + (f" into {self.dataset}" if self.dataset else "")


@dataclass(frozen=True, slots=True)
class Write:
    """Write the product to a file, whose `path` may be relative to the data folder.

    The path must not leave the folder `within`, which is the path itself if the entry names all of
    it.
    """

    path: str
    within: str
    options: tuple[Option, ...] = ()
    kind: Literal["file"] = "file"

    def __str__(self) -> str:
        return f"{'write' if Option.OVERWRITE in self.options else 'append to'} {self.path}"


@dataclass(frozen=True, slots=True)
class Pipe:
    """Write the product to a command's standard input.

    With `once`, a command that has started is not run again, and has no default time limit.
    """

    words: tuple[str, ...]
    options: tuple[Option, ...] = ()
    # Not compared, so that a retry recognises an action that an earlier release has done.
    once: bool = field(default=False, compare=False)
    kind: Literal["pipe"] = "pipe"

    def __str__(self) -> str:
        return f"pipe to {shlex.join(self.words)}"


@dataclass(frozen=True, slots=True)
class Execute:
    """Run a command.

    `series` is the command line before substitution. With -wait, commands of the same series run in
    order. `once` is as in Pipe.
    """

    words: tuple[str, ...]
    options: tuple[Option, ...] = ()
    series: str = ""
    once: bool = field(default=False, compare=False)
    kind: Literal["exec"] = "exec"

    def __str__(self) -> str:
        return f"run {shlex.join(self.words)}"


@dataclass(frozen=True, slots=True)
class RunFilter:
    """Run a filter on the product.

    `key`, `count` and `seconds` are for a filter that collects.

    With `ingests`, the products are parts that are ingested by way of what they are joined into.
    A `label` stands for the product's identifier when the filter is asked if it has all parts.
    """

    name: str
    key: str = ""
    count: int = 1000
    seconds: float = 600
    ingests: bool = False
    label: str = ""
    kind: Literal["filter"] = "filter"

    def __str__(self) -> str:
        return f"filter {self.name}" + (f", under {self.key}" if self.key else "")


@dataclass(frozen=True, slots=True)
class RunDeployment:
    """Start a run of a Prefect deployment."""

    name: str
    kind: Literal["deployment"] = "deployment"

    def __str__(self) -> str:
        return f"run the deployment {self.name}"


@dataclass(frozen=True, slots=True)
class NoOp:
    """Do nothing: by design or, if `is_fault`, because the action was refused as unsafe."""

    reason: str = "nothing"
    is_fault: bool = False
    kind: Literal["noop"] = "noop"

    def __str__(self) -> str:
        return self.reason


NO_INGEST = NoOp("do not ingest it by default")

Action = Ingest | Write | Pipe | Execute | RunFilter | RunDeployment | NoOp
StoredAction = Annotated[Action, Discriminator("kind")]


def runs_once(action: Action) -> bool:
    return isinstance(action, Pipe | Execute) and action.once
