"""The process of Rainshed's own Prefect server, on a socket that the supervisor has opened."""

import gc
import os
import socket
import sys
import threading

import psycopg

from rainshed.catalog.database import Database
from rainshed.deployments.child import run_child
from rainshed.server.running import serve
from rainshed.settings import Settings


def main(stopping: threading.Event) -> None:
    with Database.of(Settings.load()) as database:
        with database.connect() as connection:
            connection.execute("CREATE SCHEMA IF NOT EXISTS prefect")
        # asyncpg reads libpq's variables, which spares the password a place in Prefect's settings.
        for option in psycopg.pq.Conninfo.parse(database.url().encode()):
            if option.envvar and option.val:
                os.environ[option.envvar.decode()] = os.fsdecode(option.val)
        os.environ["PREFECT_SERVER_DATABASE_CONNECTION_URL"] = "postgresql+asyncpg://"
        os.environ["PREFECT_SERVER_DATABASE_SQLALCHEMY_CONNECT_ARGS_SEARCH_PATH"] = "prefect,public"
        _serve(socket.socket(fileno=int(sys.argv[1])), stopping)


def _serve(listener: socket.socket, stopping: threading.Event) -> None:
    # Prefect reads its settings on import.
    from prefect.server.api.server import create_app

    app = create_app(final=True)
    gc.freeze()
    serve(app, listener, stopping)


if __name__ == "__main__":
    run_child(main)
