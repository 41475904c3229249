"""What a host must share with the routing host before it may work."""

import shutil
import threading
from datetime import UTC, datetime, timedelta

import pytest
from typer.testing import CliRunner

from rainshed.cli.main import app
from rainshed.db import hosts, site_state
from rainshed.db.restrictions import hidden_datasets
from rainshed.deployments import router
from rainshed.errors import RuleError, ServiceError, SettingsError
from rainshed.feeds import Inserter
from rainshed.maintenance.health import status_report
from rainshed.maintenance.retention.scour import scour
from tests.support.bare_site import BareSite
from tests.support.grib_samples import message

ROUTE = "[[route]]\naction = 'ingest'\ndataset = 'routed'\n"


@pytest.fixture
def host(site, tmp_path):
    made = []

    def make(name, leader="main", toml="", **places):
        (home := tmp_path / f"home-{len(made)}").mkdir()
        places = {r: tmp_path / "shared" / r for r in ("raw", "store", "quarantine")} | places
        lines = [f"[host]\nname = '{name}'", f"[records]\nroot = '{tmp_path}/shared/xml'"]
        lines += ["[storage]", *(f"{root} = '{place}'" for root, place in places.items())]
        lines += [f"[routing]\nhost = '{leader}'"] if leader else []
        made.append(BareSite(home, site.database_url, site.sandbox, "\n".join([*lines, toml])))
        return made[-1]

    yield make
    for each in made:
        each.__exit__()


def start(main):
    hosts.register_routing_host(main.connection, main.settings)
    hosts.publish_table(main.connection, main.routes.digest)
    return main


def test_a_second_host_needs_a_routing_host_that_has_started(host):
    first = host("one", leader=None)
    site_state.register_process(first.connection, site_state.WORKER, "one")
    host("ONE", leader=None).lease()
    with pytest.raises(SettingsError, match=r"The host one is at work.*set routing\.host"):
        host("two", leader=None).lease()
    with pytest.raises(SettingsError, match="is one, which has not started with that setting"):
        host("two", leader="one").lease()


@pytest.mark.parametrize("root", ["raw", "store", "quarantine"])
def test_a_root_of_its_own_is_refused(host, root):
    start(host("main"))
    with pytest.raises(SettingsError, match=rf"The root {root} is \S+/home-1/own here, but \S+/sh"):
        host("other", **{root: "own"}).lease()


@pytest.mark.parametrize(
    "command", ["insert FILE", "ingest FILE", "serve --port 0", "scour", "purge", "reindex"]
)
def test_no_command_works_on_a_host_with_raw_files_of_its_own(host, tmp_path, command):
    main, other = start(host("main")), host("other", raw="own")
    (file := tmp_path / "field").write_bytes(message())
    words = [str(file) if word == "FILE" else word for word in command.split()]
    with pytest.raises(SettingsError, match="The root raw is"):
        CliRunner().invoke(app, [*words, "--home", str(other.home)], catch_exceptions=False)
    assert main.catalog.files().empty
    assert other.catalog.files().empty  # A notebook there may still read.


def test_a_name_or_the_routes_cannot_be_taken_from_a_host_at_work(host, monkeypatch):
    monkeypatch.setattr(hosts, "_SECONDS_TO_STOP", 0)
    main = start(host("main"))
    site_state.register_process(main.connection, site_state.ROUTER, "main")
    with main.database.connect() as dispatching:
        site_state.register_process(dispatching, site_state.ACTIONS, "main")
        twin, usurper = host("main", store="own"), host("other", leader="other")
        with pytest.raises(SettingsError, match="A host named main is at work"):
            hosts.register_host(twin.connection, twin.settings)
        with pytest.raises(SettingsError, match=r"carried out by main, but routing\.host is other"):
            hosts.register_host(usurper.connection, usurper.settings)
        other = host("other")
        hosts.register_host(other.connection, other.settings)


def test_a_fault_in_a_hosts_table_is_shown_only_while_it_is_at_work(site):
    site_state.post_notice(site.connection, "table other", ["It differs."])
    assert status_report.outstanding(site.database)["problems"] == []
    site_state.register_process(site.connection, site_state.ROUTER, "other")
    assert status_report.outstanding(site.database)["problems"] == ["It differs."]


def test_a_copy_at_the_same_path_is_refused_and_scour_leaves_the_marker(host, tmp_path):
    main, raw = (
        start(host("main", toml="[[scour]]\nfolder = 'raw'\nage = 1")),
        tmp_path / "shared/raw",
    )
    main.ingest(message())
    later = datetime.now(UTC) + timedelta(days=9)
    assert len([*scour(main.connection, main.settings, later, dry_run=False)]) == 1
    host("other").lease()
    shutil.copytree(raw, tmp_path / "copy")
    start(main)
    shutil.rmtree(raw)
    (tmp_path / "copy").rename(raw)
    with pytest.raises(SettingsError, match="is not the folder that main has at that path"):
        host("other").lease()


def test_a_host_hides_what_the_routing_host_restricts(host):
    entry = "\n[[dataset]]\nname = '{}'\nrestricted = {}\n".format
    main = start(host("main", toml=entry("first", "true")))
    other = host("other", toml=entry("first", "false") + entry("own", "true"))

    def hidden_after(addition):
        with (main.home / "rainshed.toml").open("a") as file:
            file.write(addition)
        stopping = threading.Event()
        stopping.wait = lambda seconds: stopping.set()
        router._keep_sharing(main.settings, stopping)
        return hidden_datasets(other.settings, other.database).names

    assert hidden_datasets(other.settings, other.database).names == {"first", "own"}
    assert hidden_after(entry("Second", "true")) == {"first", "second", "own"}
    with pytest.raises(ServiceError, match="not known which data is restricted"):
        hidden_after(entry("third", "ture"))


def test_a_host_routes_only_by_the_table_of_the_routing_host(host):
    main = start(host("main", toml=ROUTE))
    with Inserter(main.home) as inserter:
        inserter.insert(message(), name="field")
    with pytest.raises(RuleError, match="bare routes nothing, as its table is not that of main"):
        host("bare").route()
    alike = host("alike", toml="[workers]\ncount = 7\n" + ROUTE.replace("\n", "\r\n"))
    alike.route()
    assert [(row["status"], row["dataset"]) for row in alike.work()] == [("stored", "routed")]
