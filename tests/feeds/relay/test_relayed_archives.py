"""A downstream site gets each archive, and ingests each of its members once."""

from rainshed.config.relay import LinkSettings
from rainshed.feeds import Inserter
from rainshed.feeds.relay.links import RequestClient
from tests.support.archive_samples import level2_chunks, zipped
from tests.support.grib_samples import message

RUN = zipped({"a/f000": message(), "a/f006": message(step=6)})


def ingest_all(served):
    served.site.route()
    while served.site.work():
        served.site.route()
    files = served.site.catalog.files()
    return list(zip(files["name"], files["status"], strict=True))


def linked(leaf, source):
    """Return a function that takes all that the source has for the leaf."""
    link = LinkSettings(url=source.url, token=source.token("relay"))
    request = RequestClient(leaf.site.settings, leaf.site.database, link)

    def take():
        names = []
        while entries := request.step(wait=0).manifest.entries:
            names += [entry.name for entry in entries]
        return names

    return take


def test_an_archive_is_relayed_in_place_of_its_members_and_an_upload_with_them(new):
    source, leaf = new("source"), new("leaf")
    take = linked(leaf, source)
    source.site.queue(RUN, "run.zip", "mine")
    ingest_all(source)
    assert take() == ["run.zip"]
    assert ingest_all(leaf) == [("run.zip", "unpacked"), ("f000", "stored"), ("f006", "stored")]
    assert set(leaf.site.catalog.files()["dataset"]) == {"mine"}

    files = {"file": ("2024/up.zip", zipped({"b/theirs_12": message(step=12)}))}
    headers = {"Authorization": f"Bearer {source.token('upload', name='nansen')}"}
    assert source.http.post("/upload", files=files, headers=headers).status_code == 202
    assert take() == ["theirs_12", "up.zip"]
    assert ingest_all(leaf)[3:] == [("theirs_12", "stored"), ("up.zip", "unpacked")]
    origin = leaf.site.catalog.files(dataset="theirs", status="stored")["origin"].item()
    assert origin == "upload by nansen/2024/up.zip/b/theirs_12"


def test_an_archive_with_a_member_of_a_restricted_dataset_is_not_relayed(new):
    source = new("source", '[[dataset]]\nname = "gfs"\nrestricted = true')
    take = linked(new("leaf"), source)
    with Inserter(source.site.home) as inserter:
        inserter.insert(zipped({"inner.zip": RUN}), name="secret.zip")
        inserter.insert(zipped({"open": message(centre=98), "open.md5": b"0" * 32}), name="o.zip")
        chunk = "L2-BZIP2/TSTL/20220213235759/141/1/S/V08/0"
        inserter.insert(level2_chunks()[0][2], identifier=chunk)
    source.site.route()
    source.site.work()
    assert take() == []  # The members have yet to show their datasets.
    ingest_all(source)
    assert "gfs" in set(source.site.catalog.files()["dataset"])
    assert take() == ["o.zip", chunk]
