"""Deleting old files from the raw store, the quarantine and the folders that routes file into.

Start with `sweep.py`, which applies the rules. `trees.py` walks folders and buckets, and
`tables.py` has the SQL.
"""

from rainshed.maintenance.retention.scour.sweep import scour

__all__ = ["scour"]
