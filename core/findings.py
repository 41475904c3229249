"""The one type in which Rainshed reports a fault, a warning or a note."""

from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any, Literal

from rainshed.wording import with_remedy, without_remedy

# A data file is quarantined. Anything else that cannot be used, such as a rule, is an error.
Severity = Literal["quarantine", "error", "warn", "note"]


@dataclass(frozen=True)
class SourceLocation:
    """A file's path or URL, and a line in it if that is known."""

    file: Path | str
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}" if self.line else str(self.file)

    @property
    def brief(self) -> str:
        name = self.file.name if isinstance(self.file, Path) else self.file
        return f"{name}:{self.line}" if self.line else name

    def error(self, message: str) -> "Finding":
        """Report that the rule here cannot be used."""
        return Finding("error", "rule", message, place=self)

    def warning(self, message: str) -> "Finding":
        """Report that the rule here works, but is unlikely to do what was meant."""
        return Finding("warn", "rule", message, place=self)

    def note(self, message: str) -> "Finding":
        """Say what the rule here does."""
        return Finding("note", "rule", message, place=self)


_NOWHERE = SourceLocation("")


@dataclass(frozen=True, slots=True)
class Finding:
    """A fault or a warning about a file. It is kept with the file, and `rainshed why` shows it.

    Parameters
    ----------
    severity : {"warn", "quarantine"}
        Whether the file only gets a warning, or is quarantined. Findings about rules and sources,
        which are not stored, have "error", "warn" or "note".
    check : str
        A short, stable name for the kind of fault.
    message : str
        The cause and, where there is one, the remedy. It leaves out the file's name.
    position : int, optional
        The field or variable at fault, counted from 0. None if no single one is to blame.
    variable : str, optional
        The name of that field or variable, if one of the default checks failed on it.
    remedy : str, optional
        What the sender should do. It is added to `message`, unless that already ends with it.
        An upload's report shows it in a column of its own.
    attribute, value : str, optional
        The attribute and the value at fault, for an upload's report.
    part : str, optional
        The label of a part that was left out because it could not be decoded, as "message 3".
    place : SourceLocation, optional
        The rule or the source that the finding is about, if it is not about a data file.

    Examples
    --------
    >>> Finding("warn", "amount", "3 of its amounts are not numbers", remedy="use digits").message
    '3 of its amounts are not numbers; use digits'
    """

    severity: Severity
    check: str
    message: str
    position: int | None = None
    variable: str | None = None
    _: KW_ONLY
    remedy: str | None = None
    attribute: str | None = None
    value: str | None = None
    part: str | None = None
    place: SourceLocation = _NOWHERE

    def __post_init__(self) -> None:
        object.__setattr__(self, "message", with_remedy(self.message, self.remedy))

    def __str__(self) -> str:
        return f"{self.place}: {self.message}" if self.place.file else self.message

    @property
    def problem(self) -> str:
        """The message without its remedy."""
        return without_remedy(self.message, self.remedy)

    def as_row(self) -> dict[str, Any]:
        """Return the finding as the catalogue's column `findings` holds it."""
        keys = ("severity", "check", "message", "position", "variable")
        row = {key: getattr(self, key) for key in keys}
        return row | {"part": self.part} if self.part else row
