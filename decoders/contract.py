"""What a decoder is given, and what it gives back."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias, runtime_checkable

from rainshed.fields import Field
from rainshed.findings import Finding
from rainshed.headings import Heading
from rainshed.metadata import Metadata
from rainshed.months import DateEvidence
from rainshed.product import CreatedFrom
from rainshed.reports import Report

if TYPE_CHECKING:
    import xarray as xr

HEAD_BYTES = 16384
# The check of a warning that says why a valid file, or a part of it, gives no data. A file with no
# data and such a warning gets the status `kept`.
KEPT = "kept"

Item: TypeAlias = "xr.Dataset | xr.DataTree | Field | Report | Original | Finding"


class FormatSummary(NamedTuple):
    """A built-in decoder's row in the docs' table of formats."""

    reads: str
    gives: str
    library: str


@dataclass(frozen=True, slots=True)
class Original:
    """A file that is to be stored as it is, under a name with this suffix."""

    path: Path
    suffix: str
    metadata: Metadata


class FileDateEvidence(NamedTuple):
    """The evidence for a file's date in all its text bulletins.

    `days` are those that their content gives. The rest `are_recent` if most lie near the file's
    modification or arrival.
    """

    days: frozenset[datetime]
    are_recent: bool


@dataclass(frozen=True, slots=True)
class Source:
    """The file that a decoder is given: a local, decompressed copy, and what is known of it.

    A file of several WMO bulletins gives one source for each. A source can be used as a path.

    Attributes
    ----------
    path : Path
        The local copy. Of a bulletin, it holds only the body. It lasts until decoding ends.
    name : str
        The name under which the file arrived.
    received : datetime
        The file's time of creation, in UTC.
    part : callable
        Takes a label, and returns a context manager in which to read one independent part of the
        file. Yield nothing inside it. If the reading crashes, hangs or fails, the `with` raises
        BadInputError, whose text continues the label, and the decoder can go on to the next part.
        For that the file may be decoded again, so a label must mean the same part each time.
    heading : Heading or None
        The WMO heading before the body, or in the file's name.
    decoder : str or None
        The decoder that the file's route names.
    created_from : {"stated", "feed", "name", "arrival"}
        Where `received` came from.
    modified : datetime or None
        The original file's modification time.
    folder : str
        The path that the file was found in.
    neighbours, expansion_limit
        What the bulletins of one file share. These are for the built-in decoders.

    Examples
    --------
    >>> from rainshed.decoders import BadInputError, Finding
    >>> def check_lines(source):
    ...     for number, line in enumerate(source.path.read_text().splitlines(), 1):
    ...         try:
    ...             with source.part(f"line {number}"):
    ...                 float(line)
    ...         except BadInputError as error:
    ...             yield Finding("quarantine", "line", f"line {number} {error}")
    """

    path: Path
    name: str
    received: datetime
    part: Callable[[str], AbstractContextManager[object]] = nullcontext
    heading: Heading | None = None
    decoder: str | None = None
    created_from: CreatedFrom = "feed"
    modified: datetime | None = None
    folder: str = ""
    neighbours: Callable[[], FileDateEvidence] | None = None
    expansion_limit: Any = None  # The GRIB decoder's ExpansionLimit.

    @property
    def clues(self) -> DateEvidence:
        """The evidence for the month of a bulletin that lies outside its content."""
        return DateEvidence(self.name, self.received, self.created_from, self.modified, self.folder)

    def __fspath__(self) -> str:
        return str(self.path)


@runtime_checkable
class Decoder(Protocol):
    """The interface of a decoder, which reads one format. No subclassing is needed.

    Attributes
    ----------
    name : str
        The name of the format, which becomes the `kind` of its files.

    Examples
    --------
    >>> import pandas as pd
    >>> class GaugeDecoder:
    ...     name = "gauge"
    ...
    ...     def recognises(self, head):
    ...         return head.startswith(b"time,rain_mm")
    ...
    ...     def decode(self, source):
    ...         yield pd.read_csv(source.path, index_col="time", parse_dates=True).to_xarray()
    """

    name: str

    def recognises(self, head: bytes) -> bool:
        """Tell whether a file is in this format.

        Parameters
        ----------
        head : bytes
            The file's first 16 KiB at most, after gzip, bzip2 and any WMO envelope are taken off.
        """
        ...

    def decode(self, source: Source) -> Iterator[Item]:
        """Yield one Dataset or DataTree for the file, or its fields or reports one by one.

        Parameters
        ----------
        source : Source
            The file to read.

        Yields
        ------
        xarray.Dataset, xarray.DataTree or Finding
            Each item is stored before the next is asked for, so it may be lazy over an open file.
            A Finding reports a fault that leaves the rest usable.

        Raises
        ------
        BadInputError
            If the file cannot be used at all.

        Notes
        -----
        `encoding["dataset"]` of a Dataset or DataTree may suggest the dataset's name, and
        `encoding["attributes"]` may give its site, sector, product and channel, as text.
        `encoding["period"]` and `encoding["box"]` override what its coordinates would say.
        """
        ...
