"""Running uvicorn on an open socket until it is told to stop."""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import uvicorn

from rainshed.config.settings import Settings
from rainshed.db.database import OUTAGES, Database
from rainshed.errors import SettingsError


def serve_site(
    settings: Settings, database: Database, listener: socket.socket, stopping: threading.Event
) -> None:
    # Imported here, since Prefect's server needs only `serve`.
    from rainshed.catalog.safeguards.copies import sync_safeguards
    from rainshed.server.app import create_app

    # The catalogue may be a snapshot from before a token was revoked.
    with suppress(*OUTAGES), database.connect() as connection:
        sync_safeguards(connection, settings)
    server = settings.server
    files = {"ssl_certfile": server.certificate, "ssl_keyfile": server.private_key}
    tls = {option: settings.path(file) for option, file in files.items() if file}
    app = create_app(settings, database)
    serve(app, listener, stopping, app.state.host.listener.stop, server_header=False, **tls)


def serve(
    app: Any,
    listener: socket.socket,
    stopping: threading.Event,
    on_stop: Callable[[], None] = lambda: None,
    **options: Any,
) -> None:
    """Serve an ASGI application until `stopping` is set.

    `on_stop` is called before the requests in progress are waited for.
    """

    class Server(uvicorn.Server):
        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            on_stop()
            await super().shutdown(sockets)

    config = uvicorn.Config(
        app, log_level="warning", timeout_graceful_shutdown=2, timeout_keep_alive=75, **options
    )
    try:
        config.load()
    except OSError as error:
        raise SettingsError(
            f"The certificate or its key cannot be used ({error}). Check them in [server]."
        ) from None
    server = Server(config)

    def stop_when_told() -> None:
        stopping.wait()
        server.should_exit = True

    threading.Thread(target=stop_when_told, daemon=True).start()
    # asyncio sets this only on sockets that it has made. Without it, each answer waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    server.run([listener])
