"""Fetching from buckets and servers: by hand, or at each poll."""
