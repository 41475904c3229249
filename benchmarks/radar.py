"""The CPU time of decoding and storing radar files, against MetPy and bzip2 alone."""

import bz2
import gc
import logging
import re
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from metpy.io import Level2File, Level3File

from benchmarks.harness.figures import Figure
from benchmarks.harness.trial import Trial, corpus, require
from rainshed.decoders.contract import Source
from rainshed.store.roots.flushing import flush
from rainshed.store.roots.folder import FolderRoot
from rainshed.store.staging import Decoded, decode_file

ROUNDS = 7
SAMPLES = {
    "Level II": "nexrad2/Level2_TSTL_20220213_2357.ar2v",
    "Level II, legacy": "nexrad2/KLIX20050828_180149.gz",
    "Level III, super-resolution": "nexrad3/LSX_N0B_2022_03_30_15_40_41",
    "Level III, generic": "nexrad3/KLSX_SDUS83_DPRLSX_202112110140",
    "Level III, legacy": "nexrad3/KLSX_SDUS53_N0RLSX_202105041639",
}
_BZIP2_START = re.compile(rb"BZh[1-9]1AY&SY")


def measure(trial: Trial) -> Iterator[Figure]:
    # It warns of each segment of the legacy volume's clutter maps.
    logging.getLogger("metpy.io.nexrad").setLevel(logging.ERROR)
    grids = FolderRoot(trial.folder("grids"))
    for number, (what, sample) in enumerate(SAMPLES.items()):
        path = corpus(sample)
        source = Source(path, path.name, datetime.now(UTC))
        reader = Level2File if sample.startswith("nexrad2") else Level3File
        peers: dict[str, Callable[[], object]] = {"MetPy, only decoding": partial(reader, path)}
        if streams := _bzip2_streams(path):
            peers["Python's bz2 alone"] = partial(_decompress, streams)

        # This turn also pays for the imports, which a decoding process keeps out of collections.
        stage = partial(_stage, source, grids)
        _check(path, stage(trial.scratch / str(number)), reader(path))
        gc.collect()
        gc.freeze()
        ours, theirs = [], {name: list[float]() for name in peers}
        for turn in range(trial.scaled(ROUNDS)):
            ours.append(_cpu_time(partial(stage, trial.scratch / f"{number}-{turn}")))
            for name, work in peers.items():
                theirs[name].append(_cpu_time(work))
        for name, times in theirs.items():
            yield Figure(what, "ms of CPU", ours, name, times)


def _stage(source: Source, grids: FolderRoot, folder: Path) -> Decoded:
    decoded = decode_file(source, grids, folder, lambda: None)
    flush(decoded.array_paths())
    return decoded


def _cpu_time(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return 1e3 * (time.process_time() - started)


def _bzip2_streams(path: Path) -> list[memoryview]:
    content = path.read_bytes()
    starts = [match.start() for match in _BZIP2_START.finditer(content)]
    return [memoryview(content)[a:b] for a, b in zip(starts, [*starts[1:], None], strict=False)]


def _decompress(streams: list[memoryview]) -> None:
    for stream in streams:
        bz2.BZ2Decompressor().decompress(stream)


def _check(path: Path, decoded: Decoded, reference: Any) -> None:
    """Require that the first array has as many values as MetPy's, with the same range and mean."""
    require(decoded.has_data and not decoded.findings, f"{path}: {decoded.findings}")
    if isinstance(reference, Level2File):
        values = np.concatenate([next(iter(ray[-1].values()))[1] for ray in reference.sweeps[0]])
    else:
        packet = reference.sym_block[0][0]
        rows = packet.get("data") or [ray.data for ray in packet["components"].radials]
        values = reference.map_data(np.array(rows))
    values = values[~np.isnan(values)]
    first = next(each for each in decoded.statistics if each.count >= values.size)
    found = (first.count - first.missing, first.minimum, first.maximum, first.mean)
    expected = (values.size, values.min(), values.max(), values.mean())
    require(np.allclose(np.array(found), expected, rtol=1e-6), f"{path} differs from MetPy's")
