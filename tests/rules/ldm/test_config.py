import socket
from datetime import UTC, datetime

import pytest

from rainshed.feed_types import ANY, feed_mask
from rainshed.product import Product
from rainshed.rules.ldm.access import access_of, confirmed_name
from rainshed.rules.ldm.config import RequestEntry, read_ldm_config
from rainshed.rules.route_files import read_table

CLEAN = """# A site.
REQUEST IDS|DDPLUS ".*" idd.example
REQUEST NGRID "^Y.. KWBC" Backup.example:389 ALTERNATE
ALLOW ANY ^localhost$
"""
WMO, EXP = feed_mask("WMO"), feed_mask("EXP")


@pytest.fixture
def read(tmp_path):
    def saved_and_read(text, **others):
        (tmp_path / "etc").mkdir(exist_ok=True)
        for name, content in {"ldmd.conf": text, **others}.items():
            (tmp_path / "etc" / name).write_bytes(content.encode())
        return read_ldm_config(tmp_path / "etc/ldmd.conf")

    return saved_and_read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", " \r\n\r\n"),
        CLEAN.replace("REQUEST", "request").replace("IDS|DDPLUS", "ids|ddplus"),
        CLEAN.replace("REQUEST", "  POLL"),
        CLEAN.replace(' "', '\t# why\n\t"'),
        CLEAN.replace('"^Y', '".*^Y').rstrip(),
    ],
)
def test_a_file_is_read_however_it_was_typed(read, text):
    config = read(text).checked()
    assert config.requests == [
        RequestEntry(0b1011, ".*", "idd.example", 388),
        RequestEntry(2**23, "^Y.. KWBC", "backup.example", 389),
    ]
    assert config.listens


def test_a_backslash_is_removed_only_in_quotes(read):
    config = read(r'REQUEST EXP "a\.b\"\\." h' + "\n" + r"REQUEST EXP a\.b#c h")
    assert [each.pattern for each in config.requests] == [r'a.b"\.', r"a\.b#c"]


def test_what_is_asked_of_a_server_already_is_not_asked_again(read):
    config = read("REQUEST WMO .* a\nREQUEST HDS .* a\nREQUEST HDS|EXP .* a\nREQUEST WMO .* b")
    assert [(each.feed, each.host) for each in config.requests] == [
        (WMO, "a"),
        (EXP, "a"),
        (WMO, "b"),
    ]
    assert [each.host for each in config.like(config.requests[0])] == ["a", "b"]


def test_an_include_is_read_in_its_place(read):
    config = read("REQUEST EXP a h\nINCLUDE more\nREQUEST EXP c h", more="REQUEST EXP b h")
    assert [each.pattern for each in config.requests] == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("REQUEST EXP .*", "Write `REQUEST feedtype pattern host"),
        ("REQUEST EXP ^SA KWBC host PRIMARY", "quotes around a word that has spaces"),
        ("REQUEST NEXRAD4 .* host", "NEXRAD4 is not a feed type"),
        ("REQUEST EXP ( host", "cannot be used"),
        ("REQUEST EXP .* host:99999", "is not a host"),
        ("REQUEST EXP .* ${UPSTREAM}", "is not a host"),
        (f"REQUEST EXP {'a' * 256} host", "over 255 bytes"),
        ('REQUEST EXP ".* host', "not closed"),
        ("REQUEST EXP \u201c.*\u201d host", "curly"),
        ("ALOW ANY host", "ALOW does not start an entry"),
        ("INCLUDE nothing", "There is no file"),
        ("INCLUDE ldmd.conf", "included twice"),
        ('EXEC "pqact -z"', "-z not recognized"),
        ('EXEC "pqact -d ${DATA_DIR}"', "never filled in"),
        ('EXEC ""', "cannot be read"),
    ],
)
def test_a_fault_is_named_with_its_line(read, entry, cause):
    config = read(f"# A site.\n{entry}\nALLOW ANY host")
    first = config.findings[0]
    assert (first.severity, first.place.line) == ("error", 2)
    assert cause in first.message
    assert len(config.allows) == 1


