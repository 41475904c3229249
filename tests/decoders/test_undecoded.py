import random

import pytest
import xarray as xr

from rainshed.errors import BadInputError
from rainshed.feeds.relay.log import products_after
from rainshed.maintenance.health import status_report
from tests.decoders.nexrad.staged import stage
from tests.support.satellite_samples import REDBOOK, nldn
from tests.support.served_site import Served
from tests.support.wmo_samples import framed

NOISE = random.Random(1).randbytes(480)
GRAPHIC = framed("PPKO01 KWNO 020000", REDBOOK)
JSON, JSON_NAME = b'{"product": "ProbSevere"}', "MRMS_PROBSEVERE_20240305_200040.json"
XML, XML_NAME = b"<?xml version='1.0'?><a/>", "RAWS 052000 raws_ldad_202403052000.xml"
KINDS = [
    ("redbook", GRAPHIC, "a"),
    ("fax", framed("PGJE07 KKCI 260000", b"DFAX1064" + NOISE), "a"),
    ("binlightning", framed("SFUS41 KWBC 052000", NOISE), "a"),
    ("binlightning", framed("SFPA42 KWBC 052000", b"looks like text!"), "a"),
    ("acars", NOISE, "IUAX02_KARP_022359"),
    ("probsevere", JSON, JSON_NAME),
    ("raws", XML, XML_NAME),
]
OTHERS = [
    (framed("PPKO01 KWNO 020000", REDBOOK[:-6]), "a", "Redbook graphic, but is cut short"),
    (JSON[:-1], JSON_NAME, "cut short"),
    (XML[:-1], XML_NAME, "cut short"),
    (JSON, "other.json", "format is unknown"),
    (b"<html></html>", XML_NAME, "a web page"),
    (framed("PPKO01 KWNO 020000", NOISE), "a", "format is unknown"),
]


@pytest.mark.parametrize(("kind", "content", "name"), KINDS, ids=[each[0] for each in KINDS])
def test_a_known_kind_is_kept(kind, content, name, tmp_path):
    decoded, _ = stage(content, tmp_path, name)
    assert decoded.kind == kind
    assert decoded.why_kept.endswith("which Rainshed does not decode")


@pytest.mark.parametrize(("content", "name", "why"), OTHERS, ids=[each[2] for each in OTHERS])
def test_damaged_and_unknown_files_are_refused(content, name, why, tmp_path):
    decoded, _ = stage(content, tmp_path, name)
    (finding,) = decoded.findings
    assert (decoded.why_kept, finding.severity, why in finding.message) == (
        None,
        "quarantine",
        True,
    )


def test_the_engine_says_what_it_is(tmp_path):
    (tmp_path / "a").write_bytes(GRAPHIC)
    with pytest.raises(BadInputError, match="it is a Redbook graphic"):
        xr.open_datatree(tmp_path / "a", engine="rainshed")


@pytest.mark.slow
def test_its_outcome_is_kept_alone_and_a_warning_among_data(site):
    row = site.ingest(GRAPHIC, "graphic")
    assert (row["status"], row["kind"], row["quarantined"]) == ("kept", "redbook", None)
    assert row["reason"] == (
        "it is a Redbook graphic, which Rainshed does not decode, so it is only kept in raw/"
    )
    assert not products_after(site.connection, 0)[0]["is_unknown"]  # So no restriction hides it.
    text = framed("NOUS41 KWBC 020000", "A notice.")
    row = site.ingest(GRAPHIC + text, "both", received="2024-03-02")
    assert (row["status"], [each["check"] for each in row["findings"]]) == ("stored", ["kept"])
    assert site.ingest(GRAPHIC + OTHERS[-1][0], "damaged")["status"] == "quarantined"
    assert status_report.counts(site.database)["kept"].startswith("1 redbook. ")
    with Served(site) as served:
        assert "Only kept" in served.http.get("/status").text


@pytest.mark.slow
def test_what_is_kept_does_not_escape_a_restriction(site):
    site.ingest(GRAPHIC, "graphic", "secret"), site.ingest(nldn(), "quiet minute")
    given, lightning = products_after(site.connection, 0)
    assert (given["datasets"], lightning["is_unknown"]) == (["secret"], True)
