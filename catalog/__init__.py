"""Postgres: the private cluster, the queue, metadata and axis slots. `Catalog` reads them."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rainshed.catalog.arrivals import Arrival, RunEvent
    from rainshed.catalog.client import Catalog

__all__ = ["Arrival", "Catalog", "RunEvent"]


def __getattr__(name: str) -> Any:
    # On demand, so that the commands that need only the queue do not wait for xarray.
    if name in __all__:
        from rainshed.catalog import arrivals, client

        return getattr(client if name == "Catalog" else arrivals, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
