"""The pages that people read, and what monitors ask."""

from fastapi import APIRouter

from rainshed.server.pages import dataset, file, monitoring, relay, search, status
from rainshed.server.pages.formats import FILTERS
from rainshed.server.rendering import TEMPLATES

TEMPLATES.filters.update(FILTERS)

router = APIRouter()
for _module in (search, dataset, file, status, relay, monitoring):
    router.include_router(_module.router)
