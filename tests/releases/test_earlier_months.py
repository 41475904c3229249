"""Text that an earlier release stored can be given another month."""

from tests.releases.contents import BULLETINS
from tests.support.wmo_samples import framed


def test_its_reports_keep_their_month_until_they_are_sent_with_another(old):
    def months():
        frames = old.catalog.observations(), old.catalog.bulletins()
        return [list(frame["time"].dt.strftime("%Y-%m")) for frame in frames]

    content = b"".join(map(framed, BULLETINS, BULLETINS.values()))
    assert months() == [["2024-03"], ["2024-03"] * 3]
    old.ingest(content, "copy", received="2024-02-05", created_from="stated")
    assert months() == [["2024-02"], ["2024-02"] * 3]
    assert list(old.catalog.files(name="feed")["status"]) == ["replaced"]
    # The date that it was given then would still count, were it tried again.
    assert old.database.rows("SELECT created_from FROM products WHERE name = 'feed'") == [
        {"created_from": "feed"}
    ]
