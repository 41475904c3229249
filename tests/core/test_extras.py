import sys
import threading

import pytest

from rainshed.deployments.brokers import stay_connected
from rainshed.errors import SettingsError
from rainshed.feeds import remote
from rainshed.maintenance.health.status_report import outstanding
from tests.support.live_site import eventually


def test_sftp_without_its_library_gives_the_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "paramiko", None)
    with pytest.raises(SettingsError, match=r"run: uv tool install '\.\[sftp\]'"):
        list(remote.listing("sftp://reader@127.0.0.1:9/outgoing/"))


def test_status_gives_the_command_for_a_broker_without_its_library(new_site, monkeypatch):
    monkeypatch.setitem(sys.modules, "amqp", None)
    toml = '[[publish]]\nurl = "amqp://me:secret@127.0.0.1:9/"\nbase_url = "http://127.0.0.1:9/"'
    with new_site(toml) as site:
        stopping = threading.Event()
        arguments = [site.settings, site.settings.publish[0], stopping]
        (thread := threading.Thread(target=stay_connected, args=arguments)).start()
        try:
            (problem,) = eventually(lambda: outstanding(site.database)["problems"], 20)
        finally:
            stopping.set()
            thread.join()
    assert "run: uv tool install '.[sarracenia]' (or '.[all]'" in problem
