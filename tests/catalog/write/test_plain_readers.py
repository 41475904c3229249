"""What plain xarray and open Datasets see while a run arrives, is sorted and is wiped."""

import json
import random
from collections import defaultdict
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import pytest
import xarray as xr
from aiohttp import ClientResponseError

from rainshed.catalog import Catalog
from rainshed.catalog.write import moving
from rainshed.errors import DataLostError, NotFoundError, ServiceError
from rainshed.maintenance.retention.withdrawing_by_hand import files_to_withdraw, withdraw_file
from rainshed.store.roots.listing import children
from tests.support.grib_samples import message
from tests.support.netcdf_files import sea_ice
from tests.support.recovery import lose_catalogue, reindex, verify
from tests.support.run_samples import HOUR, opened, values_in, wipe_fields
from tests.support.served_site import Served

# A link to itself, a checksum that does not match, and the server's 410.
REFUSALS = (OSError, ValueError, ClientResponseError)


@pytest.fixture
def place(way, request, new_site):
    """A site, and the catalogue whose URLs lead to its stores in one of three ways."""
    toml = ""
    if way == "s3":
        toml = f'[storage]\nstore = "{request.getfixturevalue("bucket")}/store"\n'
    with ExitStack() as stack:
        site = stack.enter_context(new_site(toml))
        if way == "http":
            yield site, Catalog(stack.enter_context(Served(site)).url)
        else:
            yield site, site.catalog


