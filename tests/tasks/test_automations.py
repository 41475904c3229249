"""Which events are taken to be listened for. Prefect's own models write the automations."""

import httpx
import pytest
from prefect.events.schemas.automations import AutomationCore
from prefect.exceptions import PrefectHTTPStatusError

from rainshed.tasks.notifying.automations import listened_for

STORED, KEPT = "rainshed.file.stored", "rainshed.file.kept"
GFS = {"prefect.resource.id": "rainshed.file.1", "rainshed.dataset": "gfs"}
ICE = {"prefect.resource.id": "rainshed.file.2", "rainshed.dataset": "ice"}
EVENTS = {"gfs": (STORED, GFS), "ice": (STORED, ICE), "kept": (KEPT, ICE)}
OF_FLOWS = {"type": "event", "expect": ["prefect.flow-run.*"]}


class Server:
    def __init__(self, automations, status=200):
        request = httpx.Request("POST", "http://127.0.0.1/automations/filter")
        self.answer = httpx.Response(status, json=automations, request=request)

    def request(self, *_, **__):
        if self.answer.is_error:
            raise PrefectHTTPStatusError("", request=self.answer.request, response=self.answer)
        return self.answer


def automation(trigger, enabled=True):
    given = {"name": "a", "trigger": trigger, "actions": [], "enabled": enabled}
    return AutomationCore.model_validate(given).model_dump(mode="json")


def passed(server):
    passes = listened_for(server)
    return " ".join(what for what, event in EVENTS.items() if passes(*event))


@pytest.mark.parametrize(
    ("trigger", "expected"),
    [
        ({"expect": [STORED]}, "gfs ice"),
        ({"expect": ["rainshed.*"]}, "gfs ice kept"),
        ({}, "gfs ice kept"),
        (OF_FLOWS, ""),
        (OF_FLOWS | {"after": [KEPT]}, "kept"),
        ({"match": {"prefect.resource.id": "prefect.flow-run.*"}}, ""),
        ({"match": {"rainshed.dataset": ["g*", "nam"]}}, "gfs"),
        ({"match": {"rainshed.dataset": "!gfs"}}, "ice kept"),
        ({"expect": [KEPT], "posture": "Proactive", "within": 60}, "kept"),
    ],
)
def test_a_trigger_is_heard_alone_or_nested_unless_it_is_disabled(trigger, expected):
    trigger = {"type": "event"} | trigger
    sequence = {"type": "sequence", "within": 60, "triggers": [OF_FLOWS, trigger]}
    nested = {"type": "compound", "require": "any", "within": 60, "triggers": [sequence]}
    assert passed(Server([automation(OF_FLOWS), automation(trigger)])) == expected
    assert passed(Server([automation(nested)])) == expected
    assert passed(Server([automation(trigger, enabled=False)])) == ""


def test_every_event_passes_if_some_automations_are_unknown():
    assert passed(Server([automation(OF_FLOWS)] * 200)) == "gfs ice kept"
    assert passed(Server([], 403)) == "gfs ice kept"
    with pytest.raises(PrefectHTTPStatusError):
        listened_for(Server([], 503))
