from psycopg.types.json import Jsonb

from rainshed.db import database


def test_what_old_messages_said_is_put_in_columns(site):
    parts = {
        "message 12 cannot be decoded": "message 12",
        "field 2 of message 1 is corrupt": "field 2 of message 1",
        "bulletin 3 (HTRA50 KWBC 010000 RRA): message 1 crashed the decoder (Aborted)": (
            "bulletin 3 (HTRA50 KWBC 010000 RRA): message 1"
        ),
        "9 bytes after message 2 are not GRIB": None,
    }
    old = [{"check": "message", "message": message, "position": None} for message in parts]
    site.ingest(b"any", "old")
    site.connection.execute(
        "UPDATE files SET findings = %s, reason = 'its publisher deleted x'", [Jsonb(old)]
    )
    (script,) = (each for each in database.migrations() if "ADD waits_for_space" in each)
    site.connection.execute(
        """
        ALTER TABLE jobs DROP waits_for_space;
        ALTER TABLE products DROP is_withdrawn;
        INSERT INTO jobs (consumer, product_id, lane, last_fault) SELECT 'action', id, '', fault
        FROM products, unnest(ARRAY['it waits for room: /data', 'it failed']) AS fault;
        """
        + script
    )
    (file,) = site.database.rows("SELECT findings FROM files")
    assert [finding.pop("part", None) for finding in file["findings"]] == list(parts.values())
    assert file["findings"] == old
    waiting = site.database.rows("SELECT last_fault FROM jobs WHERE waits_for_space")
    assert waiting == [{"last_fault": "it waits for room: /data"}]
    assert site.database.rows("SELECT is_withdrawn FROM products") == [{"is_withdrawn": True}]
