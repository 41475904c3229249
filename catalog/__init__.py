"""Postgres: the private cluster, the queue, metadata and axis slots."""
