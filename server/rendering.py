"""Rendering pages from Jinja templates, in which every value is escaped."""

from typing import Any
from urllib.parse import urlsplit

import jinja2
from fastapi import Request
from fastapi.responses import HTMLResponse

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("rainshed.server"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def page(request: Request, template: str, /, status: int = 200, **values: Any) -> HTMLResponse:
    """Render a template. It also gets `status`, `site` (the title) and `root` (the path prefix)."""
    server = request.app.state.host.settings.server
    shared = {"site": server.title, "root": urlsplit(server.url or "").path, "status": status}
    return HTMLResponse(TEMPLATES.get_template(template).render(shared | values), status)


def is_browser(request: Request) -> bool:
    return "text/html" in request.headers.get("accept", "")
