"""The xarray engine `rainshed`, which opens a file of any supported format with no service running.

xarray imports every engine whenever it opens anything, so this module imports next to nothing.
"""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

import xarray as xr
from xarray.backends import BackendEntrypoint

from rainshed.errors import RequestError


class RainshedEngine(BackendEntrypoint):
    """The backend behind `xarray.open_datatree(path, engine="rainshed")`."""

    description = "GRIB with every field, BUFR, WMO bulletins, NEXRAD, GINI, AREA, netCDF and more"
    supports_groups = True

    def open_datatree(
        self,
        filename_or_obj: Any,
        *,
        drop_variables: str | Iterable[str] | None = None,
        received: str | datetime | None = None,
        group: str | None = None,
    ) -> xr.DataTree:
        """Open a file. `received` is when a bulletin arrived, which gives its month and year."""
        from rainshed.catalog.client.standalone import open_file

        tree = open_file(filename_or_obj, received, drop_variables or ())
        return _node(tree, group).copy() if group else tree

    def open_groups_as_dict(self, filename_or_obj: Any, **options: Any) -> dict[str, xr.Dataset]:
        return self.open_datatree(filename_or_obj, **options).to_dict()

    def open_dataset(
        self,
        filename_or_obj: Any,
        *,
        drop_variables: str | Iterable[str] | None = None,
        received: str | datetime | None = None,
        group: str | None = None,
    ) -> xr.Dataset:
        """Open one group of a file. The default is the only one that has variables."""
        tree = self.open_datatree(filename_or_obj, drop_variables=drop_variables, received=received)
        return _node(tree, group).to_dataset()


def _node(tree: xr.DataTree, group: str | None) -> xr.DataTree:
    nodes = {node.path: node for node in tree.subtree}
    filled = [path for path, node in nodes.items() if node.data_vars] or ["/"]
    path = filled[0] if group is None and len(filled) == 1 else f"/{(group or '?').strip('/')}"
    if path not in nodes:
        raise RequestError(f"Open the whole tree, or give group= one of {', '.join(filled)}.")
    return nodes[path]