def test_other_commands_are_named_as_not_run(read):
    config = read('EXEC "rtstats -h collector.example"\nEXEC "/opt/bin/ingester -m 1"').checked()
    said = [each.message.partition(".")[0] for each in config.findings]
    assert said == ["EXEC rtstats is not run", "EXEC ingester is not run"]


def test_only_the_first_allow_that_fits_counts_and_accepts_add_up(read):
    config = read(
        "ALLOW EXP other\nALLOW WMO \\.EXAMPLE$ ^S ^SM\nALLOW ANY ^192\\.0\\.2\\.\n"
        "ACCEPT EXP ^a example\nACCEPT ANY ^b ^192"
    )
    access = access_of(config, "192.0.2.1", "host.example")
    assert [access.allowed(feed) for feed in (ANY, EXP)] == [WMO, EXP]
    permitted = access.permission([ANY]).has
    assert [permitted("IDS", each) for each in ("SAUS", "SMUS", "FTUS")] == [True, False, False]
    assert not permitted("EXP", "SAUS")
    assert access.accepted(EXP) == [(EXP, "^a"), (EXP, "^b")]
    assert not access_of(config, "198.51.100.1", None).allows


@pytest.mark.parametrize(("its_address", "name"), [("192.0.2.1", "a.example"), ("192.0.2.9", None)])
def test_a_name_counts_only_if_it_leads_back_to_the_address(read, monkeypatch, its_address, name):
    monkeypatch.setattr(socket, "gethostbyaddr", lambda _: ("A.example", [], []))
    monkeypatch.setattr(socket, "gethostbyname_ex", lambda _: ("", [], [its_address]))
    assert confirmed_name(read("ALLOW ANY example$"), "192.0.2.1") == name


def actions(table, identifier, feed):
    now = datetime(2024, 3, 15, tzinfo=UTC)
    product = Product(identifier, identifier, "here", now, 0, "", "", feed)
    return [str(firing.action) for firing in table.firings(product, now)]


def test_each_exec_of_pqact_loads_its_table_with_its_options(read, tmp_path):
    conf = """
EXEC "pqact -f ANY-NEXRAD2 -e"
EXEC "/home/ldm/bin/pqact -fNEXRAD2 -p '^L2 K' -d /radars -l radar.log etc/radar"
"""
    tables = {
        "pqact.conf": "ANY\t.*\tFILE\tall",
        "radar": "ANY\t(K...)\tFILE\t\\1/level2\nANY\t.\tEXEC\tbin/tell",
    }
    read(conf, **tables)
    table = read_table([tmp_path / "etc/ldmd.conf", tmp_path / "etc/pqact.conf"])
    assert not table.faults
    assert actions(table, "L2 KFTG", "IDS") == ["append to all"]
    assert actions(table, "L2 KFTG", "NEXRAD2") == [
        "append to /radars/KFTG/level2",
        "run env -C /radars -- bin/tell",
    ]
    assert actions(table, "L2 PABC KFTG", "NEXRAD2") == []


def test_the_execs_alone_decide_which_tables_are_read(read, tmp_path):
    for folder in ("etc/TDS", "gempak"):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "pqact.conf").write_text(f"ANY\t.\tFILE\t{folder}")
    conf = (
        f'EXEC "pqact\n  /home/ldm/etc/TDS/pqact.conf"\nEXEC "pqact {tmp_path}/gempak/pqact.conf"'
    )
    read(conf, **{"pqact.conf": "ANY\t.\tFILE\tdormant"})
    table = read_table([tmp_path / "etc/ldmd.conf", tmp_path / "etc/pqact.conf"])
    assert actions(table, "a", "EXP") == ["append to etc/TDS", "append to gempak"]


def test_a_relative_folder_is_refused_in_a_copy_of_the_file(tmp_path):
    (tmp_path / "ldmd.conf").write_text('EXEC "pqact -d var/data"')
    (fault,) = read_ldm_config(tmp_path / "ldmd.conf").findings
    assert "Give its full path" in fault.message


def test_a_table_that_is_missing_is_a_fault_of_its_exec(read, tmp_path):
    read('\nEXEC "pqact etc/pqact.gone"')
    (fault,) = read_table([tmp_path / "etc/ldmd.conf"]).faults
    assert fault.place.line == 2
    assert "pqact.gone" in fault.message
