"""Filters, through the queue, in their own process."""

import hashlib
import random

import pytest

from rainshed.errors import RuleError
from rainshed.filters.registry import bind
from rainshed.routing.tables.deliveries import relatives
from tests.support.live_site import eventually
from tests.support.wmo_samples import batched, framed

MODULE = """
import os, time
from rainshed.filters import BadInputError, Output, collector

def shout(product, *, times: int = 1):
    return Output(f"loud-{product.name}", product.read().upper() * times)

def moody(product):
    yield Output(f"{product.name}.made", b"made")
    match product.name:
        case "crash": os.abort()
        case "hang": time.sleep(600)
        case "bad": raise BadInputError("it is no good; send another")
        case "bug": 1 / 0

@collector(key=lambda identifier: identifier[0], is_complete=lambda ids: {"a1", "a2"} <= {*ids})
def glue(products):
    return Output("glued", b"".join(product.read() for product in products))
"""


@pytest.fixture
def filtering(routed, site):
    (site.home / "rules/own_filters.py").write_text(MODULE)

    def configure(use, route="", options="", routing=""):
        routed.configure(
            f"[routing]\n{routing}\n[filters.f]\nuse = '{use}'\n{options}\n"
            f"[[route]]\naction = 'filter'\nfilter = 'f'\n{route}\n"
            "[[route]]\nmade_by = 'f'\naction = 'file'\npath = 'made'"
        )

    return configure


def test_an_output_is_a_new_product_with_lineage_both_ways_and_loops_stop(routed, site, filtering):
    filtering("own_filters:shout", options="times = 2")
    parent = routed.insert("rain", feed="GPS")
    routed.drain()
    _, child = site.catalog.files().to_dict("records")
    assert (routed.data / "made").read_bytes() == b"RAIN\nRAIN\n"
    assert (child["name"], child["feed"], child["size"]) == ("loud-rain", "GPS", 10)
    assert child["checksum"] == hashlib.sha256(b"RAIN\nRAIN\n").hexdigest()
    assert relatives(site.connection, parent)["made_into"][0]["id"] == child["id"]
    assert relatives(site.connection, child["id"])["made_from"][0]["id"] == parent
    assert "a loop was stopped" in routed.actions(child["id"])[0]["action"]


@pytest.mark.slow
def test_a_filter_that_fails_gives_nothing_and_harms_no_other(routed, site, filtering):
    filtering("own_filters:moody", routing="attempts = 1\ntime_limit_seconds = 2")
    causes = {
        "crash": "process died",
        "hang": "made nothing for 2 s",
        "bad": "it is no good",
        "bug": "own_filters.py, line 14 (ZeroDivisionError",
    }
    ids = {name: routed.insert(name) for name in (*causes, "fine")}
    routed.drain()
    for name, cause in causes.items():
        assert cause in routed.actions(ids[name])[0]["fault"]
    assert list(site.catalog.files(name="*.made")["name"]) == ["fine.made"]
    assert len(list(site.raw.folder.rglob("*.made"))) == 1


def test_a_collection_outlives_a_restart_and_splits_into_the_same_bulletins(routed, site):
    routed.configure(
        """
        [[route]]
        pattern = '^(S[AP])'
        made_by = ""
        action = "filter"
        filter = "wmo_batch"
        key = '\\1'
        count = 3
        [[route]]
        made_by = "wmo_batch"
        action = "filter"
        filter = "split_bulletins"
        [[route]]
        made_by = "split_bulletins"
        action = "file"
        path = "split"
        """
    )
    bulletins = [framed(f"SAUS7{n} KWBC 151200", f"METAR {n}", n) for n in range(4)]
    for content in (*bulletins[:2], framed("SPUS70 KWBC 151200", "SPECI")):
        routed.insert(None, content)
    routed.drain()
    assert (routed.status()["collecting"], routed.data.exists()) == (3, False)
    for content in bulletins[2:]:
        routed.insert(None, content)
    with routed.running():
        eventually(lambda: (routed.data / "split").exists(), 60)
        routed.await_no_backlog()
    assert (routed.data / "split").read_bytes() == b"".join(bulletins[:3])
    assert routed.status()["collecting"] == 2


@pytest.mark.slow
def test_a_collection_goes_when_complete_or_at_its_time_limit(routed, site, filtering):
    filtering("own_filters:glue", route="seconds = 4")
    late, *_ = (routed.insert(name) for name in ("b1", "a2", "a1"))
    with routed.running():
        routed.await_action(late, state="done")
        routed.await_no_backlog()
    assert (routed.data / "made").read_text() == "a2\na1\nb1\n"
    waited = routed.actions(late)[0]["finished"] - site.catalog.files(file=late)["received"].item()
    assert waited.total_seconds() >= 4


@pytest.mark.slow
def test_the_outputs_of_many_products_keep_their_order(routed, filtering):
    filtering("split_bulletins", route="name = '^batch'")
    dice = random.Random(1)
    texts = [[f"METAR {n}.{m}" for m in range(dice.randint(1, 5))] for n in range(30)]
    for number, bodies in enumerate(texts):
        content = b"".join(batched("SAUS70 KWBC 151200", body) for body in bodies)
        routed.insert(f"batch {number}", content)
    routed.drain()
    expected = b"".join(framed("SAUS70 KWBC 151200", body) for each in texts for body in each)
    assert (routed.data / "made").read_bytes() == expected


@pytest.mark.parametrize(
    ("use", "options", "said"),
    [
        ("to_pgn", {}, "No filter is called to_pgn. Use one of archive"),
        ("nowhere:f", {}, "cannot be loaded .ModuleNotFoundError"),
        ("archive", {"format": "rar"}, "format: Input should be"),
        ("archive", {"formt": "zip"}, "did you mean format"),
    ],
)
def test_a_filter_is_checked_as_the_table_loads(tmp_path, use, options, said):
    with pytest.raises(RuleError, match=said):
        bind(use, options, tmp_path)
