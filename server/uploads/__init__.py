"""Handing files in over HTTP, and the reports on them."""
