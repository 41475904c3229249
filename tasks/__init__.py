"""The steps of the flows. Start with `pipeline.py`, which lists those of ingest.

Each step is a module: `fetch`, `decode`, `validate`, `store`, `record` and `notify` for ingest,
and `pull` and `retention` for the other flows. A subfolder such as `decoding/` holds what its step
needs, and `standalone/` uses the steps outside a flow. The steps pass a `Batch` along (`batch.py`),
and work on a `Site` (`site.py`). No SQL is written here.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rainshed.tasks.standalone.archiver import Archiver

__all__ = ["Archiver"]


def __getattr__(name: str) -> Any:
    # Imported on demand, so that a process that runs only some steps does not wait for ecCodes.
    if name in __all__:
        from rainshed.tasks.standalone.archiver import Archiver

        return Archiver
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
