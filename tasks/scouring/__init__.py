"""Deleting old files from the raw store, the quarantine and the folders that routes file into."""

from rainshed.tasks.scouring.sweep import scour

__all__ = ["scour"]
