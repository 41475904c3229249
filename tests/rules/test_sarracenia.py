import json

import pytest
from typer.testing import CliRunner

from rainshed.cli.main import app
from rainshed.config.settings import Settings
from rainshed.errors import RuleError
from rainshed.feeds.remote import AllowedPlaces
from rainshed.rules.sarracenia.checking import check_brokers, remarks_on_brokers
from rainshed.rules.sarracenia.subscriptions import config_of, subscription_plan, subscriptions

CONFIG = """\
# Surface reports
broker amqps://broker.example/
topicPrefix v02.post
instances 5
expire 10m
subtopic *.bulletins.#
directory /data
reject .*/(?!SA)[^/]*_CWAO
accept .*/S[AP]
acceptUnmatched False
"""


@pytest.fixture
def load(tmp_path):
    def with_files(config=CONFIG, toml="", **others):
        files = {f"rules/{name}.conf": text for name, text in others.items()}
        for name, text in (files | {"rules/subscribe/a.conf": config}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(text.encode())
        (tmp_path / "rainshed.toml").write_text(toml)
        return Settings.load(tmp_path)

    return with_files


def plans(settings):
    return [
        (each, subscription_plan(each, config_of(settings, each)))
        for each in subscriptions(settings)
    ]


@pytest.mark.parametrize(
    "config",
    [
        CONFIG,
        "\ufeff" + CONFIG.replace("\n", " \r\n\r\n").replace("accept ", "ACCEPT\t"),
        CONFIG.replace("topicPrefix v02.post", "topic_prefix v02/post").replace("10m", "600"),
    ],
)
def test_a_file_is_a_subscription(load, config):
    ((entry, plan),) = plans(load(config))
    assert "https://broker.example/a" in AllowedPlaces(entry.fetch_from)
    assert (plan.bindings, plan.expire_seconds) == ([("xpublic", "v02.post.*.bulletins.#")], 600)
    names = ["SACN_CWAO", "SPCN_CWAO", "SPUS_KWBC", "FTUS_KWBC"]
    assert [n for n in names if plan.accepts(f"https://h/b/{n}")] == ["SACN_CWAO", "SPUS_KWBC"]


def test_two_brokers_with_defaults_includes_variables_and_credentials(load):
    settings = load(
        "broker amqps://${FIRST}/\nqueueName q_${BROKER_USER}.${CONFIG}\nsubtopic a.#\n"
        "broker amqp://other@second.example/host\ninclude common.conf\ntopic v03.b\n",
        default="declare env FIRST=first.example\n",
        common="exchange xs_${BROKER_USER}_more\n",
        credentials="amqps://me:p%40ss@first.example\namqp://other:a#/b@second.example:5672/host\n",
    )
    assert [(e.url, e.secret(), e.queue, plan.bindings) for e, plan in plans(settings)] == [
        ("amqps://me@first.example/", "p@ss", "q_me.a", [("xs_me", "v03.a.#")]),
        ("amqp://other@second.example/host", "a#/b", "q_other.a", [("xs_other_more", "v03.b")]),
    ]


@pytest.mark.parametrize(
    ("broker", "allowed", "refused"),
    [
        ("dd.weather.gc.ca", "dd4.weather.gc.ca", "science.gc.ca"),
        ("hpfx.collab.science.gc.ca", "science.gc.ca", "dd.weather.gc.ca"),
        ("MQ.met.co.uk", "data.met.co.uk", "other.co.uk"),
        ("mq.met.example", "data.met.example", "notmet.example"),
        ("mq.met.example", "mq.met.example", "mq.met.example:4200"),
        ("ours.duckdns.org", "www.ours.duckdns.org", "theirs.duckdns.org"),
        ("ours.rmq.cloudamqp.com", "ours.rmq.cloudamqp.com", "theirs.rmq.cloudamqp.com"),
        (
            "a.mq.us-east-1.amazonaws.com",
            "a.mq.us-east-1.amazonaws.com",
            "b.mq.us-east-1.amazonaws.com",
        ),
        ("127.0.0.1", "127.0.0.1", "127.9.0.1"),
        ("[::1]", "[::1]", "[::2]"),
        ("localhost", "localhost", "other.localhost"),
    ],
)
def test_a_file_may_fetch_from_the_domain_of_its_broker(load, broker, allowed, refused):
    (entry,) = subscriptions(load(f"broker amqps://{broker}"))
    places = AllowedPlaces(entry.fetch_from)
    assert (f"http://{allowed}/a" in places, f"https://{refused}/a" in places) == (True, False)


def test_split_exchanges_are_all_read_and_downloads_are_tried_as_long_as_in_sr3(load):
    config = "broker amqps://broker.example\nexchangeSuffix in\nexchange_split 2\nretry_ttl 3d"
    ((entry, plan),) = plans(load(config))
    assert plan.bindings == [("xpublic_in00", "v03.#"), ("xpublic_in01", "v03.#")]
    assert entry.retry_minutes == 3 * 24 * 60


def test_the_settings_add_to_a_file(load):
    toml = '[[subscribe]]\nconfig = "subscribe/a.conf"\nfetch_from = "/srv"\nreject = ".*KWBC"\n'
    ((entry, plan),) = plans(load(toml=f"{toml}expire_minutes = 0"))
    assert (entry.host, entry.fetch_from, plan.expire_seconds) == ("broker.example", ("/srv",), 0)
    assert (plan.accepts("h/SA_KWBC"), plan.accepts("h/SA_EGRR")) == (False, True)


@pytest.mark.parametrize(
    ("line", "severity", "words"),
    [
        ("accept *.gif", "error", "cannot be used"),
        ("accept ${UNSET_ANYWHERE}", "error", "has no value"),
        ("expire soon", "error", "not a length of time"),
        ("subtopic", "error", "has no value"),
        ("include a.conf", "error", "without end"),
        ("include gone.inc", "error", "is missing"),
        ("broker mqtt://me:secret@broker.example", "error", "AMQP only"),
        ("callback accept.delete", "warn", "may take other files"),
        ("amqp://me:secret@broker.example", "warn", "This line"),
        ("post_broker amqp://me:secret@broker.example", "warn", "[[publish]]"),
        ("mirror True", "note", '"place"'),
    ],
)
def test_check_names_the_line(load, line, severity, words):
    remarks = remarks_on_brokers(load(CONFIG + line))
    (remark,) = [each for each in remarks if each.place.line == 11]
    assert (remark.severity, words in remark.message) == (severity, True)
    assert "secret" not in str(remarks)


@pytest.mark.parametrize(
    ("config", "toml", "words"),
    [
        ("subtopic #", "", "needs a line such as"),
        ("broker amqp://me@broker.example", "", "has no password"),
        (CONFIG, '[[publish]]\nurl = "amqp://broker.example"', "needs an address"),
        (CONFIG, '[[subscribe]]\nurl = "amqp://broker.example"\n' * 2, "Two subscriptions"),
        (CONFIG, '[[publish]]\nurl = "amqp://broker.example"\n' * 2, "go twice"),
    ],
)
def test_what_stops_the_start(load, config, toml, words):
    with pytest.raises(RuleError, match=words):
        check_brokers(load(config, toml))


def test_a_faulty_credential_is_named_and_not_shown(load):
    with pytest.raises(RuleError, match=r"credentials.conf, line 2: It is not a URL") as raised:
        check_brokers(load(credentials='\n"amqps://me:secret@broker.example"'))
    assert "secret" not in str(raised.value)


def test_the_command_reports_on_a_site_or_on_a_file_where_it_lies(load):
    settings = load(credentials="")
    for words in (["--home", settings.home], [settings.rules / "subscribe/a.conf"]):
        result = CliRunner().invoke(app, ["check", "--json", *map(str, words)])
        said = [json.loads(line) for line in result.stdout.splitlines()]
        assert (result.exit_code, [each["line"] for each in said]) == (0, [None, None, 4, 7])
        assert "v02.post.*.bulletins.# of xpublic" in said[0]["message"]
