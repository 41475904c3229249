"""`rainshed replay` and `tail`, on a site whose router runs."""

import json
from itertools import chain, islice

import pytest
from typer.testing import CliRunner

from rainshed.cli.main import app
from rainshed.errors import RequestError
from rainshed.routing.tables.kept import LogSearch
from rainshed.rules.relay import FeedSelection
from tests.support.wmo_samples import notice

TABLE = "ANY\t.\tFILE\tall\nANY\t^S\tFILE\tsurface\n"


@pytest.fixture
def run(routed):
    def invoke(*arguments):
        given = [*arguments, "--home", str(routed.site.home)]
        return CliRunner().invoke(app, given, catch_exceptions=False)

    return invoke


@pytest.fixture
def fed(routed):
    """SA arrived long ago, and the second SM was a repeat."""
    routed.configure(pqact=TABLE)
    for identifier, feed in (("SA", "IDS"), ("SM", "IDS"), ("SM", "IDS"), ("YT", "NGRID")):
        routed.insert(identifier, feed=feed)
    routed.site.connection.execute("UPDATE products SET received = '2024-03-15 12:00' WHERE id = 1")
    routed.drain()
    for file in routed.data.iterdir():
        file.unlink()
    return routed


def filed(routed):
    routed.drain()
    return {file.name: " ".join(file.read_text().split()) for file in routed.data.iterdir()}


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("--from 2024", {"all": "SA SM YT", "surface": "SA SM"}),
        ("--last 1h --route pqact.conf", {"all": "SM YT", "surface": "SM"}),
        ("--from 2024-03-15 --to 2024-03-15 --route pqact.conf:2", {"surface": "SA"}),
        ("--from 2024 --feed wmo --pattern M|T", {"all": "SM", "surface": "SM"}),
        ("--from 2024 --dry-run", {}),
    ],
)
def test_the_chosen_products_go_through_the_chosen_routes(fed, run, arguments, expected):
    run("replay", *arguments.split())
    assert filed(fed) == expected


def test_what_has_been_scoured_or_wiped_is_counted_and_left_out(fed, run):
    fed.site.connection.execute("UPDATE products SET scoured = now() WHERE identifier = 'SA'")
    fed.site.connection.execute("UPDATE files SET status = 'wiped' WHERE name = 'YT'")
    said = run("replay", "--from", "2024").stderr
    assert "Queued 2 actions on 1 product." in said
    assert "Left out 2 products" in said
    assert filed(fed) == {"all": "SM", "surface": "SM"}


def test_a_product_that_is_not_routed_yet_is_routed_once(fed, run):
    fed.insert("new")
    run("replay", "--last", "1h", "--pattern", "new")
    assert filed(fed) == {"all": "new"}


def test_a_new_route_that_ingests_decodes_each_product_once(routed, run):
    routed.configure(pqact="ANY\t.\tNOOP")
    routed.insert("NOUS41", notice("Text."))
    routed.drain()
    routed.configure('[[route]]\naction = "ingest"\ndataset = "notices"')
    run("replay", "--last", "1h")
    (row,) = routed.site.work()
    assert (row["status"], row["dataset"]) == ("stored", "notices")
    run("replay", "--last", "1h")
    assert not routed.site.work()


@pytest.mark.slow
def test_what_a_filter_made_is_replayed_once(routed, run):
    routed.configure(
        '[[route]]\nmade_by = ""\naction = "filter"\nfilter = "split_bulletins"\n'
        '[[route]]\nmade_by = "split_bulletins"\naction = "file"\npath = "split"\n'
        "[routing]\nrepeat_seconds = 0"
    )
    routed.insert("batch", notice("One.") + notice("Two."))
    routed.drain()
    run("replay", "--last", "1h")
    assert filed(routed)["split"].count("One.") == 2


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        ("replay", "Say how far back"),
        ("replay --last 1h --route pqact.conf:9", r"Give a table's name \(pqact.conf\)"),
        ("tail --from 2024-03-16 --to 2024-03-15", "before the start"),
    ],
)
def test_a_choice_that_makes_no_sense_is_refused(fed, run, arguments, remedy):
    with pytest.raises(RequestError, match=remedy):
        run(*arguments.split())


def test_tail_lists_past_products_or_writes_their_bytes(fed, run):
    assert run("tail", "--from", "2024", "--to", "2024").stdout.split() == [
        *("2024-03-15", "12:00:00", "3", "IDS", "SA")
    ]
    rows = map(json.loads, run("tail", "--last", "2h", "--json").stdout.splitlines())
    assert [(row["identifier"], row["feed"]) for row in rows] == [("SM", "IDS"), ("YT", "NGRID")]
    assert run("tail", "--from", "2024", "--feed", "IDS", "--data").stdout_bytes == b"SA\nSM\n"


def test_following_gives_only_what_arrives_afterwards(fed, monkeypatch):
    with fed.site.database.connect() as connection:
        listen = connection.notifies

        def insert_and_listen(**given):
            fed.insert(next(names))
            return listen(**given)

        names = iter(["S1", "other", "S2"])
        monkeypatch.setattr(connection, "notifies", insert_and_listen)
        followed = chain.from_iterable(LogSearch(FeedSelection("ANY", "^S")).followed(connection))
        assert [kept.arrived.product.identifier for kept in islice(followed, 2)] == ["S1", "S2"]
