"""A run's store, as its fields come in any order and while it is being read."""

import random
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from pathlib import Path

import pytest

from rainshed.errors import DataLostError
from rainshed.tasks.sandbox import Sandbox
from tests.support.grib_samples import message
from tests.support.run_samples import cells_held, field, plain


@pytest.mark.slow
def test_two_workers_build_one_store_under_a_reader(site):
    cells = [(step, level) for step in range(0, 36, 6) for level in (250, 500, 850)]
    random.Random(7).shuffle(cells)
    site.ingest(field(*cells[0]))
    ids = [site.queue(field(*cell)) for cell in cells[1:]]

    def work(worker, sandbox, share):
        with worker:
            worker.sandbox = sandbox
            for file_id in share:
                worker.work([file_id])

    opens = 0
    with ExitStack() as stack, ThreadPoolExecutor(2) as threads:
        stack.callback((second := Sandbox()).stop)
        workers = [
            threads.submit(work, site.another_worker(), sandbox, ids[n::2])
            for n, sandbox in enumerate((site.sandbox, second))
        ]
        while wait(workers, timeout=0.02).not_done:
            array = plain(site)
            assert cells[0] in cells_held(array)
            assert all(
                index.is_monotonic_increasing for index in map(array.get_index, array.dims[:2])
            )
            opens += 1
    assert [worker.exception() for worker in workers] == [None, None]
    assert opens > 3
    assert cells_held(plain(site)) == cells_held(site.catalog.retrieve(param="t")["t"]) == {*cells}


@pytest.mark.parametrize(
    ("harm", "cause"),
    [(Path.unlink, "has gone"), (lambda path: path.write_bytes(b"\2" * 40), "is damaged")],
)
def test_a_lost_chunk_is_an_error_that_a_retry_mends(site, harm, cause):
    row = site.ingest(field(0))
    (chunk,) = Path(row["url"]).glob("*/t/c.*")
    harm(chunk)
    with pytest.raises(DataLostError, match=cause):
        site.catalog.retrieve(param="t").load()
    site.retry(row["id"])
    assert cells_held(site.catalog.retrieve(param="t")["t"]) == {(0, 500)}


def test_a_layer_with_no_lower_bound_lies_on_the_axis_of_the_others(site):
    def soil(top, bottom):
        keys = {"edition": 1, "indicatorOfTypeOfLevel": 112, "topLevel": top, "bottomLevel": bottom}
        return message(level=None, packingType="grid_simple", **keys)

    site.ingest(soil(28, 100) + soil(100, 255) + soil(7, 28))
    assert list(site.catalog.retrieve(param="t")["layer"].values) == ["0.07-0.28", "0.28-1", "1-"]
