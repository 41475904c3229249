"""The JSON keys that sites of other releases send and expect, where the code has other names."""

import json

from rainshed.feeds.relay.links import PushResponse
from rainshed.feeds.relay.parcels import ParcelReader


def test_a_manifest_lists_its_entries_as_labels():
    sent = {"site": "up", "position": 3, "mark": None, "has_more": False, "labels": []}
    manifest = ParcelReader([json.dumps(sent).encode() + b"\n"]).manifest()
    assert json.loads(manifest.line()) == sent | {"offset": 0, "forgotten_after": None}


def test_the_answer_to_a_push_gives_its_resume_point_as_wish():
    sent = {"wish": {"site": "down", "position": 3}, "refused": []}
    answer = PushResponse.model_validate(sent)
    assert answer.resume_point.position == 3
    assert answer.model_dump(by_alias=True, exclude_defaults=True) == sent
