"""Prefect deployments, and the processes that run them."""
