"""Local copies of the open buckets' layouts, with tiny fields whose values tell what they are."""

from datetime import UTC, datetime, timedelta
from functools import cache

from tests.support.grib_samples import message

NCEP = {"gh": "HGT", "t": "TMP", "u": "UGRD", "v": "VGRD"}
FIELDS = [(param, level) for level in (500, 700, 850) for param in NCEP]
OLD_RUN = datetime(2025, 8, 1, tzinfo=UTC)
_BEGAN = datetime.now(UTC).replace(minute=0, second=0, microsecond=0)


def recent_run(back=0):
    """Return a run shortly before the tests began. It stays the same when a new cycle starts."""
    return _BEGAN - timedelta(hours=_BEGAN.hour % 6 + 6 * back)


def value_of(param, level, step):
    return {"gh": 3000, "t": 230, "u": 10, "v": -20}[param] + level / 50 + step / 6


@cache
def field(run, step, param, level):
    when = {"date": int(f"{run:%Y%m%d}"), "time": run.hour * 100}
    return message(step, level, param, value_of(param, level, step), **when)


def gfs_path(run, step):
    return f"gfs.{run:%Y%m%d}/{run:%H}/atmos/gfs.t{run:%H}z.pgrb2.0p25.f{step:03}"


def ncep_file(run, step, fields=FIELDS):
    """Its bytes, and those of its index."""
    content, lines = b"", []
    for number, (param, level) in enumerate(fields, 1):
        when = f"{step} hour fcst" if step else "anl"
        lines.append(f"{number}:{len(content)}:d={run:%Y%m%d%H}:{NCEP[param]}:{level} mb:{when}:\n")
        content += field(run, step, param, level)
    return content, "".join(lines).encode()


def put(folder, path, content):
    (file := folder / path).parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content)
    return file


def put_gfs(folder, run, steps):
    for step in steps:
        content, index = ncep_file(run, step)
        put(folder, gfs_path(run, step), content)
        put(folder, gfs_path(run, step) + ".idx", index)
