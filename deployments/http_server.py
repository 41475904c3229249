"""The process of the site's HTTP server, on a socket that the supervisor has opened."""

import socket
import threading
from importlib import import_module

from rainshed.config.settings import Settings
from rainshed.db.database import Database
from rainshed.server.serving import serve_site


def preload() -> None:
    import_module("rainshed.server.app")


def main(stopping: threading.Event, descriptor: str) -> None:
    settings = Settings.in_force()
    with Database.of(settings) as database:
        serve_site(settings, database, socket.socket(fileno=int(descriptor)), stopping)
