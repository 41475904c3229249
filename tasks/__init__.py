"""The steps of a flow as plain functions, and the thin Prefect tasks over them."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rainshed.tasks.archiver import Archiver

__all__ = ["Archiver"]


def __getattr__(name: str) -> Any:
    # On demand, so that the processes that run only some steps do not wait for ecCodes.
    if name in __all__:
        from rainshed.tasks.archiver import Archiver

        return Archiver
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
