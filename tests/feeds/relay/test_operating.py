"""What the operator of a relay sets, and is told."""

import re
import shutil
import subprocess
from datetime import UTC, datetime, timedelta

import pytest
from typer.testing import CliRunner

from rainshed.cli.main import app
from rainshed.config.relay import LinkSettings
from rainshed.config.settings import Settings
from rainshed.deployments.status import site_status
from rainshed.errors import RuleError, ServiceError, SettingsError
from rainshed.feeds.relay.link_table import Link, LogPosition, link_problems
from rainshed.feeds.relay.links import WAIT_SECONDS, RequestClient
from rainshed.feeds.relay.log import products_after
from rainshed.rules.relay import check_relay
from rainshed.server.pages.topology import lay_out
from rainshed.store.sites import SiteClient
from tests.support.corpus import lacking
from tests.support.relaying import NOON, identifiers, insert, request

REQUEST = '[[request]]\nurl = "https://upstream.example"\ntoken = "{}"\n'


def loaded(home, toml):
    (home / "rainshed.toml").write_text(toml)
    return Settings.load(home)


def test_entries_that_would_do_nothing_are_refused(tmp_path):
    check_relay(loaded(tmp_path, REQUEST.format("a") + REQUEST.format("b") + 'feed = "IDS"'))
    with pytest.raises(RuleError, match="only one would run"):
        check_relay(loaded(tmp_path, REQUEST.format("a") + REQUEST.format("b")))


def test_a_name_that_cannot_travel_is_refused_in_words(tmp_path):
    with pytest.raises(SettingsError, match=r"relay\.name: .*as a host's name"):
        loaded(tmp_path, '[relay]\nname = "our campus"')


def test_an_allow_entry_that_limits_nobody_is_told_of(new, tmp_path):
    source = new("source")
    secret = source.token("relay", name="partner")
    with pytest.raises(RuleError, match=r"allow\.1: token is a secret") as refusal:
        check_relay(loaded(tmp_path, f'[[allow]]\ntoken = "{secret}"'))
    assert secret not in str(refusal.value)
    toml = "".join(f'[[allow]]\ntoken = "{name}"\n' for name in ("Partner", "parnter", "ship-*"))
    problems = site_status(loaded(tmp_path, toml), source.site.database)["problems"]
    assert [line[:7] for line in problems if "limits nobody" in line] == ["allow.2"]


@pytest.mark.slow
def test_a_link_over_tls_needs_its_authority(new, tmp_path, monkeypatch):
    if not shutil.which("openssl"):
        lacking("openssl")
    making = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=source"
        " -addext subjectAltName=IP:127.0.0.1 -keyout key -out pem"
    )
    subprocess.run(making.split(), cwd=tmp_path, check=True, capture_output=True)
    tls = f'[server]\ncertificate = "{tmp_path}/pem"\nprivate_key = "{tmp_path}/key"'
    source, leaf = new("source", tls), new("leaf")
    insert(source, "SAUS")
    wanted = LinkSettings(url=f"https://127.0.0.1:{source.port}", token=source.token("relay"))
    taking = RequestClient(leaf.site.settings, leaf.site.database, wanted)
    with pytest.raises(ServiceError, match=r"not trusted .* SSL_CERT_FILE"):
        taking.step(0)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "pem"))
    taking.step(0)
    assert identifiers(leaf) == ["SAUS"]


def test_a_link_that_starts_again_is_answered_at_once_and_only_then_waits(new, monkeypatch):
    def hasty(site, *asked, params, real=SiteClient.streaming, **more):
        waits.append(params["wait"])
        return real(site, *asked, params=params | {"wait": 0}, **more)

    waits, source = [], new("source")
    monkeypatch.setattr(SiteClient, "streaming", hasty)
    taking = request(source, source)
    taking.step()
    taking.step()
    assert waits == [0, WAIT_SECONDS]


def test_only_a_downstream_with_no_live_link_is_called_stalled(site):
    site.queue(b"waiting")
    for peer, pattern in (("changed", "old"), ("stalled", "")):
        Link(peer, True, "ANY", pattern).move(site.connection, peer, LogPosition(0, None))
    site.connection.execute("UPDATE links SET seen = now() - interval '1 hour'")
    Link("changed", True, "ANY", "new").move(site.connection, "changed", LogPosition(0, None))
    assert [line.split()[0] for line in link_problems(site.database)] == ["stalled"]


def test_a_backfill_steps_over_other_times_and_refuses_them_backwards(new):
    source = new("source")
    for number in (1, 100, 101, 102):
        source.site.connection.execute(f"ALTER TABLE products ALTER id RESTART {number}")
        insert(source, str(number), created=NOON if number == 101 else datetime.now(UTC))
    rows = products_after(source.site.connection, 0, (NOON, NOON + timedelta(hours=1)))
    assert [row["id"] for row in rows] == [100, 101]
    backwards = ["backfill", source.url, "--from", "2024", "--to", "2023"]
    result = CliRunner().invoke(app, [*backwards, "--home", str(source.site.home)])
    assert "is after --to" in result.output + str(result.exception)


def test_a_loop_is_drawn_from_its_source_with_the_way_back_below_the_boxes():
    ways = [("source", "campus"), ("campus", "source")]
    links = [{"peer": a, "site": b, "feed": "ANY", "pattern": ""} for a, b in ways]
    drawing = lay_out(links, {"source": 300, "campus": 2})
    assert [node.name for node in drawing.nodes] == ["source", "campus"]
    heights = [int(each) for each in re.findall(r"\d+", drawing.edges[1][0])[1::2]]
    assert drawing.nodes[0].y + drawing.box[1] <= min(heights) <= max(heights) <= drawing.height
