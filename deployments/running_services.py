"""Finding out whether a home's services are running, and where. A home has one supervisor."""

import fcntl
import json
import os
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from http import HTTPStatus
from pathlib import Path
from typing import TextIO

from rainshed import http_client
from rainshed.deployments.prefect_password import CLIENT_VARIABLE

_TIMEOUT_SECONDS = 2


@dataclass(frozen=True)
class RunningServices:
    """The processes and addresses of a running site, as kept in `run/services.json`.

    `watching` is true for `up`, and false for services that one command started for itself.
    """

    pid: int
    prefect_api: str
    workers: int
    watching: bool
    processes: dict[str, int]
    server: str | None = None


def lock_home(home: Path) -> TextIO | None:
    """Lock a home's services until the returned file is closed. Return None if they are locked."""
    (home / "run").mkdir(exist_ok=True)
    lock = (home / "run" / "lock").open("a")
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        lock.close()
        return None
    _services_file(home).unlink(missing_ok=True)
    return lock


def publish_running(home: Path, running: RunningServices) -> None:
    draft = _services_file(home).with_suffix(".draft")
    draft.write_text(json.dumps(asdict(running)))
    draft.replace(_services_file(home))


def running_services(home: Path) -> RunningServices | None:
    """Return the home's services, or None if it has no supervisor that has started them."""
    if lock := lock_home(home):
        lock.close()
        return None
    try:
        return RunningServices(**json.loads(_services_file(home).read_text()))
    except FileNotFoundError:
        return None


def prefect_answers(api: str) -> bool:
    return _ask_prefect(api, "health") == HTTPStatus.OK


def prefect_refuses(api: str) -> bool:
    """Tell whether an existing server refuses the environment's password. `health` needs none."""
    return _ask_prefect(api, "hello") == HTTPStatus.UNAUTHORIZED


def _ask_prefect(api: str, route: str) -> int | None:
    authorization = None
    if login := os.environ.get(CLIENT_VARIABLE):
        authorization = http_client.basic_auth(login)
    elif key := os.environ.get("PREFECT_API_KEY"):
        authorization = f"Bearer {key}"
    return _status(
        http_client.request_with_redirects(
            "GET", f"{api}/{route}", authorization=authorization, timeout=_TIMEOUT_SECONDS
        )
    )


def server_answers(url: str) -> bool:
    """Tell whether this machine's own HTTP server is healthy."""
    health = http_client.request(
        "GET", f"{url}/health", timeout=_TIMEOUT_SECONDS, is_own_server=True
    )
    return _status(health) == HTTPStatus.OK


def _status(request: AbstractContextManager[http_client.Response]) -> int | None:
    try:
        with request as response:
            return response.status
    except http_client.HttpError:
        return None


def _services_file(home: Path) -> Path:
    return home / "run" / "services.json"
