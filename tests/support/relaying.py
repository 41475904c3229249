"""Products and links for served sites that relay to each other, a step at a time."""

from datetime import UTC, datetime

from rainshed.config.relay import LinkSettings
from rainshed.feeds import Inserter
from rainshed.feeds.relay.links import RequestClient

NOON = datetime(2024, 3, 15, 12, 0, 1, 234567, UTC)


def insert(served, *identifiers, feed="IDS", content=None, **labels):
    with Inserter(served.site.home) as inserter:
        for each in identifiers:
            inserter.insert(content or each.encode(), identifier=each, feed=feed, **labels)


def link(to, token=None, **keys):
    return LinkSettings(url=to.url, token=to.token("relay", name=token), **keys)


def request(downstream, upstream, **keys):
    site = downstream.site
    return RequestClient(site.settings, site.database, link(upstream, **keys))


def drain(*requests):
    while any([each.step(wait=0).manifest.entries for each in requests]):  # noqa: C419
        pass


def identifiers(served):
    return list(served.site.catalog.files()["identifier"])
