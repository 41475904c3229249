"""Purge rules: two kinds of file, the one model that they load into, and what it decides."""
