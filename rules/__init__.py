"""Parsers for the operator's rule files, and the decisions that follow from the rules.

Nothing here uses Postgres or changes stored data. `files.py` reads a rule file and reports its
errors. Each subject has a module or a folder: `routing/`, `purge/`, `scour.py`, `validation/`,
`schema.py`, `stores.py`, `pulls/`, `relay.py`, `ldm/`, `sarracenia/`, `restrictions.py`,
`ftp_events.py` and `places/`.
"""
