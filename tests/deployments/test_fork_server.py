"""Asking for a process that the fork server never makes."""

from contextlib import closing

from rainshed.deployments.fork_server import ForkServer


def test_a_request_ends_with_no_process_if_the_fork_server_dies_first():
    with closing(ForkServer()) as server:
        with server.take():
            process = server.fork("router", "router", [])
            assert process.poll() is None
        with process.stdin, process.stdout:
            assert process.poll() is not None
            assert process.pid is None
        assert server.fork("router", "router", []) is None
