"""What holds for every request and answer, whatever the route."""

from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MOST_BODY_BYTES = 4 * 2**20
# These stream their bodies, and count them against limits of their own.
_STREAMING = ("/upload", "/relay/products")
_POLICY = (
    b"default-src 'self'; img-src 'self' data:; object-src 'none'; base-uri 'none';"
    b" form-action 'self'; frame-ancestors 'none'"
)
_HEADERS = {
    b"content-security-policy": _POLICY,
    b"x-content-type-options": b"nosniff",
    b"referrer-policy": b"same-origin",
    # What a token may see must not be kept by a proxy for others.
    b"cache-control": b"private, no-cache",
}


class Guards:
    """A route may set any of the headers otherwise."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        received = 0
        if scope["type"] == "http":
            scope = _as_routed(scope)

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > MOST_BODY_BYTES:
                raise HTTPException(413, f"A question is at most {MOST_BODY_BYTES >> 20} MiB")
            return message

        async def headed(message: Message) -> None:
            if message["type"] == "http.response.start":
                own = {name for name, _ in message["headers"]}
                further = [header for header in _HEADERS.items() if header[0] not in own]
                message["headers"] = [*message["headers"], *further]
            await send(message)

        await self._app(scope, receive if scope.get("path") in _STREAMING else counted, headed)


def _as_routed(scope: Scope) -> Scope:
    """Starlette would redirect a last slash, to an address that knows nothing of a proxy."""
    path, method = scope["path"], scope["method"]
    if not path.startswith("/stores/"):
        path = path.rstrip("/") or "/"
    # Monitors probe these by HEAD. uvicorn leaves the body out.
    if method == "HEAD" and path in ("/", "/health"):
        method = "GET"
    return {**scope, "path": path, "method": method}