def axes_of(run):
    return list(run["step"].values // HOUR), list(run["levelist"].values)


@dataclass(eq=False)
class Reader:
    run: xr.Dataset
    cells: set
    may_raise: bool = False


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.* missing", "ignore:No field has")
@pytest.mark.parametrize(("way", "seed"), [("folder", 1), ("s3", 2), ("http", 3)])
def test_an_open_dataset_is_right_or_raises(place, seed):
    (site, cat), chance = place, random.Random(seed)
    cells = [(p, step, level) for p in "tu" for step in (0, 6, 12, 18) for level in (500, 850)]
    stored, ever, theirs, ours = {}, defaultdict(set), [], []
    events = [*["arrive"] * 2, "replace", "wipe", "end of grace"]
    chance.shuffle(events)
    for number, event in enumerate(["arrive", "arrive", *events, "end of grace"]):
        if event in ("arrive", "replace"):
            choices = list(stored) if event == "replace" else [c for c in cells if c not in stored]
            new = dict.fromkeys(chance.sample(choices, 2), 230 + number)
            site.ingest(b"".join(message(s, z, p, value) for (p, s, z), value in new.items()))
            stored |= new
            for cell, value in new.items():
                ever[cell].add(value)
        elif event == "wipe":
            gone = chance.choice(list(stored))
            wipe_fields(site, "param={},step={},levelist={}".format(*gone))
            del stored[gone]
            for reader in theirs + ours:
                reader.may_raise |= gone in reader.cells or reader in theirs
        else:
            site.end_grace()
            for reader in theirs:
                reader.may_raise = True

        run = opened(cat)
        assert axes_of(run) == tuple(sorted({cell[n] for cell in stored}) for n in (1, 2))
        assert (values_in(run), set(run)) == (stored, {param for param, *_ in stored})
        theirs.append(Reader(run, set(stored)))
        ours.append(Reader(cat.retrieve(levtype="pl", param=["t", "u"]), set(stored)))
        for readers, refusals in ((theirs, REFUSALS), (ours, NotFoundError)):
            for reader in readers if event == "end of grace" else chance.sample(readers, 1):
                with suppress(refusals if reader.may_raise else ()):
                    found = values_in(reader.run.copy(deep=True))
                    assert reader.cells <= found.keys()
                    assert all(value in ever[cell] for cell, value in found.items())
    with pytest.raises(REFUSALS):
        theirs[0].run.load()
    assert values_in(theirs[-1].run) == stored
    assert verify(site) == []


@pytest.mark.parametrize("way", ["folder", "s3", "http"])
def test_a_replaced_netcdf_file_is_right_and_then_raises(place):
    site, cat = place
    readers = []
    for value in (0.25, 0.5):
        last = site.ingest(sea_ice(1, value), "ice_1.nc")
        (url,) = cat.files(status="stored")["url"]
        readers.append(xr.open_dataset(url, engine="zarr", cache=False)["ice"])
    ours = cat.open(file=last["id"])
    assert [reader.values.max() for reader in readers] == [0.25, 0.5]
    last = site.ingest(sea_ice(1, 1.0), "ice_1.nc")
    site.end_grace()
    for reader in readers:
        with pytest.raises(REFUSALS):
            reader.load()
    with pytest.raises(DataLostError, match=r"replaced"):
        ours.load()
    assert verify(site) == []

    (file,) = files_to_withdraw(site.connection, [last["id"]])
    withdraw_file(site.connection, site.store, file)
    assert list(children(site.store["store"], "ice/")) == []


def test_copying_is_bounded_and_what_waits_is_not_shown(site, monkeypatch):
    monkeypatch.setattr(moving, "FREE_COPIES", 0)
    steps = range(24, 0, -3)
    for step in steps:
        site.ingest(message(step, value=200 + step))
        run = opened(site.catalog)
        shown = axes_of(run)[0]
        assert shown == sorted(shown)
        assert values_in(run) == {("t", each, 500): 200 + each for each in shown}
    assert len(shown) < len(steps)
    moves = list((site.home / "store/gfs").glob("*/*.zarr"))
    assert len(moves) <= moving.COPIES_WHILE_ARRIVING + 1
    everything = {("t", step, 500): 200 + step for step in steps}
    assert values_in(site.catalog.retrieve(levtype="pl")) == everything
    assert verify(site) == []

    # The store alone tells where the fields that wait lie.
    lose_catalogue(site)
    reindex(site)
    site.sort_runs(trim=False)
    assert values_in(opened(site.catalog)) == everything
    site.end_grace()
    assert verify(site) == []


def test_a_quiet_run_has_only_what_arrived(site):
    site.ingest(message(0) + message(3, 700, "u") + message(6))
    site.ingest(message(0, time=600) + message(6, time=600))
    wipe_fields(site, "time=0")
    assert (axes_of(run := opened(site.catalog)), list(run)) == (([0, 6], [500]), ["t"])

    site.ingest(message(9, 250, "u", time=600) + message(9, None, "2t", time=600))
    wipe_fields(site, "step=9")
    (url,) = site.catalog.files(status="stored")["url"]
    for store in (url, Path(url).parent):
        (group,) = xr.open_datatree(store, engine="zarr").leaves
        assert (axes_of(group), list(group.data_vars)) == (([0, 6], [500]), ["t"])
    site.ingest(message(6, 500, "u", 7, time=600) + message(9, None, "2t", 288, time=600))
    assert values_in(opened(site.catalog))["u", 6, 500] == 7
    assert verify(site) == []


def test_a_url_from_before_a_sort_opens_during_the_grace_period(site):
    site.ingest(message(6))
    field = site.catalog.fields().iloc[0]
    site.ingest(message(0))
    assert axes_of(xr.open_zarr(field["url"], group=field["group"]))[0] == [6]
    site.end_grace()
    (group,) = xr.open_datatree(field["url"], engine="zarr").leaves
    assert axes_of(group)[0] == [0, 6]


def test_an_unknown_layout_is_refused(site):
    site.ingest(message(0))
    site.connection.execute("UPDATE groups SET version = 99")
    metadata = Path(site.ingest(sea_ice(1), "ice_1.nc")["url"], "zarr.json")
    document = json.loads(metadata.read_bytes())
    document["attributes"]["rainshed_layout"] = 99
    metadata.write_text(json.dumps(document))
    with pytest.raises(ServiceError, match=r"layout 99.*Upgrade"):
        site.catalog.open(file="ice_1.nc")
    with pytest.raises(ServiceError, match=r"layout 99.*Upgrade"):
        site.catalog.retrieve(param="t").load()
