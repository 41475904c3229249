"""What a benchmark is given."""

import sys
from dataclasses import dataclass
from pathlib import Path

from rainshed.errors import RainshedError

SHARED = Path(__file__).resolve().parents[3] / "shared"


class BenchmarkError(RainshedError):
    """The work was not done, or not done right, so there is no figure."""


@dataclass(frozen=True)
class Trial:
    """`scratch` is an empty folder, deleted afterwards. `share` is that of the IDD to send."""

    scratch: Path
    scale: float
    share: float = 0.5

    def scaled(self, count: int, least: int = 1) -> int:
        return max(least, round(count * self.scale))

    def folder(self, name: str) -> Path:
        (self.scratch / name).mkdir()
        return self.scratch / name


def corpus(relative: str) -> Path:
    path = SHARED / "corpus" / relative
    require(path.exists(), f"{path} is missing. The samples belong in ../shared.")
    return path


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise BenchmarkError(complaint)


def tell(progress: str) -> None:
    print(progress, file=sys.stderr, flush=True)
