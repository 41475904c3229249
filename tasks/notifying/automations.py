"""Working out which events Prefect's automations listen for."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from prefect.client.orchestration import SyncPrefectClient
from prefect.events import Resource, ResourceSpecification
from prefect.exceptions import PrefectHTTPStatusError

# The most that Prefect lists in one answer.
_MOST_AUTOMATIONS = 200

# It takes an event's name and the labels of its resource.
EventFilter = Callable[[str, dict[str, str]], bool]


def listened_for(client: SyncPrefectClient) -> EventFilter:
    """Return a filter that passes each event that an enabled automation may react to.

    If the server does not list all its automations, the filter passes every event.
    """
    try:
        answer = client.request("POST", "/automations/filter", json={"limit": _MOST_AUTOMATIONS})
    except PrefectHTTPStatusError as error:
        if error.response.is_server_error:
            raise
        return lambda name, labels: True
    if len(automations := answer.json()) >= _MOST_AUTOMATIONS:
        return lambda name, labels: True
    filters = list(_filters(each["trigger"] for each in automations if each["enabled"]))
    return lambda name, labels: any(passes(name, labels) for passes in filters)


def _filters(triggers: Iterable[dict[str, Any]]) -> Iterator[EventFilter]:
    for trigger in triggers:
        if trigger["type"] == "event":
            yield _filter_of(trigger)
        yield from _filters(trigger.get("triggers", ()))


def _filter_of(trigger: dict[str, Any]) -> EventFilter:
    # As on the server, a trigger that expects nothing in particular expects everything.
    names = [*(trigger["expect"] or ["*"]), *trigger["after"]]
    pattern = re.compile("|".join(re.escape(name).replace(r"\*", ".*") for name in names))
    wanted = ResourceSpecification(trigger["match"])
    return lambda name, labels: bool(pattern.match(name)) and wanted.matches(Resource(labels))
