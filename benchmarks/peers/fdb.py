"""ECMWF's FDB, as its own examples use it: a local `toc` store, and ecCodes for the values."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import eccodes
import numpy as np
import pyfdb

SCHEMA = """
param: Param; step: Step; date: Date; time: Time; levelist: Double; expver: Expver;
[ class, expver, stream, date, time, domain?, model? [ type, levtype [ step, levelist?, param ]]]
"""


class Fdb:
    def __init__(self, folder: Path) -> None:
        (folder / "schema").write_text(SCHEMA)
        (folder / "root").mkdir()
        self._config = {"type": "local", "engine": "toc", "schema": str(folder / "schema")}
        self._config["spaces"] = [{"handler": "Default", "roots": [{"path": str(folder / "root")}]}]
        self._fdb = pyfdb.FDB(self._config)

    def archive(self, files: Iterable[Path]) -> dict[str, str]:
        """Give the key of one of the fields."""
        writer = pyfdb.FDB(self._config)
        for file in files:
            writer.archive(file.read_bytes())
        writer.flush()
        return dict(next(iter(writer.list({}))).combined_key())

    def values(self, request: Mapping[str, object]) -> list[np.ndarray]:
        with self._fdb.retrieve(request) as stream:
            content = memoryview(stream.readall())
        fields = []
        while content:
            length = int.from_bytes(content[8:16])
            handle = eccodes.codes_new_from_message(content[:length])
            fields.append(eccodes.codes_get_values(handle))
            eccodes.codes_release(handle)
            content = content[length:]
        return fields
