"""The entry point of the fork server, or of one service that is run with no supervisor."""

import atexit
import gc
import os
import socket
import sys
from contextlib import suppress
from importlib import import_module


def _exit_quickly(first_pid: int) -> None:
    """Skip the last collection of every library's objects. It must be the last exit handler."""
    gc.freeze()
    # A fork has reported its status, and freeing its objects would copy the pages that it shares.
    if os.getpid() != first_pid:
        with suppress(OSError, ValueError):
            sys.stdout.flush()
        os._exit(0)


if __name__ == "__main__":
    # Imports and batches make many small objects and few cycles. By default it runs every 700.
    gc.set_threshold(20_000)
    atexit.register(_exit_quickly, os.getpid())  # Handlers are called in reverse order.
    from rainshed.deployments.child import run_child
    from rainshed.deployments.fork_server import serve_forks

    name, *arguments = sys.argv[1:]
    if name == "fork_server":
        serve_forks(socket.socket(fileno=int(arguments[0])))
    else:
        run_child(import_module(f"{__package__}.{name}").main, *arguments)
