"""Converting CDL, the text form of netCDF, to netCDF with `ncgen`."""

import re
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from rainshed.decoders.unpacking import require_size, size_limit
from rainshed.errors import ActionError, BadInputError
from rainshed.processes.commands import Command

MOST_SECONDS = 60
_MOST_MEMORY = 4 * 2**30
_OPENING = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s|//[^\n]*\n)*+(?:netcdf|netCDF|NETCDF)\s[^{]*\{")


def is_cdl(head: bytes) -> bool:
    return bool(_OPENING.match(head))


def netcdf_name(name: str) -> str:
    return re.sub(r"(?:\.nc)?(?:\.cdl)?\Z", ".nc", name, count=1, flags=re.IGNORECASE)


def compile_cdl(cdl: Path, folder: Path, progress: Callable[[], None]) -> Path:
    """Convert CDL to a netCDF file in `folder`. `progress` is called meanwhile, and may raise."""
    if not (program := shutil.which("ncgen")):
        raise BadInputError(
            "it is CDL, and this site does not have the program ncgen",
            remedy="send netCDF, made by `ncgen -o FILE.nc FILE.cdl`, or ask the operator to "
            "install ncgen (in Debian, netcdf-bin)",
        )
    source, made = folder / "file.cdl", folder / "file.nc"
    # ncgen takes neither a byte-order mark nor every line end.
    with (
        cdl.open(encoding="utf-8-sig", errors="surrogateescape") as given,
        source.open("w", encoding="utf-8", errors="surrogateescape") as plain,
    ):
        shutil.copyfileobj(given, plain)
    limit, deadline = size_limit(cdl), time.monotonic() + MOST_SECONDS
    command = Command([program, "-k", "nc4", "-o", made.name, source.name], folder)
    try:
        if sys.platform == "linux":
            with suppress(OSError):
                resource.prlimit(command.process.pid, resource.RLIMIT_AS, (_MOST_MEMORY,) * 2)
        while command.process.poll() is None and time.monotonic() < deadline:
            with suppress(subprocess.TimeoutExpired):
                command.process.wait(0.1)
            require_size(made.stat().st_size if made.exists() else 0, limit)
            progress()
    except BaseException:
        command.abandon("was stopped")
        raise
    if command.process.poll() is None:
        command.abandon("was stopped")
        raise BadInputError(f"ncgen took over {MOST_SECONDS} s on it", remedy="send it as netCDF")
    try:
        command.finish(0)
    except ActionError as error:
        said = str(error).replace(program, "ncgen")
        raise BadInputError(
            f"it is not valid CDL ({said})", remedy="correct it and send it again"
        ) from None
    if not made.exists():
        raise BadInputError("ncgen made nothing of it", remedy="send it as netCDF")
    return made
