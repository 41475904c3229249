"""Whether a home's services are running, and where. One supervisor holds a home at a time."""

import fcntl
import json
import os
import urllib.request
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TextIO


@dataclass(frozen=True)
class Running:
    """`watching` is true of `up`, and false of services that one command started for itself."""

    pid: int
    prefect_api: str
    workers: int
    watching: bool
    processes: dict[str, int]


def take_home(home: Path) -> TextIO | None:
    """The lock on a home's services, held until it is closed; or None if another has it."""
    (home / "run").mkdir(exist_ok=True)
    lock = (home / "run" / "lock").open("a")
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        lock.close()
        return None
    _record(home).unlink(missing_ok=True)
    return lock


def publish_running(home: Path, running: Running) -> None:
    draft = _record(home).with_suffix(".draft")
    draft.write_text(json.dumps(asdict(running)))
    draft.replace(_record(home))


def running(home: Path) -> Running | None:
    if lock := take_home(home):
        lock.close()
        return None
    try:
        return Running(**json.loads(_record(home).read_text()))
    except FileNotFoundError:
        return None


def prefect_answers(api: str) -> bool:
    request = urllib.request.Request(f"{api}/health")
    if key := os.environ.get("PREFECT_API_KEY"):
        request.add_unredirected_header("Authorization", f"Bearer {key}")
    proxies = urllib.request.ProxyHandler({} if api.startswith("http://127.") else None)
    try:
        with urllib.request.build_opener(proxies).open(request, timeout=2):
            return True
    except OSError:
        return False


def _record(home: Path) -> Path:
    return home / "run" / "services.json"
