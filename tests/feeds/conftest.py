import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class _Scripted(BaseHTTPRequestHandler):
    def do_GET(self):
        answers = self.server.answers.get(self.path, [(404, b"", {})])
        status, body, headers = answers.pop(0) if len(answers) > 1 else answers[0]
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def web():
    """A server whose `answers` give each path its (status, body, headers), the last for good."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Scripted) as server:
        server.answers = {}
        server.address = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        server.shutdown()
